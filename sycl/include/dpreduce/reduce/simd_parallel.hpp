// A CPU reduces results with its vectors lying along the reduced dimension.
#pragma once

#include <algorithm>
#include <dpreduce/reduce/simd_batches.hpp>
#include <dpreduce/simd/schedule.hpp>

namespace dpreduce::simd {

// Up to kStreams results at once. They take turns to read, so that each is a stream.
template <class Op, class Element>
class Streams {
  using T = typename Op::Value;
  using V = Native<T>;
  using State = StateOf<Op, V>;
  using Read = Reader<Op, Element>;
  using ReadVector = Native<typename Read::Value>;
  using Input = Source<Op, Element>;
  static constexpr int kWidth = kLanes<ReadVector>;
  static constexpr i64 kPitch = kWidth * Input::kSize;
  static constexpr i64 kTurnBytes = kDigested<Op, Element> ? 2048 : 1024;
  // In vectors. A loader's turns are longer, as each call finds its place anew.
  static constexpr int kTurn = std::min<i64>(kTurnBytes / kPitch, kDigestRows);
  static constexpr int kLoadedTurn = std::min<i64>(kPlaneBytes / 2 / kPitch, kDigestRows);
  // Such an operator's work fills the processor's window, and its loads would start too late.
  static constexpr bool kBusy = sizeof(StateOf<Op>) > 2 * sizeof(T) && !kIndexed<Op>;

 public:
  StateOf<Op> totals[kStreams];

  // The results lie `apart` steps from each other.
  DPREDUCE_INLINE void reduce(const Input& input, i64 first, int results, i64 apart,
                              const Piece& piece, const Dim* table, const Problem& problem,
                              const Schedule& schedule) {
    const Dim inner = problem.reduced.inner;
    const i64 vectors = piece.count / kWidth, turn = input.loaded() ? kLoadedTurn : kTurn;
    const i64 turns = (vectors + turn - 1) >> __builtin_ctz(turn);
    const i64 lookahead = schedule.lookahead, run_bytes = inner.size * inner.stride;
    const bool long_streams =
        schedule.quarters && vectors * kPitch >= kStreams * kShortestStreamBytes;
    const bool alone = results == 1 && !long_streams && problem.dense && !kDigested<Op, Element>;
    // Odd, so that the streams fall in different sets of the caches.
    const i64 quarter = long_streams ? (turns / kStreams - 1) | 1 : 0;
    DPREDUCE_ROLLED
    for (int k = 0; k < results; ++k) {
      totals[k] = identity_of<Op>();
      clear_state<Op, V>(lanes_[k]);
    }
    for (i64 run = piece.first_run; run < piece.end_run; ++run) {
      const Offsets offsets = locate(problem.reduced, table, run);
      const i64 start = first + offsets.input + piece.first * inner.stride;
      // From the end of this run to the start of the one that is read next.
      i64 leap = problem.kept.inner.stride - offsets.input - run_bytes;
      if (lookahead && run + 1 < problem.reduced.outer_count) {
        leap = locate(problem.reduced, table, run + 1).input - offsets.input - run_bytes;
      }
      // With nothing to take turns with, one turn lasts until the prefetches leap.
      const i64 before_leap =
          lookahead ? (run_bytes - lookahead) / kPitch - piece.first / kWidth : vectors;
      DPREDUCE_ROLLED
      for (u64 t = 0, taken = 0; taken < static_cast<u64>(vectors); ++t) {
        const bool dealt = static_cast<i64>(t) < quarter * kStreams;
        const i64 done = dealt ? (t % kStreams * quarter + t / kStreams) * turn : taken;
        const bool leaps = done >= before_leap;
        const i64 most = !alone  ? turn
                         : leaps ? vectors
                                 : (before_leap - done + kBatch - 1) & -kBatch;
        const int count = lesser(most, vectors - done);
        const i64 usual = input.loaded() ? turn * kPitch : kBusy && problem.dense ? kTurnBytes : 0;
        const i64 ahead = lookahead ? lookahead + (leaps ? leap : 0) : usual;
        i64 at = start + done * kWidth * inner.stride;
        DPREDUCE_ROLLED
        for (int k = 0; k < results; ++k, at += apart * problem.kept.inner.stride) {
          take_turn(lanes_[k], input, at, done, count, ahead, problem);
        }
        taken += count;
      }
      const i64 origin = offsets.step + piece.first * inner.step;
      DPREDUCE_ROLLED
      for (int k = 0; k < results; ++k) {
        StateOf<Op> total = totals[k];
        // Indices in the lanes count from the start of this run, so they cannot outlive it.
        if (vectors > 0 && (kIndexed<Op> || run + 1 == piece.end_run)) {
          State lanes;
          copy_state(lanes, lanes_[k]);
          merge_relocated<Op>(total, merge_lanes<Op, kLanes<V>>(lanes), origin, inner.step);
          clear_state<Op, V>(lanes_[k]);
        }
        const i64 taken = vectors * kWidth;
        const i64 tail = start + k * apart * problem.kept.inner.stride + taken * inner.stride;
        input.absorb_singly(total, tail, inner, piece.count - taken, origin + taken * inner.step,
                            inner.step, buffer_);
        totals[k] = total;
      }
    }
  }

 private:
  // Absorbs `count` vectors, which follow `done` others of their run.
  DPREDUCE_INLINE void take_turn(State& lanes, const Input& input, i64 at, i64 done, int count,
                                 i64 ahead, const Problem& problem) {
    const char *from = buffer_, *const later =
                                    ahead && !input.loaded() ? input.at(at + ahead) : nullptr;
    if (input.loaded() || !problem.dense) {
      input.stage(buffer_, 0, {at, 0, problem.reduced.inner.stride, 1, count * kWidth, 1}, ahead);
    } else {
      from = input.at(at);
    }
    const auto first = lane_numbers<Bits<V>>() + splat<Bits<V>>(kIndexed<Op> ? done * kWidth : 0);
    State state;
    copy_state(state, lanes);
    if constexpr (kDigested<Op, Element>) {
      auto digest = identity_of<Read, ReadVector>();
      absorb_vectors(digest, from, count, later, Bits<ReadVector>{}, 1, input.twin());
      DPREDUCE_ROLLED
      for (int part = 0; part < kWidth / kLanes<V>; ++part) {
        merge_digest<Op, Read, V>(state, digest, part, count, first + part * kLanes<V>, kWidth);
      }
    } else {
      absorb_vectors(state, from, count, later, first, kWidth, input.twin());
    }
    copy_state(lanes, state);
  }

  template <class ReadState>
  static DPREDUCE_INLINE void absorb_vectors(ReadState& state, const char* from, int count,
                                             const char* later, Bits<ReadVector> first,
                                             int index_step, bool twin) {
    const auto absorb = [&](auto batch) DPREDUCE_LAMBDA {
      constexpr int kCount = batch;
      DPREDUCE_ROLLED
      for (; count >= kCount; count -= kCount, from += kCount * kPitch) {
        if (later) prefetch_next<kCount * kPitch>(later);
        absorb_rows<Read, Element, kCount, ReadVector>(state, from, kPitch, 2, first, index_step,
                                                       twin);
        // Other operators' lanes can be too narrow to count so far.
        if constexpr (kIndexed<Op>) first += splat<Bits<ReadVector>>(kCount * index_step);
      }
    };
    absorb(std::integral_constant<int, kBatch>{});
    absorb(std::integral_constant<int, 1>{});
  }

  State lanes_[kStreams];
  alignas(64) char buffer_[Input::kPlanes * kPlanePitch];
};

}  // namespace dpreduce::simd
