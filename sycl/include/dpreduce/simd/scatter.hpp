// Copies results from a dense buffer to the output array, in its type and with its stride.
#pragma once

#include <dpreduce/elements.hpp>
#include <dpreduce/simd/vectors.hpp>

namespace dpreduce::simd {

// Bytes. Stores leave a core in order, so one that missed the cache would hold up the next tile's.
constexpr i64 kResultLookahead = 4096;

template <class R>
DPREDUCE_NOINLINE void scatter(char* out, i64 stride, Format format, const char* results,
                               int count) {
  int i = 0;
  const auto whole_vectors = [&](auto packed, auto convert_all) DPREDUCE_LAMBDA {
    using Packed = decltype(packed);
    using Out = decltype(convert_all(packed));
    constexpr int kCount = kLanes<Packed>, kSize = sizeof(Lane<Out>);
    if (format.bytes != kSize || (stride != kSize && stride != -kSize)) return;
    DPREDUCE_ROLLED
    for (; i + kCount <= count; i += kCount) {
      const Out values = convert_all(load<Packed>(results + i * sizeof(R)));
      target::prefetch(out + i * stride + (stride > 0 ? kResultLookahead : -kResultLookahead));
      stride > 0 ? store(out + i * kSize, values)
                 : store(out - (i + kCount - 1) * kSize, reversed(values));
    }
  };
  whole_vectors(Native<R>{}, [](auto same) DPREDUCE_LAMBDA { return same; });
  if constexpr (std::is_same_v<R, i32>) {
    whole_vectors(Vec<R, kLanes<Native<i64>>>{},
                  [](auto narrow) DPREDUCE_LAMBDA { return target::widen<Native<i64>>(narrow); });
  } else if constexpr (std::is_same_v<R, float>) {
    whole_vectors(Native<R>{}, [&](auto x) DPREDUCE_LAMBDA {
      return format.kind == Format::kBFloat ? encode<BFloat>(x) : encode<Half>(x);
    });
  }
  for (; i < count; ++i) store_result(out + i * stride, format, load<R>(results + i * sizeof(R)));
}

}  // namespace dpreduce::simd
