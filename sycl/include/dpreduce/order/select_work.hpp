// What a selection of quantiles is told, and how two neighbouring keys become a result.
//
// The frame's `given` holds the ranks. The results lie in one row for each quantile.
#pragma once

#include <dpreduce/floats.hpp>
#include <dpreduce/frame.hpp>
#include <dpreduce/order/keys.hpp>

namespace dpreduce::order {

// A short slice is held near the processor, alone or beside others. A long one is read again for
// each digit of its keys.
enum class Selection : u32 { kHeld, kHeldAcross, kRadix };
enum class SelectStage : u32 { kHold, kClear, kCount, kNarrow };
// Which row of ranks a slice takes. With kFirst, a NaN makes its results NaN.
enum class RankRow : u32 { kFirst, kByCount, kBySlice };

// A quantile lies this fraction of the way from one of the sorted elements to the next.
struct Rank {
  i64 lower;
  u64 fraction_bits;
};

struct SelectWork {
  Pass pass;
  i64 slices, length, wanted;
  i64 slice_step, step;  // in positions
  i64 per_job, slot_bytes;
  // The radix passes take the slices in panels, and each slice in pieces.
  i64 first_slice, panel, piece, pieces, copies, targets_at;
  u32 shift, bits, round;
  u32 team_log2, spacing_log2;
  Keys keys;
  RankRow rank_row;
  u32 interpolates;  // otherwise each result is an element, in its own type
  Format format;

  DPREDUCE_INLINE SelectStage stage() const { return SelectStage(pass.stage); }
};

// One quantile of one slice.
template <class Key, class Real>
class Quantile {
 public:
  // `numbers` is how many of the slice's keys are not the last.
  DPREDUCE_INLINE Quantile(const Frame& frame, const SelectWork& work, i64 slice, i64 number,
                           i64 numbers) {
    if (work.keys != Keys::kFloats) numbers = work.length;
    const bool first = work.rank_row == RankRow::kFirst;
    const i64 row = first ? 0 : work.rank_row == RankRow::kByCount ? numbers : slice;
    const Rank rank = array_at<Rank>(frame.given)[row * work.wanted + number];
    lower_ = !numbers || (first && numbers < work.length) ? -1 : rank.lower;
    fraction_ = from_bits<Real>(rank.fraction_bits);
    place_ = (number * work.slices + slice) * work.format.bytes;
  }

  DPREDUCE_INLINE bool is_nan() const { return lower_ < 0; }
  DPREDUCE_INLINE i64 lower() const { return greater<i64>(lower_, 0); }
  DPREDUCE_INLINE i64 upper() const { return lower() + (!is_nan() && fraction_ != 0); }

  DPREDUCE_INLINE void write(const Frame& frame, const SelectWork& work, Key low, Key high) const {
    char* const address = frame.out + place_;
    if (!work.interpolates) {
      return write_element(address, work.format, is_nan() ? kLastKey<Key> : low, work.keys);
    }
    store_result(address, work.format,
                 is_nan() ? not_a_number<Real>() : between(low, high, work.keys));
  }

 private:
  static DPREDUCE_INLINE Real as_real(Key key, Keys keys) {
    const Key bits = element_bits(key, keys);
    if constexpr (sizeof(Key) <= sizeof(Real)) {
      using Float = std::conditional_t<sizeof(Key) == 4, float, Real>;
      if (keys == Keys::kFloats) return bit_cast<Float>(bits);
    }
    return keys == Keys::kUnsigned ? Real(std::make_unsigned_t<Key>(bits)) : Real(bits);
  }

  // It starts from the nearer end, as NumPy does, so that each end is met exactly.
  DPREDUCE_INLINE Real between(Key low, Key high, Keys keys) const {
    const Real a = as_real(low, keys), b = as_real(high, keys), t = fraction_;
    if (t == 0 || a == b) return a;
    const Real gap = b - a, result = t == Real(0.5)  ? (a + b) * t
                                     : t < Real(0.5) ? a + gap * t
                                                     : b - gap * (1 - t);
    if (result - result == 0) return result;
    return t == 1 ? b : a * (1 - t) + b * t;  // this cannot overflow
  }

  i64 lower_, place_;
  Real fraction_;
};

}  // namespace dpreduce::order
