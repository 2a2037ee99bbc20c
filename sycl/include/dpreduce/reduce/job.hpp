// Which results a work-group's job covers, and which of their elements each item reads.
#pragma once

#include <dpreduce/grid.hpp>
#include <dpreduce/reduce/item.hpp>

namespace dpreduce {

struct GroupSchedule {
  i64 tiles;
  i64 lines_per_row;  // along the inner kept dimension
  i64 lines;
  u32 spacing_log2;
  u32 inner_log2;  // a team is 2^inner_log2 members along a run, times 2^outer_log2 runs
  u32 outer_log2;
  u32 column_spacing_log2;
  u32 tree;
  u32 cluster_log2;
};

template <class Op, class Element, Lines Direction>
class GroupJob {
 public:
  using State = StateOf<Op>;
  static constexpr bool kParallel = Direction == Lines::kParallel;
  using Reader =
      std::conditional_t<kParallel, ParallelReader<Op, Element>, PerpendicularReader<Op, Element>>;
  static constexpr int kColumns = Reader::kColumns;

  // A line's results: `count` of them, `spacing` apart along the inner kept dimension.
  struct Results {
    Offsets first;
    int spacing, count;
  };

  static DPREDUCE_INLINE void reset(State (&states)[kColumns]) {
    DPREDUCE_UNROLL
    for (State& state : states) state = identity_of<Op>();
  }

  // A vector load takes adjacent columns. With scalar loads, adjacent items do instead.
  static DPREDUCE_INLINE Results results_of(i64 line, const Buffers& buffers,
                                            const Problem& problem, const GroupSchedule& schedule) {
    const Dim& inner = problem.kept.inner;
    const auto [row, position] = divide(line, schedule.lines_per_row);
    const int spacing = kParallel ? 1 : 1 << schedule.column_spacing_log2;
    const i64 column = (position & -spacing) * kColumns + (position & (spacing - 1));
    Results results{locate(problem.kept, buffers.table, row), spacing, 1};
    results.first.advance(inner, column);
    DPREDUCE_UNROLL
    for (int c = 1; c < kColumns; ++c) results.count += column + c * results.spacing < inner.size;
    return results;
  }

  // Absorbs one member's share of one split.
  static DPREDUCE_INLINE void read(State (&states)[kColumns], const Results& results, u32 member,
                                   u32 split, const Buffers& buffers, const Problem& problem,
                                   const GroupSchedule& schedule) {
    // Chosen out here, so that only one kind of loop holds registers at a time. A loader is made
    // for the layout, and needs no choice.
    if (kLoaded<Element> || problem.dense) {
      read_runs<true>(states, results, member, split, buffers, problem, schedule);
    } else if constexpr (!kLoaded<Element>) {
      read_runs<false>(states, results, member, split, buffers, problem, schedule);
    }
  }

 private:
  template <bool Dense>
  static DPREDUCE_INLINE void read_runs(State (&states)[kColumns], const Results& results,
                                        u32 member, u32 split, const Buffers& buffers,
                                        const Problem& problem, const GroupSchedule& schedule) {
    const Dims& reduced = problem.reduced;
    const auto [outer_split, inner_split] = divide(split, problem.inner_splits);
    const u32 inner_member = member & ((1u << schedule.inner_log2) - 1);
    const Share share{static_cast<u32>(inner_split) << schedule.inner_log2 | inner_member,
                      problem.inner_splits << schedule.inner_log2};
    DPREDUCE_ROLLED
    for (i64 number = outer_split << schedule.outer_log2 | member >> schedule.inner_log2;
         number < reduced.outer_count; number += problem.outer_splits << schedule.outer_log2) {
      const Offsets offsets = locate(reduced, buffers.table, number);
      const i64 position = results.first.input + offsets.input;
      const Run run{buffers.in + (kLoaded<Element> ? 0 : position), position, offsets.step,
                    reduced.inner};
      if constexpr (kParallel) {
        Reader::template read<Dense>(states[0], run, share);
      } else {
        const i64 unit = kLoaded<Element> ? 1 : problem.kept.inner.stride;
        Reader::template read<Dense>(states, run, {results.spacing * unit, results.count}, share);
      }
    }
  }
};

}  // namespace dpreduce
