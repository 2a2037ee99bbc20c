// The labels of a histogram on a CPU.
#pragma once

#include <dpreduce/groups/bins.hpp>
#include <dpreduce/simd/frame.hpp>

namespace dpreduce::groups {

template <class T>
struct SimdBins {
  using Work = BinWork;

  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, i64 job) {
    constexpr i64 kBlock = kPlaneBytes / sizeof(T);
    alignas(64) T samples[kBlock];
    const Bins<T> bins(frame, work);
    const i64 end = lesser((job + 1) * work.piece, work.length);
    DPREDUCE_ROLLED
    for (i64 first = job * work.piece; first < end; first += kBlock) {
      const i64 count = lesser(kBlock, end - first);
      simd::load_line<T>(frame.inputs, first, count, samples);
      DPREDUCE_ROLLED
      for (i64 i = 0; i < count; ++i) array_at<i32>(frame.out)[first + i] = bins.label(samples[i]);
    }
  }
};

}  // namespace dpreduce::groups
