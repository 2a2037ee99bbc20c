// A generated operator's scans on a GPU, and its reductions if it needs its elements in order. A
// team takes a piece, and in each round its members take a run of that.
#pragma once

#include <dpreduce/generated/operator.hpp>
#include <dpreduce/scan/group_pieces.hpp>

namespace dpreduce::generated {

template <class Op>
struct Total {
  static constexpr bool kInOrder = true;
  StateOf<Op> state;

  static DPREDUCE_INLINE Total of_none() { return {identity_of<Op>()}; }
  DPREDUCE_INLINE void merge(const Total& later) { Op::merge(state, later.state); }

  template <int N>
  DPREDUCE_INLINE void absorb(const SampleOf<Op> (&samples)[N]) {
    Op::absorb(state, samples, nullptr);
  }
};

template <class Op, int Span>
class GroupScan {
  using Own = Total<Op>;
  using Opaque = StateOf<Op>;
  using Run = scan::Run;
  using Stage = scan::Stage;

 public:
  using Work = scan::Work;
  using Memory = scan::Tiles<Span>;

  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, Memory& memory) {
    Op::start(frame.inputs);
    Own* const totals = array_at<Own>(frame.scratch);
    if (work.stage() == Stage::kLink) return link(frame, work, totals);
    const bool exists = item_job(work.pass) < work.pass.jobs;
    const i64 job = item_job(work.pass) >> work.team_log2;
    const auto at = scan::Located::of(job, work);
    if (work.stage() == Stage::kLead) {
      if (exists) Op::write(frame.out, work.place(at.row, -1, at.column), identity_of<Op>());
      return;
    }
    const u32 team = scan::lies_along(work) ? 1u << work.team_log2 : 1;
    const u32 member = target::lane() & (team - 1);
    const i64 begin = at.piece * work.piece;
    const i64 end = exists ? lesser(begin + work.piece, work.length) : 0;
    const bool writes = scan::has_results(work) && work.stage() == Stage::kWrite;
    const scan::Mover<Op, Span> mover(frame, work, memory);
    Own carried = exists && writes && work.linked ? totals[job] : Own::of_none();
    DPREDUCE_ROLLED
    for (i64 first = begin + member * Span; target::ballot(first < end); first += team * Span) {
      const Run in = Run::clipped(work.position(at.row, first, at.column), 0, end - first, Span);
      Opaque elements[1][Span];
      mover.load(elements, {in}, Opaque{});
      Own running = carried;
      if (team > 1 || !writes) {
        Own own = scan::either(member == 0, carried, Own::of_none());
        absorb(own, elements[0], in, frame, work);
        running = scanned(carried, own, member, team);
      }
      if (!writes) continue;
      DPREDUCE_UNROLL
      for (Opaque& element : elements[0]) {
        absorb_one<Op>(running.state, element, 0);
        element = Op::finish(running.state);
      }
      if (team == 1) carried = running;
      mover.store(elements[0], Run{work.place(at.row, first, at.column), 0, in.end});
    }
    if (writes || !exists || member) return;
    if (work.linked) totals[job] = carried;
    if (!work.linked) Op::write(frame.out, work.place(at.row, 0, at.column), carried.state);
  }

 private:
  // A run that is not whole ends its row. It is read again, so that the code is a short loop.
  static DPREDUCE_INLINE void absorb(Own& own, const Opaque (&samples)[Span], Run in,
                                     const Frame& frame, const Work& work) {
    if (in.end == Span) return own.absorb(samples);
    DPREDUCE_ROLLED
    for (i32 j = 0; j < in.end; ++j) {
      absorb_one<Op>(own.state, sample_at<Opaque>(frame, in.start + j * work.inner), 0);
    }
  }

  // Returns all that lies before this member's run, and leaves the team's total in `carried`. The
  // first member's own state includes what was carried.
  static DPREDUCE_INLINE Own scanned(Own& carried, Own own, u32 member, u32 team) {
    if (team == 1) return std::exchange(carried, own);
    DPREDUCE_ROLLED
    for (u32 distance = 1; distance < team; distance *= 2) {
      Own earlier = of_lane(own, target::lane() - lesser(distance, member));
      earlier.merge(own);
      own = scan::either(member >= distance, earlier, own);
    }
    const Own before = scan::either(member, of_lane(own, target::lane() - (member > 0)), carried);
    carried = of_lane(own, target::lane() | (team - 1));
    return before;
  }

  static DPREDUCE_INLINE Own of_lane(const Own& own, u32 lane) {
    const auto packed = Words<Own>::of(own);
    return Words<Own>::made_of(
        [&](int w) DPREDUCE_LAMBDA { return target::shuffle(packed.words[w], lane); });
  }

  static DPREDUCE_INLINE void link(const Frame& frame, const Work& work, Own* totals) {
    scan::link_totals<4>(frame, work, totals, [&](i64 strip, const Own& total) DPREDUCE_LAMBDA {
      if (scan::has_results(work)) return;
      const auto [row, column] = divide(strip, work.inner);
      Op::write(frame.out, work.place(row, 0, column), total.state);
    });
  }
};

}  // namespace dpreduce::generated
