// Scans on a CPU, for operators with a Fold.
#pragma once

#include <dpreduce/scan/work.hpp>
#include <dpreduce/simd/strip.hpp>

namespace dpreduce::scan {

// Each lane runs down a column.
template <class Op, class V>
struct ColumnScan {
  using Lanes = V;
  using Own = simd::StripStates<Op, V>;
  using T = typename Op::Value;

  static DPREDUCE_NOINLINE void run(const char* inputs, char* out, const Work* given,
                                    StateOf<Op, V>* states, i64 number, i64 begin, i64 end) {
    const Work work = *given;
    const Strip strip = Strip::numbered(number, work);
    const i64 most = lesser(strip.columns, Own::kPlaneSamples), block = Own::kPlaneSamples / most;
    alignas(64) char planes[Own::kPlanes * kPlanePitch];
    DPREDUCE_ROLLED
    for (i64 first = begin; first < end; first += block) {
      const i64 rows = lesser(block, end - first);
      DPREDUCE_ROLLED
      for (i64 done = 0; done < strip.columns; done += most) {
        const i64 column = strip.column + done, columns = lesser(most, strip.columns - done);
        simd::load_block<T>(inputs, work.position(strip.row, first, column), work.inner, rows,
                            columns, columns, planes);
        DPREDUCE_ROLLED
        for (i64 row = 0; row < rows; ++row) {
          take_row(out + work.place(strip.row, first + row, column), work,
                   states + done / kLanes<V>, planes + row * columns * sizeof(T), columns);
        }
      }
    }
  }

  static DPREDUCE_INLINE void take_row(char* out, const Work& work, StateOf<Op, V>* states,
                                       const char* samples, i64 columns) {
    DPREDUCE_ROLLED
    for (i64 column = 0; column < columns; column += kLanes<V>, ++states) {
      StateOf<Op, V> state;
      simd::copy_state(state, *states);
      Own::take(state, Own::sample(samples + column * sizeof(T)));
      simd::copy_state(*states, state);
      if (work.stage() != Stage::kWrite) continue;
      simd::store_lanes(out + column * work.inner_step, work.inner_step, work.problem.output.format,
                        conclude<Op, V>(state, work.problem), columns - column);
    }
  }
};

// The lanes lie along one row. A batch is folded within the registers, and only its total goes into
// the state.
template <class Op, class V>
class RowScan {
  using Own = simd::StripStates<Op, V>;
  using T = typename Op::Value;
  using Sample = SampleOf<Op, V>;
  using State = StateOf<Op, V>;
  static constexpr int kWidth = kLanes<V>, kVectors = 128 / sizeof(V), kBatch = kVectors * kWidth;

 public:
  using Lanes = T;

  static DPREDUCE_NOINLINE void run(const char* inputs, char* out, const Work* given,
                                    StateOf<Op>* before, i64 row, i64 begin, i64 end) {
    const Work work = *given;
    const bool writes = work.stage() == Stage::kWrite;
    State state;
    State::fields([](V& all, T one) DPREDUCE_LAMBDA { all = splat<V>(one); }, state, *before);
    alignas(64) char planes[Own::kPlanes * kPlanePitch];
    DPREDUCE_ROLLED
    for (i64 first = begin; first < end; first += Own::kPlaneSamples) {
      const i64 count = lesser(Own::kPlaneSamples, end - first);
      simd::load_line<T>(inputs, work.position(row, first, 0), count, planes);
      DPREDUCE_ROLLED
      for (i64 i = 0; i < count; i += kBatch) {
        Sample batch[kVectors];
        DPREDUCE_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          batch[v] = Own::first_of(planes + (i + v * kWidth) * sizeof(T), count - i - v * kWidth);
        }
        if (writes) {
          write(out + work.place(row, first + i, 0), work, state, batch, count - i);
        } else {
          Op::absorb(state, batch, [](auto) DPREDUCE_LAMBDA { return 0; });
        }
      }
    }
    if (!writes) *before = simd::merge_lanes<Op, kWidth>(state);
  }

 private:
  template <int Distance>
  struct Later {
    static constexpr int source(int lane) {
      return lane < Distance ? lane : kWidth + lane - Distance;
    }
  };
  struct Last {
    static constexpr int source(int) { return kWidth - 1; }
  };

  template <int Distance = 1>
  static DPREDUCE_INLINE Sample running(const Sample& x) {
    if constexpr (Distance == kWidth) {
      return x;
    } else {
      const auto later = [](V none, V own)
                             DPREDUCE_LAMBDA { return simd::shuffle<Later<Distance>>(none, own); };
      return running<2 * Distance>(Folding<Op>{}(by_parts(later, Own::neutral(), x), x));
    }
  }

  static DPREDUCE_INLINE void write(char* at, const Work& work, State& state,
                                    const Sample (&batch)[kVectors], i64 count) {
    Sample earlier;
    DPREDUCE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Sample own = v ? Folding<Op>{}(earlier, running(batch[v])) : running(batch[v]);
      earlier = by_parts([](V x) DPREDUCE_LAMBDA { return simd::shuffle<Last>(x, x); }, own);
      State each;
      simd::copy_state(each, state);
      Own::take(each, own);
      simd::store_lanes(at + v * kWidth * work.step, work.step, work.problem.output.format,
                        conclude<Op, V>(each, work.problem), count - v * kWidth);
    }
    Own::take(state, earlier);
  }
};

template <class Op>
class SimdScan {
  using V = simd::Native<typename Op::Value>;

 public:
  using Work = scan::Work;

  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, i64 job) {
    if (variant_of<Variant>(work.pass) == Variant::kAlong) {
      return each_unit<RowScan<Op, V>>(frame, work, job);
    }
    each_unit<ColumnScan<Op, V>>(frame, work, job);
  }

 private:
  // A unit is a piece of a strip, or a whole strip to link or to lead.
  template <class Way>
  static DPREDUCE_INLINE void each_unit(const Frame& frame, const Work& work, i64 job) {
    using Own = simd::StripStates<Op, typename Way::Lanes>;
    using State = typename Own::State;
    char* const scratch = simd::line_aligned(frame.scratch);
    const Stage stage = work.stage();
    const i64 strips = work.outer * work.tiles, vectors = Own::vectors_for(work.width);
    const i64 units =
        stage == Stage::kLink || stage == Stage::kLead ? strips : strips * work.pieces;
    const i64 end = lesser((job + 1) * work.per_job, units);
    DPREDUCE_ROLLED
    for (i64 unit = job * work.per_job; unit < end; ++unit) {
      if (stage == Stage::kLink) {
        link<Own>(frame, work, scratch + unit * work.pieces * work.slot_bytes, unit, vectors);
      } else if (stage == Stage::kLead) {
        lead(frame.out, work, Strip::numbered(unit, work));
      } else {
        State* const states =
            array_at<State>(scratch, (work.linked ? unit : job) * work.slot_bytes);
        if (stage == Stage::kTotal || !work.linked) Own::clear(states, vectors);
        const auto [strip, piece] = divide(unit, work.pieces);
        Way::run(frame.inputs, frame.out, &work, states, strip, piece * work.piece,
                 lesser((piece + 1) * work.piece, work.length));
      }
    }
  }

  template <class Own>
  static DPREDUCE_INLINE void link(const Frame& frame, const Work& work, char* slots, i64 strip,
                                   i64 vectors) {
    using State = typename Own::State;
    DPREDUCE_ROLLED
    for (i64 v = 0; v < vectors; ++v) {
      const i64 carried = strip * work.slot_bytes + v * sizeof(State);
      State before, total;
      Own::clear(&before, 1);
      if (work.resumes) __builtin_memcpy(&before, frame.given + carried, sizeof before);
      DPREDUCE_ROLLED
      for (i64 piece = 0; piece < work.pieces; ++piece) {
        State& slot = array_at<State>(slots, piece * work.slot_bytes)[v];
        simd::copy_state(total, slot);
        simd::copy_state(slot, before);
        Own::merge(&before, &total, 1);
      }
      if (work.carries) __builtin_memcpy(frame.extra + carried, &before, sizeof before);
    }
  }

  static DPREDUCE_INLINE void lead(char* out, const Work& work, Strip strip) {
    const auto nothing = conclude<Op>(identity_of<Op>(), work.problem);
    DPREDUCE_ROLLED
    for (i64 column = strip.column; column < strip.column + strip.columns; ++column) {
      store_result(out + work.place(strip.row, -1, column), work.problem.output.format, nothing);
    }
  }
};

}  // namespace dpreduce::scan
