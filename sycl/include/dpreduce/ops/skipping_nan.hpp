// nansum, nanmean, nanvar and nanstd of plain floats, which then need no loader.
#pragma once

#include <dpreduce/ops/average.hpp>
#include <dpreduce/ops/tuple.hpp>
#include <dpreduce/ops/variance.hpp>

namespace dpreduce {

template <class T>
struct NanHasNoWeight {
  using Value = T;
  template <class V>
  using Sample = V;

  template <class V>
  static DPREDUCE_INLINE Weighted<V> apply(V x) {
    return {x == x ? x : V{}, x == x ? splat<V>(1) : V{}};
  }
};

template <class T>
using NanMean = Mapped<NanHasNoWeight<T>, Average<T>>;
template <class T>
using NanVariance = Mapped<NanHasNoWeight<T>, MaskedVariance<T>>;

}  // namespace dpreduce
