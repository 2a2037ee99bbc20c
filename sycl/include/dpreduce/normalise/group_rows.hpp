// A GPU normalises rows. A team holds a chunk of its row in registers, so a row that fits one
// team, or the teams of a cluster, is read once and written once. A longer row takes several
// rounds, and all but the last are read again.
//
// The states of a team's sub-groups meet through one barrier, and then through the cluster. A
// cluster leaves memory idle while it meets, so it prefetches a later row into the second-level
// cache. Its results, and what it reads a second time, are marked to leave that cache first.
#pragma once

#include <dpreduce/cluster.hpp>
#include <dpreduce/normalise/chunk.hpp>

namespace dpreduce {

struct RowSchedule {
  i64 tiles, rows;
  i64 rounds;
  u32 per_item;  // values of one chunk
  u32 team_log2, spacing_log2, cluster_log2;
  u32 lookahead;   // rows from a cluster's own to the one that it prefetches; zero for none
  u32 wide_terms;  // weight and bias have the operator's type, and not the elements'
};

template <class Norm, class Element, bool Dense, int HeldBytes>
class GroupRows {
  using Brief = typename Norm::Brief;
  using State = StateOf<Brief>;
  using T = typename Norm::Value;

 public:
  struct Memory {
    LocalStates<Brief> sub_groups, work_groups;
  };

  static DPREDUCE_INLINE void run(const RowBuffers& buffers, const Problem& problem,
                                  const RowSchedule& schedule, Memory& memory) {
    const Team team{1u << schedule.team_log2, 1u << schedule.spacing_log2};
    const u32 item = target::item(), member = item >> schedule.spacing_log2 & (team.size - 1);
    const u32 splits = problem.inner_splits;
    const i64 number = problem.first_job + target::group();
    const Quotient job = splits == 1 ? Quotient{number, 0} : divide(number, splits);
    const i64 tile = job.whole;
    const u32 split = job.rest;
    const i64 row = tile * (target::items() >> schedule.team_log2) + team.number(item);
    const bool live = row < schedule.rows;
    const auto [outer, position] = divide(live ? row : 0, problem.kept.inner.size);
    Offsets start = locate(problem.kept, buffers.table, outer);
    start.advance(problem.kept.inner, position);

    const Dim& along = problem.reduced.inner;
    Chunk<Norm, Element, Dense, HeldBytes / sizeof(T)> chunk(team, member, schedule.per_item);
    const auto load_round = [&](i64 round, auto again) DPREDUCE_LAMBDA {
      chunk.template load<again>(buffers.in + start.input, along.stride, round * splits + split,
                                 live ? along.size : 0);
    };
    // A cluster holds its multiprocessors through all its phases, so memory would often be idle.
    const i64 ahead = schedule.lookahead;
    if (Dense && ahead && item == 0 && position + ahead < problem.kept.inner.size) {
      const i64 size = i64{team.size} * schedule.per_item, first = split * size;
      const char* const later = buffers.in + start.input + ahead * problem.kept.inner.stride;
      if (first < along.size) {
        target::prefetch_block(later + first * along.stride,
                               lesser(size, along.size - first) * along.stride);
      }
    }
    Origin<T> origin{};
    const bool reads = problem.finish != Finish::kApply;
    State total{};
    if (reads && schedule.rounds > 1) {
      StateOf<Norm> earlier = identity_of<Norm>();
      DPREDUCE_ROLLED
      for (i64 round = 0; round < schedule.rounds; ++round) {
        load_round(round, std::false_type{});
        Norm::merge(earlier, chunk.summarise(origin));
      }
      total = Norm::brief(earlier);
    } else if (reads) {
      // Apart from the loop, which would hold its invariants in registers.
      load_round(0, std::false_type{});
      total = Norm::brief(chunk.summarise(origin));
    }

    // By job and team, which take no registers to remember.
    const auto partial = [&](u32 of_split) DPREDUCE_LAMBDA -> State& {
      const i64 that_job = problem.first_job + target::group() - split + of_split;
      return reinterpret_cast<State*>(
          buffers.partials)[that_job * (target::items() >> schedule.team_log2) +
                            team.number(target::item())];
    };
    const u32 leader = item - (member << schedule.spacing_log2);
    const bool clustered = target::kHasClusters && schedule.cluster_log2;
    if (reads) {
      share_across_sub_groups<Brief>(total, team, memory.sub_groups);
    } else {
      total = merge_for_all<Brief>(splits, team, partial);
    }
    if (problem.finish == Finish::kFirstPass) {
      if (member == 0) partial(split) = total;
      return;
    }
    if (clustered) {
      offer_to_cluster<Brief>(total, member == 0, memory.work_groups);
      total = merge_for_all<Brief>(splits, team, [&](u32 rank) DPREDUCE_LAMBDA {
        return peer_state(memory.work_groups, rank, leader);
      });
      target::cluster_arrive();
    }

    const auto store = [&]() DPREDUCE_LAMBDA {
      const auto affine = Norm::affine(total, origin, problem.scaling.divisor<T>(), T(along.size));
      chunk.store(buffers.out + start.step, along.step, affine, terms_of(buffers, problem),
                  schedule.wide_terms);
    };
    // The last round is still in registers, and the ones before it are likeliest to be in a cache.
    if (reads) store();
    DPREDUCE_ROLLED
    for (i64 round = schedule.rounds - 1 - reads; round >= 0; --round) {
      load_round(round, std::true_type{});
      chunk.keep(origin = Norm::origin_of(total));
      store();
    }
    if (clustered) target::cluster_wait();
  }
};

}  // namespace dpreduce
