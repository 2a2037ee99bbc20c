// A CPU normalises rows, piece by piece. A row that fits the cache is read from memory once.
//
// A piece is 16 or 32 KB.
#pragma once

#include <dpreduce/normalise/simd_piece.hpp>
#include <dpreduce/normalise/simd_transfer.hpp>
#include <dpreduce/normalise/terms.hpp>
#include <dpreduce/simd/schedule.hpp>

namespace dpreduce::simd {

// Of the Schedule, `fold` is the length of a piece and `inner_chunk` that of a split.
template <class Norm, class Element, Lines Direction>
class Normalisation {
  static constexpr bool kAlongRow = Direction == Lines::kParallel;
  using T = typename Norm::Value;
  using V = Native<T>;
  using Piece = RowPiece<Norm, kAlongRow>;
  using Level = typename Piece::Level;
  using State = typename Piece::State;

 public:
  static DPREDUCE_INLINE void run(const RowBuffers& buffers, const Problem& problem,
                                  const Schedule& schedule, i64 job) {
    const i64 split = schedule.split_of(job);
    const Dim& across = problem.kept.inner;
    schedule.each_tile(
        job, problem.kept, buffers.table, [&](const TilePlace& tile) DPREDUCE_LAMBDA {
          Offsets start = tile.start;
          DPREDUCE_ROLLED
          for (int c = 0; c < (kAlongRow ? tile.count : 1); ++c, start.advance(across, 1)) {
            const i64 slot =
                kAlongRow ? tile.row * across.size + tile.column + c : tile.number * kMostGroups;
            const Rows rows{buffers.in + start.input, buffers.out + start.step,
                            kAlongRow ? 1 : tile.count, slot, split};
            normalise(rows, buffers, problem, schedule);
          }
        });
  }

 private:
  static constexpr int kWidth = kLanes<V>;
  // A tile of rows across lanes is at most 512 bytes wide, and a piece of it 32 KB.
  static constexpr int kMostGroups = kAlongRow ? 1 : 512 / sizeof(V);
  static constexpr i64 kBufferBytes = 32 << 10;
  // So many pieces of a row can wait in `out` as kept values.
  static constexpr int kMostKept = kAlongRow ? 64 : 1;

  struct Rows {
    const char* in;
    char* out;
    int count;
    i64 slot, split;  // among the partial states
  };

  static DPREDUCE_INLINE void normalise(const Rows& rows, const RowBuffers& buffers,
                                        const Problem& problem, const Schedule& schedule) {
    const Dim &along = problem.reduced.inner, &across = problem.kept.inner;
    const int groups = kAlongRow ? 1 : (rows.count + kWidth - 1) / kWidth;
    const i64 pitch = groups * sizeof(V);
    const i64 first = rows.split * schedule.inner_chunk;
    const i64 end = lesser(first + schedule.inner_chunk, along.size);
    constexpr bool kMayBeDirect = kAlongRow && std::is_same_v<Element, T>;
    const bool direct_in = kMayBeDirect && along.stride == sizeof(T);
    const bool direct_out = kMayBeDirect && along.step == sizeof(T);
    const bool whole = problem.finish == Finish::kNone,
               single = whole && end - first <= schedule.fold;
    const bool keeps =
        Norm::kKeepingIsCostly &&
        (single || (whole && direct_out && end - first <= kMostKept * schedule.fold));

    alignas(64) char buffer[kBufferBytes];
    const auto block_of = [&](i64 stride, i64 between, const char* start, int count)
                              DPREDUCE_LAMBDA {
                                return kAlongRow ? Block{start, 0, stride, 1, count}
                                                 : Block{start, stride, between, count, rows.count};
                              };
    const auto fetch = [&](i64 at, int count, bool needed) DPREDUCE_LAMBDA -> const char* {
      const char* const start = rows.in + at * along.stride;
      if (direct_in) return start;
      if (needed)
        block_to_buffer<Element, T>(buffer, pitch,
                                    block_of(along.stride, across.stride, start, count));
      return buffer;
    };
    const auto results_at = [&](i64 at) DPREDUCE_LAMBDA {
      return direct_out ? rows.out + at * sizeof(T) : buffer;
    };
    const auto partial = [&](int group, i64 split) DPREDUCE_LAMBDA {
      return buffers.partials +
             ((rows.slot + group) * problem.inner_splits + split) * sizeof(State);
    };

    State totals[kMostGroups];
    Origin<Level> origins[kMostKept][kMostGroups];
    DPREDUCE_ROLLED
    for (int g = 0; g < groups; ++g) totals[g] = identity_of<Norm, Level>();
    const i64 unread = problem.finish == Finish::kApply ? end : first;
    DPREDUCE_ROLLED
    for (i64 at = unread, number = 0; at < end; at += schedule.fold, ++number) {
      const int count = lesser<i64>(schedule.fold, end - at);
      const char* const x = fetch(at, count, true);
      // The next piece, or with short rows one that is a few rows on.
      const char* const ahead = x + (direct_in ? greater<i64>(count * sizeof(T), 4096) : 0);
      DPREDUCE_ROLLED
      for (int g = 0; g < groups; ++g) {
        char* const kept = keeps ? results_at(at) + g * sizeof(V) : nullptr;
        const State state =
            Piece(count, pitch)
                .summarise(x + g * sizeof(V), kept, origins[keeps ? number : 0][g], ahead);
        if (number == 0) {
          totals[g] = state;
        } else {
          Norm::merge(totals[g], state);
        }
      }
    }
    for (int g = 0; g < (whole ? 0 : groups); ++g) {
      if (problem.finish == Finish::kFirstPass) store(partial(g, rows.split), totals[g]);
      for (u32 s = 0; problem.finish == Finish::kApply && s < problem.inner_splits; ++s) {
        Norm::merge(totals[g], load<State>(partial(g, s)));
      }
    }
    if (problem.finish == Finish::kFirstPass) return;

    const Terms terms = terms_of(buffers, problem);
    DPREDUCE_ROLLED
    for (i64 at = first, number = 0; at < end; at += schedule.fold, ++number) {
      const int count = lesser<i64>(schedule.fold, end - at);
      char* const results = results_at(at);
      const char* const from = keeps ? results : fetch(at, count, !single);
      DPREDUCE_ROLLED
      for (int g = 0; g < groups; ++g) {
        const auto total = Norm::brief(totals[g]);
        const Origin<Level> origin = keeps ? origins[number][g] : Norm::origin_of(total);
        const auto each = Norm::affine(total, origin, problem.scaling.divisor<T>(), T(along.size));
        const Affine<V> affine{Piece::spread(each.shift), Piece::spread(each.scale)};
        const Origin<V> spread_origin = Piece::spread(origin);
        Piece(count, pitch)
            .map(from + g * sizeof(V), results + g * sizeof(V),
                 [=](V x, auto term) DPREDUCE_LAMBDA {
                   V y = affine(keeps ? x : kept_value<Norm>(x, spread_origin));
                   if (Norm::kTakesTerms && terms.present & Terms::kWeight)
                     y *= term(terms.weight + at * sizeof(T));
                   if (Norm::kTakesTerms && terms.present & Terms::kBias)
                     y += term(terms.bias + at * sizeof(T));
                   return y;
                 });
      }
      if (direct_out) continue;
      buffer_to_block<Element, T>(rows.out + at * along.step,
                                  block_of(along.step, across.step, nullptr, count), buffer, pitch);
    }
  }
};

}  // namespace dpreduce::simd
