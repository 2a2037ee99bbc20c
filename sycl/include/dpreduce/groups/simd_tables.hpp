// Labels on a CPU. Each piece of the axis goes into a table of its own, with a row of states for
// each group, and the tables are merged in order.
#pragma once

#include <dpreduce/groups/simd_rows.hpp>

namespace dpreduce::groups {

template <class Op, class V, bool OneColumn>
class SimdTables {
  using Own = Rows<Op, V>;
  using State = typename Own::State;

 public:
  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, i64 job) {
    char* const scratch = simd::line_aligned(frame.scratch);
    if (work.stage() == Stage::kFinish) {
      const i64 parts = (work.groups + work.per_job - 1) / work.per_job;
      const auto [strip, part] = divide(job, parts);
      const i64 first = part * work.per_job;
      return finish(frame.out, &work, scratch + strip * work.pieces * work.slot_bytes, strip, first,
                    lesser(first + work.per_job, work.groups));
    }
    // If the axis is one piece, a job uses its table for several strips.
    char* const table = scratch + job * work.slot_bytes;
    const i64 end = lesser((job + 1) * work.per_job, work.strips() * work.pieces);
    DPREDUCE_ROLLED
    for (i64 unit = job * work.per_job; unit < end; ++unit) {
      const auto [strip, piece] = divide(unit, work.pieces);
      fill(frame.inputs, frame.given, frame.extra, &work, table, strip, piece);
      if (work.pieces == 1) finish(frame.out, &work, table, strip, 0, work.groups);
    }
  }

 private:
  static DPREDUCE_NOINLINE void fill(const char* inputs, const char* labels, char* too_large,
                                     const Work* work, char* table, i64 number, i64 piece) {
    using T = typename Op::Value;
    const Strip strip = Strip::numbered(number, *work);
    const i64 groups = work->groups, columns = OneColumn ? 1 : strip.columns;
    const i64 vectors = Own::vectors_for(columns), block = Own::kPlaneSamples / columns;
    State* const states = array_at<State>(table);
    char* const seen = table + work->marks_at;
    const bool marks = work->skips_empty, wide = work->wide_indices;
    Own::clear(states, groups * vectors);
    for (i64 group = 0; marks && group < groups; ++group) seen[group] = 0;

    alignas(64) char planes[Own::kPlanes * kPlanePitch];
    const i64 end = lesser((piece + 1) * work->piece, work->length);
    DPREDUCE_ROLLED
    for (i64 first = piece * work->piece; first < end; first += block) {
      const i64 rows = lesser(block, end - first);
      simd::load_block<T>(inputs, strip.first_sample + first * work->inner, work->inner, rows,
                          columns, columns, planes);
      const auto take = [&](i64 row, i64 label) DPREDUCE_LAMBDA {
        if (!is_group(label, groups, too_large)) return false;
        Own::absorb(states + label * vectors, vectors, planes + row * columns * sizeof(T));
        return true;
      };
      const auto take_all = [&](auto zero) DPREDUCE_LAMBDA {
        const char* const own = labels + first * sizeof zero;
        const auto take_row = [&](i64 row) DPREDUCE_LAMBDA {
          take(row, load<decltype(zero)>(own + row * sizeof zero));
        };
        i64 row = 0;
        DPREDUCE_ROLLED
        for (; row + 8 <= rows; row += 8) {
          target::prefetch(own + (row + 2 * block) * sizeof zero);
          DPREDUCE_UNROLL
          for (int j = 0; j < 8; ++j) take_row(row + j);
        }
        DPREDUCE_ROLLED
        for (; row < rows; ++row) take_row(row);
      };
      if constexpr (OneColumn && sizeof(State) <= 16) {
        if (!marks) {
          wide ? take_all(i64{}) : take_all(i32{});
          continue;
        }
      }
      DPREDUCE_ROLLED
      for (i64 row = 0; row < rows; ++row) {
        const i64 i = first + row,
                  label = wide ? load<i64>(labels + 8 * i) : load<i32>(labels + 4 * i);
        if (take(row, label) && marks) seen[label] = 1;
      }
    }
  }

  static DPREDUCE_NOINLINE void finish(char* out, const Work* work, char* tables, i64 number,
                                       i64 first, i64 end) {
    const Strip strip = Strip::numbered(number, *work);
    const i64 vectors = Own::vectors_for(strip.columns);
    State* const totals = array_at<State>(tables) + first * vectors;
    char* const seen = tables + work->marks_at;
    DPREDUCE_ROLLED
    for (i64 at = work->slot_bytes; at < work->pieces * work->slot_bytes; at += work->slot_bytes) {
      Own::merge(totals, array_at<State>(tables, at) + first * vectors, (end - first) * vectors);
      for (i64 group = first; work->skips_empty && group < end; ++group) {
        seen[group] |= seen[at + group];
      }
    }
    DPREDUCE_ROLLED
    for (i64 group = first; group < end; ++group) {
      if (work->skips_empty && !seen[group]) continue;
      Own::write(out, strip.first_result + group * work->inner, totals + (group - first) * vectors,
                 strip.columns, work);
    }
  }
};

}  // namespace dpreduce::groups
