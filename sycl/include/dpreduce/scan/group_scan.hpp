// Scans on a GPU, for operators with a Fold. A team takes a piece, and in each round its members
// take a run of that.
#pragma once

#include <dpreduce/scan/group_pieces.hpp>
#include <dpreduce/scan/look_back.hpp>

namespace dpreduce::scan {

template <class Op, int Span>
class GroupScan {
  using T = typename Op::Value;

  struct Total {
    static constexpr bool kInOrder = false;
    StateOf<Op> state;

    static DPREDUCE_INLINE Total of_none() { return {identity_of<Op>()}; }
    DPREDUCE_INLINE void merge(Total other) { Op::merge(state, other.state); }
  };

 public:
  using Work = scan::Work;
  struct Memory : Tiles<Span> {
    Total shared[2][kSubGroups];
  };

  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, Memory& memory) {
    Total* const totals = array_at<Total>(frame.scratch);
    if (work.stage() == Stage::kLink) {
      return link_totals<sizeof(Total) <= 8 ? 16 : 1>(frame, work, totals,
                                                      [](i64, const Total&) {});
    }
    if constexpr (!kFewRegisters) {
      if (variant_of<Variant>(work.pass) == Variant::kDenseAlong && work.stage() >= Stage::kClear) {
        if (work.stage() == Stage::kLookBack) return scan_tile(frame, work, memory);
        if (item_job(work.pass) < work.pass.jobs)
          array_at<u64>(frame.scratch)[item_job(work.pass)] = 0;
        return;
      }
    }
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
      return store_result(frame.out + work.place(at.row, -1, at.column), work.problem.output.format,
                          conclude<Op>(identity_of<Op>(), work.problem));
    }

    const Mover<Op, Span> mover(frame, work, memory);
    Total carried = exists && work.linked ? totals[job] : Total::of_none();
    DPREDUCE_ROLLED
    for (i64 first = begin + member * work.share; target::ballot(first < end);
         first += team * work.share) {
      const Run in =
          Run::clipped(work.position(at.row, first, at.column), 0, end - first, work.share);
      scan_run(work, mover, carried, in, Run{work.place(at.row, first, at.column), 0, in.end});
    }
  }

 private:
  struct Folded {
    static constexpr bool kInOrder = false;
    T sample;

    DPREDUCE_INLINE void merge(Folded other) { sample = Folding<Op>{}(sample, other.sample); }
  };

  static DPREDUCE_INLINE Folded none() { return {Fold<Op>::sample(identity_of<Op>())}; }

  static DPREDUCE_INLINE void scan_run(const Work& work, const Mover<Op, Span>& mover,
                                       Total& carried, Run in, Run out) {
    T loaded[1][Span];
    mover.load(loaded, {in}, none().sample);
    const auto around = fold_run(work, loaded[0]);
    conclude_run(work, loaded[0], around, carried);
    mover.store(loaded[0], out);
  }

  // A piece is a work-group's tile, of which each sub-group has a stretch.
  static DPREDUCE_INLINE void scan_tile(const Frame& frame, const Work& work, Memory& memory) {
    constexpr u32 kRunsPerItem = kHeldBytes / sizeof(T[Span]);
    const auto [row, tile] = divide(group_job(work.pass), work.pieces);
    const i64 start = tile * work.piece +
                      (target::sub_group() * kRunsPerItem * kTileLanes + target::lane()) * Span;
    const Mover<Op, Span> mover(frame, work, memory);
    Run in[kRunsPerItem];
    DPREDUCE_UNROLL
    for (u32 n = 0; n < kRunsPerItem; ++n) {
      const i64 first = start + n * kTileLanes * Span;
      in[n] = Run::clipped(row * work.length + first, 0, work.length - first, Span);
    }
    T loaded[kRunsPerItem][Span];
    mover.load(loaded, in, none().sample);
    Around<Folded> around[kRunsPerItem];
    Total own = Total::of_none();
    DPREDUCE_UNROLL
    for (u32 n = 0; n < kRunsPerItem; ++n) {
      around[n] = fold_run(work, loaded[n]);
      absorb_one<Op>(own.state, around[n].total.sample, 0);
    }
    u64* const slots =
        array_at<u64>(frame.scratch) + row * kLevels * work.pieces * Words<Total>::kCount;
    Total carried = LookBack<Total>(slots, work.pieces, tile).before(own, memory.shared);
    DPREDUCE_UNROLL
    for (u32 n = 0; n < kRunsPerItem; ++n) {
      conclude_run(work, loaded[n], around[n], carried);
      mover.store(loaded[n], Run{work.place(row, start + n * kTileLanes * Span, 0), 0, in[n].end});
    }
  }

  // Each sample then stands for the run up to it.
  static DPREDUCE_INLINE Around<Folded> fold_run(const Work& work, T (&samples)[Span]) {
    DPREDUCE_UNROLL
    for (int j = 1; j < Span; ++j) samples[j] = Folding<Op>{}(samples[j - 1], samples[j]);
    return Around<Folded>::of({samples[Span - 1]}, none(),
                              lies_along(work) ? 1u << work.team_log2 : 1);
  }

  // Turns those into results, and carries the team's total on.
  static DPREDUCE_INLINE void conclude_run(const Work& work, T (&samples)[Span],
                                           const Around<Folded>& around, Total& carried) {
    StateOf<Op> before = carried.state;
    if (lies_along(work)) absorb_one<Op>(before, around.before.sample, 0);
    absorb_one<Op>(carried.state, around.total.sample, 0);
    DPREDUCE_UNROLL
    for (T& sample : samples) {
      StateOf<Op> own = before;
      absorb_one<Op>(own, sample, 0);
      sample = conclude<Op>(own, settled<Op>(work));
    }
  }

  static DPREDUCE_INLINE Total total_of(const Frame& frame, const Work& work, const Located& at,
                                        i64 first, i64 end) {
    constexpr int kBatch = kFewRegisters ? 2 : 8;
    const i64 team = 1 << work.team_log2;
    Total own = Total::of_none();
    DPREDUCE_ROLLED
    for (; first + (kBatch - 1) * team < end; first += kBatch * team) {
      T samples[kBatch];
      DPREDUCE_UNROLL
      for (int j = 0; j < kBatch; ++j) {
        samples[j] = sample_at<T>(frame, work.position(at.row, first + j * team, at.column));
      }
      Op::absorb(own.state, samples, nullptr);
    }
    DPREDUCE_ROLLED
    for (; first < end; first += team) {
      absorb_one<Op>(own.state, sample_at<T>(frame, work.position(at.row, first, at.column)), 0);
    }
    return own;
  }
};

}  // namespace dpreduce::scan
