// A whole reduction on a GPU, put together from the item, work-group and grid layers.
//
// A team reduces one line of results. A work-group's teams make a tile, and a job is one split of
// one tile. The strategies differ only in the team's shape and how it merges, so they share a
// kernel.
#pragma once

#include <dpreduce/grid.hpp>
#include <dpreduce/item.hpp>
#include <dpreduce/work_group.hpp>

namespace dpreduce {

struct GroupSchedule {
  i64 tiles;
  i64 lines_per_row;  // along the inner kept dimension
  i64 lines;
  u32 spacing_log2;
  u32 inner_log2;  // a team is 2^inner_log2 members along a run, times 2^outer_log2 runs
  u32 outer_log2;
  u32 column_spacing_log2;
  u32 tree, unused;
};

template <class Op>
struct GroupMemory {
  LocalStates<Op> states;
  u32 verdict;
};

template <class Op, class Element, Lines Direction>
class GroupReduction {
 public:
  // One work-group does one job, so that nothing stays in registers for a later one.
  static DPREDUCE_INLINE void run(const Buffers& buffers, const Problem& problem,
                                  const GroupSchedule& schedule, GroupMemory<Op>& memory) {
    const u32 team_log2 = schedule.inner_log2 + schedule.outer_log2;
    const Team team{1u << team_log2, 1u << schedule.spacing_log2};
    const u32 item = target::item();
    const u32 member = item >> schedule.spacing_log2 & (team.size - 1);
    const u32 slot = (item >> team_log2 & -team.spacing) | (item & (team.spacing - 1));
    const auto [split, tile] = divide(problem.first_job + target::group(), schedule.tiles);
    const i64 line = tile * (target::items() >> team_log2) + slot;
    const bool live = line < schedule.lines, leads = live && member == 0;
    const Results results = results_of(line, buffers, problem, schedule);

    State states[kColumns];
    reset(states);
    bool gathering = problem.finish == Finish::kSecondPass;
    if (live && !gathering) {
      // Chosen out here, so that only one kind of loop holds registers at a time.
      constexpr bool kMayBeDense = !std::is_same_v<Element, Mixed>;
      if (kMayBeDense && problem.dense) {
        read<kMayBeDense>(states, results, member, split, buffers, problem, schedule);
      } else {
        read<false>(states, results, member, split, buffers, problem, schedule);
      }
    }

    // The first round merges what was read, and a second the splits' partial states.
    DPREDUCE_ROLLED
    for (;; gathering = true) {
      const Partials<Op, kColumns> partials{
          reinterpret_cast<State*>(buffers.partials) + line * kColumns, schedule.lines * kColumns};
      if (live && gathering) partials.gather(states, member, team.size, problem.splits());
      if (team.size > 1) merge_team(states, team, schedule.tree, memory.states);
      if (gathering || problem.finish == Finish::kNone) break;

      // Tickets come first in the zeroed buffer, padded to a Cell each.
      Cell* const tickets = reinterpret_cast<Cell*>(buffers.zeroed);
      Cell* const cells = tickets + schedule.tiles + line * kColumns;
      const bool atomic = kHasAtomic<Op> && problem.finish == Finish::kAtomic;
      if (leads && atomic) {
        each_column(states, [&](State& state, int c)
                                DPREDUCE_LAMBDA { publish_atomically<Op>(cells + c, state); });
      }
      if (leads && !atomic) partials.put(split, states);
      if (problem.finish == Finish::kFirstPass) return;
      u32* const ticket = reinterpret_cast<u32*>(tickets + tile);
      if (!arrives_last(ticket, problem.splits(), memory.verdict)) return;
      if (leads && atomic) {
        each_column(states, [&](State& state, int c)
                                DPREDUCE_LAMBDA { collect_and_clear<Op>(cells + c, state); });
      }
      if (atomic) break;
      reset(states);
    }
    if (leads) write(states, results, buffers, problem);
  }

 private:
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
    results.first.input += column * inner.stride;
    results.first.step += column * inner.step;
    DPREDUCE_UNROLL
    for (int c = 1; c < kColumns; ++c) results.count += column + c * results.spacing < inner.size;
    return results;
  }

  template <bool Dense>
  static DPREDUCE_INLINE void read(State (&states)[kColumns], const Results& results, u32 member,
                                   u32 split, const Buffers& buffers, const Problem& problem,
                                   const GroupSchedule& schedule) {
    const Dims& reduced = problem.reduced;
    const auto [outer_split, inner_split] = divide(split, problem.inner_splits);
    const u32 inner_member = member & ((1u << schedule.inner_log2) - 1);
    const Share share{static_cast<u32>(inner_split) << schedule.inner_log2 | inner_member,
                      problem.inner_splits << schedule.inner_log2};
    DPREDUCE_ROLLED
    for (i64 number = outer_split << schedule.outer_log2 | member >> schedule.inner_log2;
         number < reduced.outer_count; number += problem.outer_splits << schedule.outer_log2) {
      const Offsets offsets = locate(reduced, buffers.table, number);
      const Run run{buffers.in + results.first.input + offsets.input, offsets.step, reduced.inner};
      if constexpr (kParallel) {
        Reader::template read<Dense>(states[0], run, share, problem.format);
      } else {
        Reader::template read<Dense>(states, run,
                                     {results.spacing * problem.kept.inner.stride, results.count},
                                     share, problem.format);
      }
    }
  }

  // Rotating the states keeps them in registers with one copy of the body.
  template <class Body>
  static DPREDUCE_INLINE void each_column(State (&states)[kColumns], Body body) {
    DPREDUCE_ROLLED
    for (int c = 0; c < kColumns; ++c) {
      State state = states[0];
      body(state, c);
      DPREDUCE_UNROLL
      for (int next = 1; next < kColumns; ++next) states[next - 1] = states[next];
      states[kColumns - 1] = state;
    }
  }

  static DPREDUCE_INLINE void merge_team(State (&states)[kColumns], Team team, bool tree,
                                         LocalStates<Op>& local) {
    each_column(states, [&](State& state, int) DPREDUCE_LAMBDA {
      tree ? tree_reduce<Op>(state, team, local) : work_group_reduce<Op>(state, team, local);
    });
  }

  static DPREDUCE_INLINE void write(const State (&states)[kColumns], const Results& results,
                                    const Buffers& buffers, const Problem& problem) {
    char* address = buffers.out + results.first.step;
    DPREDUCE_UNROLL
    for (int c = 0; c < kColumns; ++c, address += results.spacing * problem.kept.inner.step) {
      if (c < results.count) {
        store_result(address, problem.result_bytes, Op::finish(states[c], problem.scaling));
      }
    }
  }
};

}  // namespace dpreduce
