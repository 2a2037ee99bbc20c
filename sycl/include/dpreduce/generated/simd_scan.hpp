// A generated operator's scans on a CPU, and its reductions if it needs its elements in order.
//
// Each lane runs down a stretch of its own: a column, a row, or a short part of one long row. The
// last two are transposed in the cache.
#pragma once

#include <dpreduce/generated/steps.hpp>
#include <dpreduce/scan/work.hpp>

namespace dpreduce::generated {

template <class Word>
class SimdScan {
  using Stage = scan::Stage;
  using Variant = scan::Variant;
  static constexpr i64 kSize = sizeof(Word), kLanes = kVectorBytes / kSize;
  static constexpr i64 kPlaneSamples = kPlaneBytes / kSize, kRows = kPlaneSamples / kLanes;

 public:
  using Work = scan::Work;

  // A unit is a piece of a strip, or a whole strip to link or to lead.
  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, i64 job) {
    alignas(64) Planes lines, planes;
    const Stage stage = work.stage();
    const SimdScan own{stage == Stage::kWrite, {frame.inputs}, frame.out, work, lines, planes};
    char* const scratch = simd::line_aligned(frame.scratch);
    const i64 strips = own.by_rows() ? work.tiles : work.outer * work.tiles;
    const i64 pieces = stage == Stage::kLink || stage == Stage::kLead ? 1 : work.pieces;
    const i64 end = lesser((job + 1) * work.per_job, strips * pieces);
    DPREDUCE_ROLLED
    for (i64 unit = job * work.per_job; unit < end; ++unit) {
      const auto [number, piece] = divide(unit, pieces);
      const scan::Strip strip = own.strip(number);
      char* const slot = scratch + (work.linked ? unit : job) * work.slot_bytes;
      if (stage == Stage::kLink) {
        own.link(frame, scratch + unit * work.pieces * work.slot_bytes, unit, strip);
      } else if (stage == Stage::kLead) {
        own.steps.clear(slot, strip.columns);
        own.write(slot, strip, -1);
      } else {
        if (!own.writes || !work.linked) own.steps.clear(slot, strip.columns);
        own.read(slot, strip, piece * work.piece, lesser((piece + 1) * work.piece, work.length));
        if (!own.writes && !work.linked) own.write(slot, strip, 0);
      }
    }
  }

  // It is an aggregate, for `run` alone.
  const bool writes;
  const Steps steps;
  char* const out;
  const Work& work;
  char *const lines, *const planes;

 private:
  DPREDUCE_INLINE Variant variant() const { return variant_of<Variant>(work.pass); }
  DPREDUCE_INLINE bool by_rows() const { return variant() == Variant::kByRows; }

  // By rows, a strip's columns are rows of the samples.
  DPREDUCE_INLINE scan::Strip strip(i64 number) const {
    if (!by_rows()) return scan::Strip::numbered(number, work);
    return {number * kLanes, 0, lesser(kLanes, work.outer - number * kLanes)};
  }

  DPREDUCE_INLINE void write(const char* states, const scan::Strip& strip, i64 i) const {
    steps.write(states, out, strip.columns, work.place(strip.row, i, strip.column),
                by_rows() ? work.outer_step : work.inner_step);
  }

  // Leaves in each piece's slot all that lies before it. It borrows the planes for two vectors.
  DPREDUCE_INLINE void link(const Frame& frame, char* slots, i64 number,
                            const scan::Strip& strip) const {
    const i64 bytes = kLanes * steps.state_bytes();
    DPREDUCE_ROLLED
    for (i64 column = 0, at = 0; column < strip.columns; column += kLanes, at += bytes) {
      const i64 carried = number * work.slot_bytes + at;
      char *const before = lines, *const total = planes;
      work.resumes ? copy(before, frame.given + carried) : steps.clear(before, kLanes);
      DPREDUCE_ROLLED
      for (i64 piece = 0; piece < work.pieces; ++piece) {
        char* const slot = slots + piece * work.slot_bytes + at;
        copy(total, slot);
        copy(slot, before);
        steps.merge(before, total, kLanes);
      }
      if (work.carries) copy(frame.extra + carried, before);
      if (!work.reduces) continue;
      write(before, {strip.row, strip.column + column, lesser(kLanes, strip.columns - column)}, 0);
    }
  }

  DPREDUCE_INLINE void copy(char* to, const char* from) const {
    steps.move(to, from, 0, 0, kLanes);
  }

  DPREDUCE_INLINE void read(char* states, const scan::Strip& strip, i64 begin, i64 end) const {
    if (variant() == Variant::kAlong) return along(states, strip.row, begin, end);
    if (!by_rows()) return across(states, strip, begin, end);
    stretches(states, work.position(strip.row, begin, 0), work.place(strip.row, begin, 0),
              {work.length, work.outer_step}, end - begin, strip.columns);
  }

  // From one lane's stretch to the next.
  struct Apart {
    i64 samples, places;
  };

  DPREDUCE_INLINE void stretches(char* states, i64 position, i64 place, Apart apart, i64 length,
                                 i64 lanes) const {
    const i64 ahead = apart.samples <= kRows ? kLanes * apart.samples : 2 * kRows;
    DPREDUCE_ROLLED
    for (i64 first = 0; first < length; first += kRows) {
      const i64 rows = lesser(kRows, length - first);
      load_stretches(position + first, apart.samples, rows, lanes, ahead);
      if (!writes) {
        steps.absorb(states, planes, rows, lanes, kVectorBytes);
        continue;
      }
      advance_stretches(states, rows, lanes);
      steps.store(planes, out, lanes, rows, rows * kSize, place + first * work.step, apart.places,
                  work.step);
    }
  }

  DPREDUCE_INLINE void across(char* states, const scan::Strip& strip, i64 begin, i64 end) const {
    const i64 most = lesser(strip.columns, kPlaneSamples), pitch = steps.padded(most);
    const i64 block = kPlaneSamples / pitch;
    DPREDUCE_ROLLED
    for (i64 first = begin; first < end; first += block) {
      const i64 rows = lesser(block, end - first);
      DPREDUCE_ROLLED
      for (i64 done = 0; done < strip.columns; done += most) {
        const i64 column = strip.column + done, columns = lesser(most, strip.columns - done);
        char* const own = states + done * steps.state_bytes();
        simd::load_block<Word>(steps.inputs, work.position(strip.row, first, column), work.inner,
                               rows, columns, columns, planes);
        if (!writes) {
          steps.absorb(own, planes, rows, columns, columns * kSize);
          continue;
        }
        steps.advance(own, planes, lines, rows, columns, columns * kSize, pitch * kSize);
        steps.store(lines, out, rows, columns, pitch * kSize, work.place(strip.row, first, column),
                    work.step, work.inner_step);
      }
    }
  }

  // The lanes' stretches follow each other. Their totals are found first, and then linked within
  // the vector. A row's state is that of every lane, or after a write that of the last one.
  DPREDUCE_INLINE void along(char* states, i64 row, i64 begin, i64 end) const {
    alignas(64) char totals[kMostVectorBytes];
    const bool in_any_order = !writes && steps.is_commutative();
    if (work.linked && !steps.is_commutative()) begin += long_stretches(states, row, begin, end);
    DPREDUCE_ROLLED
    for (i64 first = begin, count; first < end; first += count) {
      const i64 lanes = lesser(end - first, kLanes);
      const i64 rows = greater<i64>(lesser((end - first) / kLanes, kRows), 1);
      count = rows * lanes;
      if (in_any_order) {
        simd::load_line<Word>(steps.inputs, work.position(row, first, 0), count, planes);
        steps.absorb(states, planes, rows, lanes, kVectorBytes);
        continue;
      }
      load_stretches(work.position(row, first, 0), rows, rows, lanes, count);
      steps.clear(totals, kLanes);
      steps.absorb(totals, planes, rows, lanes, kVectorBytes);
      if (writes) {
        steps.spread(states, totals);
        advance_stretches(states, rows, lanes);
        steps.store(planes, out, 1, count, 0, work.place(row, first, 0), 0, work.step);
      } else {
        steps.collapse(totals);
        steps.merge(states, totals, kLanes);
      }
    }
    if (in_any_order) steps.collapse(states);
  }

  // Takes most of a piece, and returns how much. The lanes' totals wait in the slot's second vector
  // for the stage that writes, which so need not find them again.
  DPREDUCE_INLINE i64 long_stretches(char* states, i64 row, i64 begin, i64 end) const {
    const i64 tiles = (end - begin) / kPlaneSamples;
    if (!tiles) return 0;
    // Odd, so that the stretches fall in different sets of the caches.
    const i64 length = ((tiles - 1) | 1) * kRows;
    char* const totals = states + kLanes * steps.state_bytes();
    if (writes) steps.spread(states, totals);
    stretches(states, work.position(row, begin, 0), work.place(row, begin, 0),
              {length, length * work.step}, length, kLanes);
    if (!writes) {
      copy(totals, states);
      steps.collapse(states);
    }
    return length * kLanes;
  }

  // Leaves them in the planes, one in each lane. Positions count samples.
  DPREDUCE_INLINE void load_stretches(i64 position, i64 apart, i64 rows, i64 lanes,
                                      i64 ahead) const {
    const bool one_line = apart == rows;
    simd::detail::load_rows(steps.inputs, position * kSize, apart * kSize, one_line ? 1 : lanes,
                            one_line ? rows * lanes : rows, lines, rows * kSize, ahead * kSize);
    transpose<Word>(planes, kLanes, lines, rows, steps.sample_parts(), rows, lanes);
  }

  // Leaves the stretches' results end to end in the planes.
  DPREDUCE_INLINE void advance_stretches(char* states, i64 rows, i64 lanes) const {
    steps.advance(states, planes, lines, rows, lanes, kVectorBytes, kVectorBytes);
    transpose<Word>(planes, rows, lines, kLanes, steps.result_parts(), lanes, rows);
  }
};

}  // namespace dpreduce::generated
