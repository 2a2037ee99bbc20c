// A GPU normalises rows. A team holds a chunk of its row in registers, so a row that fits one
// team, or the teams of a cluster, is read once and written once. A longer row takes several
// rounds, and all but the last are read again.
#pragma once

#include <dpreduce/cluster.hpp>
#include <dpreduce/rows/chunk.hpp>

namespace dpreduce {

struct RowSchedule {
  i64 tiles, rows;
  i64 rounds;
  u32 per_item;  // values of one chunk
  u32 team_log2, spacing_log2, cluster_log2;
  u32 wide_terms;  // weight and bias have the operator's type, and not the elements'
};

template <class Norm, class Element>
class GroupRows {
  using State = StateOf<Norm>;
  using T = typename Norm::Value;

 public:
  struct Memory {
    LocalStates<Norm> sub_groups, work_groups;
  };

  static DPREDUCE_INLINE void run(const Buffers& buffers, const Problem& problem,
                                  const RowSchedule& schedule, Memory& memory) {
    const Team team{1u << schedule.team_log2, 1u << schedule.spacing_log2};
    const u32 item = target::item(), member = item >> schedule.spacing_log2 & (team.size - 1);
    const u32 splits = problem.inner_splits;
    const Quotient job = divide(problem.first_job + target::group(), splits);
    const i64 tile = job.whole, split = job.rest;
    const i64 row = tile * (target::items() >> schedule.team_log2) + team.number(item);
    const bool live = row < schedule.rows;
    const auto [outer, position] = divide(live ? row : 0, problem.kept.inner.size);
    Offsets start = locate(problem.kept, buffers.table, outer);
    start.advance(problem.kept.inner, position);

    const Dim& along = problem.reduced.inner;
    Chunk<Norm, Element> chunk(member, team.size, schedule.per_item, problem.dense);
    const auto load_round = [&](i64 round) DPREDUCE_LAMBDA {
      chunk.select(round * splits + split, live ? along.size : 0);
      chunk.load(buffers.start.in + start.input, along.stride);
    };
    State total = identity_of<Norm>();
    T level = 0;
    const bool reads = problem.finish != Finish::kApply;
    DPREDUCE_ROLLED
    for (i64 round = 0; reads && round < schedule.rounds; ++round) {
      load_round(round);
      const State state = chunk.summarise(level);
      if (round == 0) {
        total = state;
      } else {
        Norm::merge(total, state);
      }
    }

    State* const partials = reinterpret_cast<State*>(buffers.partials) + (live ? row : 0) * splits;
    const u32 leader = item - (member << schedule.spacing_log2);
    const bool clustered = target::kHasClusters && schedule.cluster_log2;
    if (reads) {
      work_group_all_reduce<Norm>(total, team, memory.sub_groups);
    } else {
      total = merge_for_all<Norm>(splits, team, [&](u32 i) DPREDUCE_LAMBDA { return partials[i]; });
    }
    if (problem.finish == Finish::kFirstPass) {
      if (live && member == 0) partials[split] = total;
      return;
    }
    if (clustered) {
      offer_to_cluster<Norm>(total, member == 0, memory.work_groups);
      total = merge_for_all<Norm>(splits, team, [&](u32 rank) DPREDUCE_LAMBDA {
        return peer_state(memory.work_groups, rank, leader);
      });
      target::cluster_arrive();
    }

    // Backwards: the last round is still in registers, and the ones before it likeliest in a cache.
    DPREDUCE_ROLLED
    for (i64 round = schedule.rounds - 1; round >= 0; --round) {
      if (!reads || round < schedule.rounds - 1) {
        load_round(round);
        chunk.keep(level = Norm::level_of(total));
      }
      const auto affine = Norm::affine(total, level, problem.scaling.divisor<T>(), T(along.size));
      chunk.store(buffers.out + start.step, along.step, affine, terms_of(buffers, problem),
                  schedule.wide_terms);
    }
    if (clustered) target::cluster_wait();
  }
};

}  // namespace dpreduce
