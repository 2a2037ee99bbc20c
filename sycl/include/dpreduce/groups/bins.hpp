// Gives each sample the number of its bin as a label, or -1 if it has none. The frame's `given`
// holds the edges, which do not fall. A bin has its left edge, and the last also its right one.
#pragma once

#include <dpreduce/floats.hpp>
#include <dpreduce/frame.hpp>

namespace dpreduce::groups {

struct BinWork {
  Pass pass;
  i64 length, bins, piece;
};

template <class T>
class Bins {
  using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

 public:
  DPREDUCE_INLINE Bins(const Frame& frame, const BinWork& work)
      : first_(array_at<T>(frame.given)[0]),
        last_(array_at<T>(frame.given)[work.bins]),
        bins_(work.bins),
        scale_(Real(bins_) / distance(last_)),
        edges_(array_at<T>(frame.given)) {}

  // The guess is nearly always right if the bins are equal. Only the edges themselves decide.
  DPREDUCE_INLINE i32 label(T x) const {
    if (!(x >= first_ && x <= last_)) return -1;
    const Real guess = distance(x) * scale_;
    i32 bin = guess < Real(bins_ - 1) ? i32(guess) : bins_ - 1;
    if (__builtin_expect((edges_[bin] <= x) & (x < edges_[bin + 1]), 1)) return bin;
    bin = 0;
    DPREDUCE_ROLLED
    for (i32 left = bins_; left > 1; left -= left / 2) {
      bin += edges_[bin + left / 2] <= x ? left / 2 : 0;
    }
    return bin;
  }

 private:
  DPREDUCE_INLINE Real distance(T x) const {
    if constexpr (std::is_integral_v<T>) {
      return target::count_as<Real>(lesser<u64>(u64(x) - u64(first_), u64{1} << 50));
    } else {
      return x - first_;
    }
  }

  const T first_, last_;
  const i32 bins_;
  const Real scale_;
  const T* const edges_;
};

}  // namespace dpreduce::groups
