// A whole reduction on a GPU, put together from the item, work-group and grid layers.
//
// A team reduces one line of results. A work-group's teams make a tile, and a job is one split of
// one tile. The strategies differ only in the team's shape and how it merges, so they share a
// kernel.
//
// A line is one result when loads run parallel to the reduced axis, and up to four neighbours when
// they run perpendicular. When there are too few results to fill the device, each is split over
// several work-groups, and a finish merges those. Indices are 64 bits wide.
#pragma once

#include <dpreduce/cluster.hpp>
#include <dpreduce/grid.hpp>
#include <dpreduce/reduce/job.hpp>
#include <dpreduce/reduce/results.hpp>
#include <dpreduce/registers.hpp>
#include <dpreduce/work_group.hpp>

namespace dpreduce {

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
    if constexpr (kGenerated<Op>) Op::start(buffers.in);
    const u32 team_log2 = schedule.inner_log2 + schedule.outer_log2;
    const Team team{1u << team_log2, 1u << schedule.spacing_log2};
    const u32 item = target::item();
    const u32 member = item >> schedule.spacing_log2 & (team.size - 1);
    // A cluster's work-groups are consecutive, and take consecutive splits of one tile.
    const u32 cluster_log2 = target::kHasClusters ? schedule.cluster_log2 : 0;
    const i64 job = problem.first_job + target::group();
    const u32 rank = job & ((1u << cluster_log2) - 1), splits = problem.splits() >> cluster_log2;
    const auto [split, tile] = divide(job >> cluster_log2, schedule.tiles);
    const i64 line = tile * (target::items() >> team_log2) + team.number(item);
    const bool live = line < schedule.lines, leads = live && member == 0;
    const Results results = Job::results_of(line, buffers, problem, schedule);

    State states[kColumns];
    Job::reset(states);
    bool gathering = problem.finish == Finish::kSecondPass;
    if (live && !gathering) {
      Job::read(states, results, member, split << cluster_log2 | rank, buffers, problem, schedule);
    }
    if (cluster_log2) {
      gather_cluster(states, team, member, rank ? 0 : 1u << cluster_log2, schedule.tree,
                     memory.states);
      if (rank) return;
    }

    // The first round merges what was read, and a second the splits' partial states.
    DPREDUCE_ROLLED
    for (;; gathering = true) {
      const Partials<Op, kColumns> partials{
          reinterpret_cast<State*>(buffers.partials) + line * kColumns, schedule.lines * kColumns};
      if (live && gathering) partials.gather(states, member, team.size, splits);
      if (team.size > 1) merge_team(states, team, schedule.tree, memory.states);
      if (gathering || problem.finish == Finish::kNone) break;

      const Meeting meeting{buffers.zeroed, schedule.tiles};
      const Duty duty = hand_in(states, leads, problem.finish, meeting.cell(line * kColumns),
                                partials, split, splits, meeting.ticket(tile), memory.verdict);
      if (duty == Duty::kLeave) return;
      if (duty == Duty::kWrite) break;
      Job::reset(states);
    }
    if (leads) write(states, results, buffers, problem);
  }

 private:
  using Job = GroupJob<Op, Element, Direction>;
  using State = StateOf<Op>;
  using Results = typename Job::Results;
  static constexpr int kColumns = Job::kColumns;

  static DPREDUCE_INLINE void merge_team(State (&states)[kColumns], Team team, bool tree,
                                         LocalStates<Op>& local) {
    each_in_turn(states, [&](State& state, int) DPREDUCE_LAMBDA {
      tree ? tree_reduce<Op>(state, team, local) : work_group_reduce<Op>(state, team, local);
    });
  }

  // Deals the states of so many of the cluster's work-groups to this one's members.
  static DPREDUCE_INLINE void gather_cluster(State (&states)[kColumns], Team team, u32 member,
                                             u32 ranks, bool tree, LocalStates<Op>& local) {
    if (team.size > 1) merge_team(states, team, tree, local);
    each_in_turn(states, [&](State& state, int) DPREDUCE_LAMBDA {
      offer_to_cluster<Op>(state, member == 0, local);
      state = identity_of<Op>();
      DPREDUCE_ROLLED
      for (u32 rank = member; rank < ranks; rank += team.size) {
        Op::merge(state, peer_state(local, rank, target::item() - member * team.spacing));
      }
      target::cluster_arrive();
      target::cluster_wait();
    });
  }

  static DPREDUCE_INLINE void write(const State (&states)[kColumns], const Results& results,
                                    const Buffers& buffers, const Problem& problem) {
    i64 step = results.first.step;
    DPREDUCE_UNROLL
    for (int c = 0; c < kColumns; ++c, step += results.spacing * problem.kept.inner.step) {
      if (c < results.count) write_result<Op>(buffers.out, step, states[c], problem);
    }
  }
};

}  // namespace dpreduce
