// Moving windows on a CPU, for operators with a Fold.
//
// Each lane runs down a piece of its own, and starts a window early. It is a column, or along a row
// a stretch of that, which is transposed in the cache.
#pragma once

#include <dpreduce/scan/simd_scan.hpp>
#include <dpreduce/scan/window.hpp>

namespace dpreduce::scan {

// It has a slot for each place in a block. A slot holds the suffix of the last block from there on,
// until that is used, and then this block's element.
template <class Op, class V>
class Slider {
  using Own = Window<Op, V>;
  static constexpr i64 kWideRowBytes = 1024, kCacheBytes = 1 << 20;
  union Slot {
    typename Own::Element element;
    typename Own::Kept suffix;
  };

 public:
  using Tally = typename Own::Tally;

  // A last slot stays empty, for the window that is a whole block.
  DPREDUCE_INLINE Slider(Tally* tallies, char* slots, const Work& work, i64 vectors)
      : vectors_(vectors), work_(work), tallies_(tallies), slots_(array_at<Slot>(slots)) {
    clear_tallies();
    DPREDUCE_ROLLED
    for (i64 k = 0; k < (work.window + 1) * vectors; ++k) {
      slots_[k].suffix = Own::Kept::of(Tally::of_none());
    }
  }

  // Takes the next row from the planes, and calls put(vector, the result of its window).
  template <class Put>
  DPREDUCE_INLINE void step(const char* row, Put put) {
    Slot* const slots = slots_ + place_ * vectors_;
    DPREDUCE_ROLLED
    for (i64 v = 0; v < vectors_; ++v) {
      using Planes = simd::StripStates<Op, V>;
      const char* const at = row + v * sizeof(V);
      const typename Own::Element element{Planes::sample(at),
                                          load<V>(at + Planes::kPlanes * kPlanePitch)};
      prefetch_slot(slots + v, 2);
      Tally prefix = tally(v);
      prefix.take(element);
      keep(v, prefix);
      put(v, Own::result(prefix, slots[vectors_ + v].suffix, work_, work_.problem));
      slots[v].element = element;
    }
    if (++place_ == work_.window) end_block();
  }

 private:
  DPREDUCE_INLINE void end_block() {
    clear_tallies();
    DPREDUCE_ROLLED
    for (i64 place = place_ - 1; place > 0; --place) {
      DPREDUCE_ROLLED
      for (i64 v = 0; v < vectors_; ++v) {
        Slot& slot = slots_[place * vectors_ + v];
        prefetch_slot(&slot, -1);
        Tally suffix = tally(v);
        suffix.take(slot.element);
        keep(v, suffix);
        slot.suffix = Own::Kept::of(suffix);
      }
    }
    clear_tallies();
    place_ = 0;
  }

  // Slots that fit the cache, or lie in short rows, are quicker without.
  DPREDUCE_INLINE void prefetch_slot(const Slot* slot, i64 places_later) const {
    if (vectors_ * sizeof(Slot) < kWideRowBytes || work_.slot_bytes < kCacheBytes) return;
    target::prefetch(reinterpret_cast<const char*>(slot + places_later * vectors_));
  }

  DPREDUCE_INLINE Tally tally(i64 v) const {
    Tally copy;
    simd::copy_state(copy.state, tallies_[v].state);
    copy.count = tallies_[v].count;
    return copy;
  }

  DPREDUCE_INLINE void keep(i64 v, const Tally& tally) {
    simd::copy_state(tallies_[v].state, tally.state);
    tallies_[v].count = tally.count;
  }

  DPREDUCE_INLINE void clear_tallies() {
    DPREDUCE_ROLLED
    for (i64 v = 0; v < vectors_; ++v) keep(v, Tally::of_none());
  }

  i64 place_ = 0;
  const i64 vectors_;
  const Work& work_;
  Tally* const tallies_;
  Slot* const slots_;
};

template <class Op>
class SimdWindows {
  using T = typename Op::Value;
  using V = simd::Native<T>;
  using Tally = typename Slider<Op, V>::Tally;
  static constexpr i64 kPlanes = kParts<SampleOf<Op>> + 1, kPlaneSamples = kPlaneBytes / sizeof(T);
  static constexpr i64 kStretches = 64 / sizeof(T), kRows = kPlaneSamples / kStretches;

 public:
  using Work = scan::Work;

  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, i64 job) {
    char* const memory = simd::line_aligned(frame.scratch) + job * work.slot_bytes;
    const i64 end = lesser((job + 1) * work.per_job, work.outer * work.tiles * work.pieces);
    if (variant_of<Variant>(work.pass) == Variant::kAlong) {
      DPREDUCE_ROLLED
      for (i64 unit = job * work.per_job; unit < end; unit += kStretches) {
        along(frame.inputs, frame.out, &work, memory, unit, lesser(kStretches, end - unit));
      }
      return;
    }
    DPREDUCE_ROLLED
    for (i64 unit = job * work.per_job; unit < end; ++unit) {
      across(frame.inputs, frame.out, &work, memory, unit);
    }
  }

 private:
  // For what lies beyond the axis.
  static DPREDUCE_NOINLINE void make_absent(char* planes, i64 first, i64 end, u64 neutral_bits) {
    DPREDUCE_ROLLED
    for (int plane = 0; plane < kPlanes; ++plane, planes += kPlanePitch) {
      const T value = plane ? 0 : from_bits<T>(neutral_bits);
      i64 k = first;
      DPREDUCE_ROLLED
      for (; k + kLanes<V> <= end; k += kLanes<V>) store(planes + k * sizeof(T), splat<V>(value));
      DPREDUCE_ROLLED
      for (; k < end; ++k) store(planes + k * sizeof(T), value);
    }
  }

  static DPREDUCE_NOINLINE void across(const char* inputs, char* out, const Work* given,
                                       char* memory, i64 unit) {
    const Work work = *given;
    const auto [number, piece] = divide(unit, work.pieces);
    const Strip strip = Strip::numbered(number, work);
    const i64 columns = strip.columns, block = kPlaneSamples / columns;
    const i64 first_written = piece * work.piece + work.after;
    const i64 end = lesser((piece + 1) * work.piece, work.length) + work.after;
    const i64 vectors = simd::StripStates<Op, V>::vectors_for(columns);
    Slider<Op, V> slider(array_at<Tally>(memory), memory + vectors * sizeof(Tally), work, vectors);
    alignas(64) char planes[kPlanes * kPlanePitch];
    const i64 begin = greater<i64>(first_written - work.window + 1, 0);
    DPREDUCE_ROLLED
    for (i64 first = begin; first < end; first += block) {
      const i64 rows = lesser(block, end - first);
      const i64 real = greater<i64>(lesser(rows, work.length - first), 0);
      if (real) {
        simd::load_block<T>(inputs, work.position(strip.row, first, strip.column), work.inner, real,
                            columns, columns, planes);
      }
      if (real < rows) make_absent(planes, real * columns, rows * columns, work.neutral_bits);
      DPREDUCE_ROLLED
      for (i64 i = first; i < first + rows; ++i) {
        const i64 place = work.place(strip.row, i - work.after, strip.column);
        const auto put = [&](i64 v, const auto& result) DPREDUCE_LAMBDA {
          if (i < first_written) return;
          simd::store_lanes(out + place + v * kLanes<V> * work.inner_step, work.inner_step,
                            work.problem.output.format, result, columns - v * kLanes<V>);
        };
        slider.step(planes + (i - first) * columns * sizeof(T), put);
      }
    }
  }

  static DPREDUCE_NOINLINE void along(const char* inputs, char* out, const Work* given,
                                      char* memory, i64 unit, i64 stretches) {
    constexpr i64 kSize = sizeof(T), kStretchBytes = kRows * kSize;
    const Work work = *given;
    const auto transpose = [](char* to, const char* from, i64 rows, i64 columns) DPREDUCE_LAMBDA {
      const simd::Block block{from, kSize, rows * kSize, int(rows), int(columns)};
      simd::detail::gather_words<Unsigned<kSize>>(to, columns * kSize, block);
    };
    i64 rows_of[kStretches], starts[kStretches];
    DPREDUCE_ROLLED
    for (i64 s = 0; s < stretches; ++s) {
      const auto [row, piece] = divide(unit + s, work.pieces);
      rows_of[s] = row, starts[s] = piece * work.piece;
    }
    // Each step waits for the one before, so the tallies have to stay in registers.
    Tally tallies[kStretches / kLanes<V>];
    Slider<Op, V> slider(tallies, memory, work, kStretches / kLanes<V>);
    alignas(64) char loaded[kPlanes * kPlanePitch], planes[kPlanes * kPlanePitch];
    alignas(64) char results[kPlaneBytes], lines[kPlanePitch];
    make_absent(loaded, stretches * kRows, kPlaneSamples, work.neutral_bits);
    // It counts the results from each stretch's start.
    const i64 begin = work.pieces > 1 ? 1 - work.window : -work.after;
    DPREDUCE_ROLLED
    for (i64 first = begin; first < work.piece; first += kRows) {
      const i64 rows = lesser(kRows, work.piece - first);
      DPREDUCE_ROLLED
      for (i64 s = 0; s < stretches; ++s) {
        const i64 i = starts[s] + first + work.after;
        const i64 from = greater<i64>(-i, 0), to = lesser(rows, work.length - i);
        char* const own = loaded + s * kStretchBytes;
        if (from || to < rows) make_absent(own, 0, rows, work.neutral_bits);
        if (from >= to) continue;
        simd::detail::load_rows(inputs, work.position(rows_of[s], i + from, 0) * kSize, 0, 1,
                                to - from, own + from * kSize, 0, 2 * kStretchBytes);
      }
      DPREDUCE_ROLLED
      for (i64 at = 0; at < kPlanes * kPlanePitch; at += kPlanePitch) {
        transpose(planes + at, loaded + at, kRows, kStretches);
      }
      DPREDUCE_ROLLED
      for (i64 row = 0; row < rows; ++row) {
        // Each step asks for one of the lines that these results will go to.
        const i64 s = lesser(row % kStretches, stretches - 1);
        target::prefetch(out +
                         work.place(rows_of[s], starts[s] + first + row - row % kStretches, 0));
        slider.step(planes + row * 64, [&](i64 v, V result) DPREDUCE_LAMBDA {
          store(results + row * 64 + v * sizeof result, result);
        });
      }
      if (first + rows <= 0) continue;
      transpose(lines, results, kStretches, kRows);
      DPREDUCE_ROLLED
      for (i64 s = 0; s < stretches; ++s) {
        const i64 i = starts[s] + first, to = lesser(rows, work.length - i);
        const i64 from = greater<i64>(-first, 0);
        DPREDUCE_ROLLED
        for (i64 k = from; k < to; k += kLanes<V>) {
          const char* const line = lines + s * kStretchBytes;
          // A last vector that is not whole overlaps its neighbour, as single stores are slow.
          const i64 own = greater(lesser(k, to - kLanes<V>), from);
          simd::store_lanes(out + work.place(rows_of[s], i + own, 0), work.step,
                            work.problem.output.format, load<V>(line + own * kSize), to - own);
        }
      }
    }
  }
};

}  // namespace dpreduce::scan
