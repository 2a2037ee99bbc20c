// Scans on a GPU. A team takes a piece, and in each round its members take a run of that.
#pragma once

#include <dpreduce/scan/group_pieces.hpp>

namespace dpreduce::scan {

template <class Op, int Span>
class GroupScan {
  using Sample = SampleOf<Op>;
  using Result = ResultOf<Op>;

  struct Total {
    StateOf<Op> state;

    static DPREDUCE_INLINE Total of_none() { return {identity_of<Op>()}; }
    DPREDUCE_INLINE void merge(Total other) { Op::merge(state, other.state); }
  };

 public:
  using Work = scan::Work;
  struct Memory {
    Run runs[kSubGroups][kTileLanes];
    Tile<Sample, Result, Span> tiles[kSubGroups];
  };

  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, Memory& memory) {
    Total* const totals = array_at<Total>(frame.scratch);
    if (work.stage() == Stage::kLink) return link(frame, work, totals);
    const bool exists = item_job(work.pass) < work.pass.jobs;
    const i64 job = item_job(work.pass) >> work.team_log2;
    const Located at = Located::of(job, work);
    const u32 team = 1u << work.team_log2, member = target::lane() % team;
    const i64 begin = at.piece * work.piece;
    const i64 end = exists ? lesser(begin + work.piece, work.length) : 0;
    if (work.stage() == Stage::kTotal) {
      Total own = total_of(frame, work, at, begin + member, end);
      sub_group_reduce<Op>(own.state, {team, 1});
      if (exists && !member) totals[job] = own;
      return;
    }
    if (work.stage() == Stage::kLead) {
      if (!exists) return;
      return store_parts(frame.out + work.place(at.row, -1, at.column), work.problem.output.format,
                         result_of<Op>(identity_of<Op>(), work.problem));
    }

    auto& tile = memory.tiles[target::sub_group()];
    const Mover<Op, Span> mover(frame, work, memory.runs[target::sub_group()]);
    Total carried = exists && work.linked ? totals[job] : Total::of_none();
    DPREDUCE_ROLLED
    for (i64 first = begin + member * work.share; target::ballot(first < end);
         first += team * work.share) {
      const Run in =
          Run::clipped(work.position(at.row, first, at.column), 0, end - first, work.share);
      const Run out{work.place(at.row, first, at.column), 0, in.end};
      if constexpr (Fold<Op>::kExists) {
        in_registers(work, mover, tile, carried, in, out);
      } else {
        in_tile(work, mover, tile, carried, in, out, first);
      }
    }
  }

 private:
  using OwnTile = Tile<Sample, Result, Span>;

  struct Folded {
    Sample sample;

    DPREDUCE_INLINE void merge(Folded other) { sample = Folding<Op>{}(sample, other.sample); }
  };

  static DPREDUCE_INLINE void in_registers(const Work& work, const Mover<Op, Span>& mover,
                                           OwnTile& tile, Total& carried, Run in, Run out) {
    const Folded none{Fold<Op>::sample(identity_of<Op>())};
    Sample loaded[1][Span];
    mover.load(loaded, tile, {in}, none.sample);
    auto& samples = loaded[0];
    DPREDUCE_UNROLL
    for (int j = 1; j < Span; ++j) samples[j] = Folding<Op>{}(samples[j - 1], samples[j]);
    const u32 team = lies_along(work) ? 1u << work.team_log2 : 1;
    const auto around = Around<Folded>::of({samples[Span - 1]}, none, team);
    StateOf<Op> before = carried.state;
    if (lies_along(work)) absorb_one<Op>(before, around.before.sample, 0);
    absorb_one<Op>(carried.state, around.total.sample, 0);
    Result results[Span];
    DPREDUCE_UNROLL
    for (int j = 0; j < Span; ++j) {
      StateOf<Op> own = before;
      absorb_one<Op>(own, samples[j], 0);
      results[j] = result_of<Op>(own, settled<Op>(work));
    }
    mover.store(results, tile, out);
  }

  static DPREDUCE_INLINE void in_tile(const Work& work, const Mover<Op, Span>& mover, OwnTile& tile,
                                      Total& carried, Run in, Run out, i64 first) {
    mover.load(tile, in, Sample{});
    Total running = carried;
    if (lies_along(work)) {
      Total own = Total::of_none();
      DPREDUCE_ROLLED
      for (i32 j = 0; j < in.end; ++j) {
        absorb_one<Op>(own.state, tile.template get<Sample>(j), work.index(first + j));
      }
      const auto around = Around<Total>::of(own, Total::of_none(), 1u << work.team_log2);
      running.merge(around.before);
      carried.merge(around.total);
    }
    DPREDUCE_ROLLED
    for (i32 j = 0; j < in.end; ++j) {
      absorb_one<Op>(running.state, tile.template get<Sample>(j), work.index(first + j));
      tile.put(j, result_of<Op>(running.state, settled<Op>(work)));
    }
    if (!lies_along(work)) carried = running;
    mover.store(tile, out);
  }

  static DPREDUCE_INLINE Total total_of(const Frame& frame, const Work& work, const Located& at,
                                        i64 first, i64 end) {
    constexpr int kBatch = kFewRegisters || sizeof(Total) > 16 ? 2 : 8;
    const i64 team = 1 << work.team_log2;
    Total own = Total::of_none();
    DPREDUCE_ROLLED
    for (; first + (kBatch - 1) * team < end; first += kBatch * team) {
      // In the order of their indices.
      const auto element = [&](i32 j) DPREDUCE_LAMBDA {
        return first + (kIndexed<Op> && work.index_step < 0 ? kBatch - 1 - j : j) * team;
      };
      Sample samples[kBatch];
      DPREDUCE_UNROLL
      for (int j = 0; j < kBatch; ++j) {
        samples[j] = sample_at<Sample>(frame, work.position(at.row, element(j), at.column));
      }
      Op::absorb(own.state, samples, [&](i32 j) DPREDUCE_LAMBDA { return work.index(element(j)); });
    }
    DPREDUCE_ROLLED
    for (; first < end; first += team) {
      const Sample sample = sample_at<Sample>(frame, work.position(at.row, first, at.column));
      absorb_one<Op>(own.state, sample, work.index(first));
    }
    return own;
  }

  static DPREDUCE_INLINE void link(const Frame& frame, const Work& work, Total* totals) {
    const auto links = Links<Total, 16>::of(work, totals, Total::of_none());
    if (links.begin >= links.end) return;
    Total before = work.resumes ? array_at<Total>(frame.given)[links.job] : Total::of_none();
    before.merge(links.around.before);
    links.each(totals, 1, [&](i64 slot, const Total& own) DPREDUCE_LAMBDA {
      totals[slot] = before;
      before.merge(own);
    });
    if (work.carries && links.end == work.pieces) array_at<Total>(frame.extra)[links.job] = before;
  }
};

}  // namespace dpreduce::scan
