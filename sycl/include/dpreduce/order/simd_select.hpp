// Quantiles on a CPU.
#pragma once

#include <dpreduce/order/bisect.hpp>
#include <dpreduce/order/radix.hpp>
#include <dpreduce/simd/frame.hpp>

namespace dpreduce::order {

// Keys in the cache: one slice along the vectors, or one in each lane.
template <class Key, bool Across>
class CachedKeys {
 public:
  using V = simd::Native<Key>;
  static constexpr int kUnrolled = 4;
  // Slices that lie across are loaded by whole cache lines, as a loader is slow with less.
  static constexpr int kPitch = Across ? 64 / sizeof(V) : 1;

  // The count is a multiple of kUnrolled.
  DPREDUCE_INLINE CachedKeys(const V* vectors, i64 count) : count_(count), vectors_(vectors) {}

  template <class Mask>
  static DPREDUCE_INLINE bool any(Mask mask) {
    return Across ? simd::any_lane(mask) : mask[0] != 0;
  }

  DPREDUCE_INLINE V count(V pivot) const {
    V above[2] = {};
    DPREDUCE_ROLLED
    for (const V *at = vectors_, *end = at + count_ * kPitch; at < end; at += kUnrolled * kPitch) {
      above[0] += convert<V>(at[0] > pivot) + convert<V>(at[kPitch] > pivot);
      above[1] += convert<V>(at[2 * kPitch] > pivot) + convert<V>(at[3 * kPitch] > pivot);
    }
    return of_slice(above[0] + above[1] + Key(count_), Plus{});  // true is -1
  }

  DPREDUCE_INLINE Split<V> split(V pivot) const {
    auto found = Split<V>::of_none();
    DPREDUCE_ROLLED
    for (i64 v = 0; v < count_; ++v) found.take(vectors_[v * kPitch], pivot);
    return {of_slice(found.count, Plus{}),
            of_slice(found.below, [](V a, V b) DPREDUCE_LAMBDA { return greater(a, b); }),
            of_slice(found.above, [](V a, V b) DPREDUCE_LAMBDA { return lesser(a, b); })};
  }

  DPREDUCE_INLINE V least() const {
    V found = vectors_[0];
    DPREDUCE_ROLLED
    for (i64 v = 1; v < count_; ++v) found = lesser(found, vectors_[v * kPitch]);
    return of_slice(found, [](V a, V b) DPREDUCE_LAMBDA { return lesser(a, b); });
  }

 private:
  template <class Combine>
  static DPREDUCE_INLINE V of_slice(V v, Combine combine) {
    return Across ? v : simd::across_lanes(v, combine);
  }

  const i64 count_;
  const V* const vectors_;
};

template <class Key, class Real>
class SimdSelect {
  using V = simd::Native<Key>;
  static constexpr i64 kWidth = kLanes<V>;

 public:
  using Work = SelectWork;

  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, i64 job) {
    char* const scratch = simd::line_aligned(frame.scratch);
    const auto selection = variant_of<Selection>(work.pass);
    if (selection == Selection::kHeld) return hold<false>(frame, work, scratch, job);
    if (selection == Selection::kHeldAcross) return hold<true>(frame, work, scratch, job);
    const auto [part, in_panel] = divide(job, work.panel);
    const RadixSlice<Key> slice(scratch, work, in_panel);
    if (work.stage() == SelectStage::kCount) return count(frame, work, slice, part);
    slice.template narrow<Real, Alone>(frame, part);
  }

 private:
  struct Alone {
    struct Sums {
      i64 before, total;
    };
    static constexpr int kSize = 1;
    static DPREDUCE_INLINE int lane() { return 0; }
    static DPREDUCE_INLINE Sums sum(i64 own) { return {0, own}; }
  };

  template <bool Across>
  static DPREDUCE_INLINE void hold(const Frame& frame, const Work& work, char* scratch, i64 job) {
    using Held = CachedKeys<Key, Across>;
    V* const vectors = array_at<V>(scratch, job * work.slot_bytes);
    const i64 filled = Across ? work.length : (work.length + kWidth - 1) / kWidth;
    const i64 padded = (filled + Held::kUnrolled - 1) & -Held::kUnrolled;
    const i64 end = lesser((job + 1) * work.per_job, work.slices);
    constexpr i64 kStep = Across ? Held::kPitch * kWidth : 1;
    DPREDUCE_ROLLED
    for (i64 first = job * work.per_job; first < end; first += kStep) {
      const i64 slices = lesser(kStep, end - first);
      const i64 whole = Across && slices < kStep ? 0 : filled - 1;
      DPREDUCE_ROLLED
      for (i64 v = whole * Held::kPitch; v < padded * Held::kPitch; ++v) {
        vectors[v] = splat<V>(kLastKey<Key>);
      }
      if constexpr (Across) {
        simd::detail::load_rows(frame.inputs, first * sizeof(Key), work.step * sizeof(Key),
                                work.length, slices, reinterpret_cast<char*>(vectors), 64, 128);
      } else {
        simd::load_line<Key>(frame.inputs, first * work.length, work.length, vectors);
      }
      DPREDUCE_ROLLED
      for (i64 done = 0; done < slices; done += kWidth) {
        const Held held(vectors + done / kWidth, padded);
        select(frame, work, held, first + done, lesser(kWidth, slices - done));
      }
    }
  }

  template <bool Across>
  static DPREDUCE_INLINE void select(const Frame& frame, const Work& work,
                                     const CachedKeys<Key, Across>& held, i64 first, i64 slices) {
    const Split<V> numbers = held.split(splat<V>(kLastKey<Key> - 1));
    const V least = held.least();
    // An integer may have the last key too.
    const V most = work.keys == Keys::kFloats         ? greater(least, numbers.below)
                   : numbers.count < Key(work.length) ? splat<V>(kLastKey<Key>)
                                                      : numbers.below;
    DPREDUCE_ROLLED
    for (i64 wanted = 0; wanted < work.wanted; ++wanted) {
      const auto quantile = [&](int lane) DPREDUCE_LAMBDA {
        return Quantile<Key, Real>(frame, work, first + lane, wanted, numbers.count[lane]);
      };
      V ranks = Across ? V{} : splat<V>(quantile(0).lower());
      DPREDUCE_ROLLED
      for (int lane = 0; Across && lane < slices; ++lane) ranks[lane] = quantile(lane).lower();
      const auto [low, high] = bisect(held, least, most, ranks);
      DPREDUCE_ROLLED
      for (int lane = 0; lane < slices; ++lane) {
        quantile(lane).write(frame, work, low[lane], high[lane]);
      }
    }
  }

  static DPREDUCE_INLINE void count(const Frame& frame, const Work& work,
                                    const RadixSlice<Key>& slice, i64 piece) {
    constexpr i64 kBlock = kPlaneBytes / sizeof(Key);
    alignas(64) Key keys[kBlock];
    const i64 digits = slice.digits();
    for (i64 target = 0; target < slice.counted(); ++target) {
      u64* const counts = slice.counts(target, piece);
      const i64 used = slice.leads(target) ? digits + kSpareCounts : 0;
      DPREDUCE_ROLLED
      for (i64 digit = 0; digit < used; ++digit) counts[digit] = 0;
    }
    const i64 end = lesser((piece + 1) * work.piece, work.length);
    DPREDUCE_ROLLED
    for (i64 first = piece * work.piece; first < end; first += kBlock) {
      const i64 size = lesser(kBlock, end - first);
      simd::load_line<Key>(frame.inputs, slice.number * work.length + first, size, keys);
      for (i64 target = 0; target < slice.counted(); ++target) {
        if (!slice.leads(target)) continue;
        count_digits(slice.counts(target, piece), keys, size, slice.prefix(target), slice.settled(),
                     work.shift, digits - 1);
      }
    }
  }

  using Word = typename RadixSlice<Key>::Word;

  // Increments of one counter wait for each other. So a run of keys that all go to one takes a
  // single step, and those with another prefix go to a spare counter for each lane.
  static DPREDUCE_NOINLINE void count_digits(u64* counts, const Key* keys, i64 size, Word prefix,
                                             Word settled, u32 shift, Word mask) {
    using Words = Vec<Word, kWidth>;
    constexpr i64 kRun = 32, kVectors = kRun / kWidth;
    const Word begins = prefix ^ (RadixSlice<Key>::kSign & settled), other = mask + 2;
    const Word flip = RadixSlice<Key>::kSign >> shift & mask;
    const Words spare = other + simd::lane_numbers<Words>();
    i64 i = 0;
    V lasts{};
    DPREDUCE_ROLLED
    for (; i + kRun <= size; i += kRun) {
      Words digits[kVectors], differ{};
      DPREDUCE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const V own = load<V>(reinterpret_cast<const char*>(keys + i + v * kWidth));
        const Words bits = convert<Words>(own);
        lasts -= convert<V>(own == kLastKey<Key>);
        digits[v] =
            (bits & settled) == begins ? (bits >> shift & mask) ^ flip : splat<Words>(other);
        differ |= digits[v] ^ digits[0][0];
      }
      if (!simd::any_lane(differ)) {
        counts[digits[0][0]] += kRun;
        continue;
      }
      alignas(64) Word places[kRun];
      DPREDUCE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        store(reinterpret_cast<char*>(places + v * kWidth), digits[v] == other ? spare : digits[v]);
      }
      _Pragma("GCC unroll 8") for (int j = 0; j < kRun; ++j)++ counts[places[j]];
    }
    counts[mask + 1] += simd::across_lanes(lasts, Plus{})[0];
    DPREDUCE_ROLLED
    for (; i < size; ++i) {
      const Word bits = keys[i];
      counts[mask + 1] += keys[i] == kLastKey<Key>;
      counts[(bits >> shift & mask) ^ flip] += (bits & settled) == begins;
    }
  }
};

}  // namespace dpreduce::order
