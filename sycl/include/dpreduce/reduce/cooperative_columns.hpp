// A column reduction whose sub-groups meet through cooperative_reduce. The rows are dealt to the
// teams, and after the merge each team finishes a different slice of the columns.
#pragma once

#include <dpreduce/cooperative.hpp>
#include <dpreduce/grid.hpp>
#include <dpreduce/reduce/job.hpp>
#include <dpreduce/reduce/results.hpp>
#include <dpreduce/registers.hpp>

namespace dpreduce {

template <class Op, class Element>
class CooperativeColumns {
  using Job = GroupJob<Op, Element, Lines::kPerpendicular>;
  using State = StateOf<Op>;
  static constexpr u32 kWidth = target::kSubGroupSize, kColumns = Job::kColumns;
  static constexpr u32 kSubGroups = 2, kTeams = kMaxGroupSize / kWidth / kSubGroups;
  // Row c of a sub-group's tile holds column c of each item's line.
  using Cooperation = cooperative_reduce<Op, TileShape<kColumns, kWidth, 1, kSubGroups>, kTeams>;
  using Slice = typename Cooperation::Slice;
  static_assert(Slice::kPerItem == 1);

 public:
  struct Memory {
    u32 copies[Cooperation::kLocalBytes / 4];
    u32 verdict;
  };

  // Needs work-groups of kMaxGroupSize.
  static DPREDUCE_INLINE void run(const Buffers& buffers, const Problem& problem,
                                  const GroupSchedule& schedule, bool named_barriers,
                                  Memory& memory) {
    if constexpr (kGenerated<Op>) Op::start(buffers.in);
    const Cooperation cooperation;
    // A sub-group takes `spacing` lines. If that leaves it spare items, they take other rows.
    const Team sharers{kWidth >> schedule.spacing_log2, 1u << schedule.spacing_log2};
    const u32 lane = target::item() % kWidth;
    const u32 member = cooperation.team() * sharers.size + (lane >> schedule.spacing_log2);
    const auto [split, tile] = divide(problem.first_job + target::group(), schedule.tiles);
    const i64 first_line = (tile * kSubGroups + cooperation.position()) * sharers.spacing;
    const i64 line = first_line + (lane & (sharers.spacing - 1));
    const bool live = line < schedule.lines;

    typename Cooperation::Tile own;
    Job::reset(own.values);
    bool gathering = problem.finish == Finish::kSecondPass;
    if (live && !gathering) {
      Job::read(own.values, Job::results_of(line, buffers, problem, schedule), member, split,
                buffers, problem, schedule);
    }

    const u32 column = cooperation.slice_row();
    const u32 seat = cooperation.slice_column() + Slice::column(0);
    const bool finishes = cooperation.active() && Slice::holds(0) && seat < sharers.spacing &&
                          first_line + seat < schedule.lines;
    const i64 result = (first_line + seat) * kColumns + column, pitch = schedule.lines * kColumns;
    State* const partials = reinterpret_cast<State*>(buffers.partials);
    Slice slice{};

    // The first round merges what was read, and a second the splits' partial states.
    DPREDUCE_ROLLED
    for (;; gathering = true) {
      if (live && gathering) {
        const Partials<Op, kColumns> stored{partials + line * kColumns, pitch};
        stored.gather(own.values, member, kTeams * sharers.size, problem.splits());
      }
      if (sharers.size > 1) {
        each_in_turn(own.values, [&](State& shared, int)
                                     DPREDUCE_LAMBDA { sub_group_reduce<Op>(shared, sharers); });
      }
      cooperation(slice, own, memory.copies, 0, kFirstBarrierId, named_barriers);
      if (gathering || problem.finish == Finish::kNone) break;

      const Meeting meeting{buffers.zeroed, schedule.tiles};
      const Duty duty = hand_in(slice.values, finishes, problem.finish, meeting.cell(result),
                                Partials<Op, 1>{partials + result, pitch}, split, problem.splits(),
                                meeting.ticket(tile), memory.verdict);
      if (duty == Duty::kLeave) return;
      if (duty == Duty::kWrite) break;
      Job::reset(own.values);
    }
    if (!finishes) return;
    const auto results = Job::results_of(first_line + seat, buffers, problem, schedule);
    if (static_cast<int>(column) >= results.count) return;
    const i64 offset = results.first.step + column * results.spacing * problem.kept.inner.step;
    write_result<Op>(buffers.out, offset, slice.values[0], problem);
  }
};

}  // namespace dpreduce
