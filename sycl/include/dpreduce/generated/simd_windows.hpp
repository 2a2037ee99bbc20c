// A generated operator's moving windows on a CPU. They are cut as scan/simd_windows.hpp says, and
// the operator counts the elements itself.
#pragma once

#include <dpreduce/generated/steps.hpp>
#include <dpreduce/scan/work.hpp>

namespace dpreduce::generated {

// Each vector of columns has a slot for each place in a block, and a last one that stays empty. A
// slot holds the last block's suffix from there on, until that is used, and then this block's
// sample.
class Slider {
 public:
  DPREDUCE_INLINE Slider(Steps steps, char* memory, i64 window, i64 columns)
      : window_(window), columns_(steps.padded(columns)), steps_(steps), prefixes_(memory) {
    steps_.clear(prefixes_, (window + 2) * columns_);
  }

  // Takes rows from the planes, and leaves the results of their windows.
  DPREDUCE_INLINE void take(const char* planes, i64 pitch, char* results, i64 result_pitch,
                            i64 rows) {
    const i64 bytes = steps_.state_bytes(), slot_pitch = (window_ + 1) * bytes;
    char* const slots = prefixes_ + columns_ * bytes;
    DPREDUCE_ROLLED
    for (i64 row = 0, count; row < rows; row += count) {
      count = lesser(rows - row, window_ - place_);
      steps_.slide(prefixes_, slots + place_ * steps_.lanes() * bytes, planes + row * pitch,
                   results + row * result_pitch, count, columns_, pitch, result_pitch, slot_pitch);
      if ((place_ += count) < window_) continue;
      place_ = 0;
      steps_.clear(prefixes_, columns_);
      DPREDUCE_ROLLED
      for (i64 column = 0; column < columns_; column += steps_.lanes()) {
        steps_.turn(slots + column * slot_pitch, window_);
      }
    }
  }

 private:
  i64 place_ = 0;
  const i64 window_, columns_;
  const Steps steps_;
  char* const prefixes_;
};

template <class Word>
class SimdWindows {
  static constexpr i64 kSize = sizeof(Word), kLanes = kVectorBytes / kSize;
  static constexpr i64 kPlaneSamples = kPlaneBytes / kSize, kRows = kPlaneSamples / kLanes;

 public:
  using Work = scan::Work;

  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, i64 job) {
    alignas(64) Planes lines, planes;
    char* const memory = simd::line_aligned(frame.scratch) + job * work.slot_bytes;
    const bool lies_along = variant_of<scan::Variant>(work.pass) == scan::Variant::kAlong;
    const i64 end = lesser((job + 1) * work.per_job, work.outer * work.tiles * work.pieces);
    DPREDUCE_ROLLED
    for (i64 unit = job * work.per_job; unit < end; unit += lies_along ? kLanes : 1) {
      lies_along ? along(frame, work, memory, unit, lesser(kLanes, end - unit), lines, planes)
                 : across(frame, work, memory, unit, lines, planes);
    }
  }

 private:
  static DPREDUCE_INLINE void across(const Frame& frame, const Work& work, char* memory, i64 unit,
                                     char* results, char* planes) {
    const Steps steps{frame.inputs};
    const auto [number, piece] = divide(unit, work.pieces);
    const auto strip = scan::Strip::numbered(number, work);
    const i64 columns = strip.columns, pitch = steps.padded(columns) * kSize;
    const i64 block = kPlaneBytes / pitch, first_written = piece * work.piece + work.after;
    const i64 end = lesser((piece + 1) * work.piece, work.length) + work.after;
    Slider slider(steps, memory, work.window, columns);
    DPREDUCE_ROLLED
    for (i64 first = greater<i64>(first_written - work.window + 1, 0); first < end;
         first += block) {
      const i64 rows = lesser(block, end - first);
      const i64 real = greater<i64>(lesser(rows, work.length - first), 0);
      if (real) {
        simd::load_block<Word>(frame.inputs, work.position(strip.row, first, strip.column),
                               work.inner, real, columns, columns, planes);
      }
      if (real < rows) steps.blank(planes, real * columns, rows * columns);
      slider.take(planes, columns * kSize, results, pitch, rows);
      const i64 skipped = greater<i64>(first_written - first, 0);
      if (skipped >= rows) continue;
      steps.store(results + skipped * pitch, frame.out, rows - skipped, columns, pitch,
                  work.place(strip.row, first + skipped - work.after, strip.column), work.step,
                  work.inner_step);
    }
  }

  static DPREDUCE_INLINE void along(const Frame& frame, const Work& work, char* memory, i64 unit,
                                    i64 stretches, char* lines, char* planes) {
    const Steps steps{frame.inputs};
    i64 rows_of[kLanes], starts[kLanes];
    DPREDUCE_ROLLED
    for (i64 s = 0; s < stretches; ++s) {
      const auto [row, piece] = divide(unit + s, work.pieces);
      rows_of[s] = row, starts[s] = piece * work.piece;
    }
    Slider slider(steps, memory, work.window, kLanes);
    // It counts the results from each stretch's start.
    DPREDUCE_ROLLED
    for (i64 first = work.pieces > 1 ? 1 - work.window : -work.after; first < work.piece;
         first += kRows) {
      const i64 rows = lesser(kRows, work.piece - first), skipped = greater<i64>(-first, 0);
      DPREDUCE_ROLLED
      for (i64 s = 0; s < stretches; ++s) {
        const i64 i = starts[s] + first + work.after;
        const i64 from = greater<i64>(-i, 0), to = lesser(rows, work.length - i);
        if (from || to < rows) steps.blank(lines, s * kRows, s * kRows + rows);
        if (from >= to) continue;
        simd::detail::load_rows(frame.inputs, work.position(rows_of[s], i + from, 0) * kSize, 0, 1,
                                to - from, lines + (s * kRows + from) * kSize, 0,
                                2 * kRows * kSize);
      }
      transpose<Word>(planes, kLanes, lines, kRows, steps.sample_parts(), rows, stretches);
      slider.take(planes, kVectorBytes, lines, kVectorBytes, rows);
      if (skipped >= rows) continue;
      transpose<Word>(planes, kRows, lines, kLanes, steps.result_parts(), stretches, rows);
      DPREDUCE_ROLLED
      for (i64 s = 0; s < stretches; ++s) {
        const i64 i = starts[s] + first, count = lesser(rows, work.length - i) - skipped;
        if (count <= 0) continue;
        steps.store(planes + (s * kRows + skipped) * kSize, frame.out, 1, count, 0,
                    work.place(rows_of[s], i + skipped, 0), 0, work.step);
      }
    }
  }
};

}  // namespace dpreduce::generated
