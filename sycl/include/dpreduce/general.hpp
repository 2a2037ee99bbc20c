// Scalar loads for the general kernels: a few positions at a time, in any of their arrays' formats.
#pragma once

#include <dpreduce/problem.hpp>
#include <dpreduce/registers.hpp>

namespace dpreduce {

// Where one plane of a recipe lies in memory.
struct PlaneSource {
  const char* start;
  Operand operand;
  i64 Dim::* stride;
};

DPREDUCE_INLINE PlaneSource source_of(Plane plane, const Cursor& at, const Recipe& recipe) {
  if (plane == Plane::kMask) {
    return {at.mask, {{Format::kBool, 1, 0, 0}, 0, 0, 1, 0}, &Dim::mask_stride};
  }
  const bool first = plane < Plane::kOtherReal;
  const Operand operand = first ? recipe.first : recipe.other;
  const bool imaginary = plane == Plane::kImaginary || plane == Plane::kOtherImaginary;
  return {(first ? at.in : at.other) + (imaginary ? operand.format.bytes : 0), operand,
          first ? &Dim::stride : &Dim::other_stride};
}

namespace detail {

// The types that are worth a loop of their own, when they are read as T.
template <class T, class Body>
DPREDUCE_INLINE bool with_common_element(Format format, bool imaginary, Body body) {
  if constexpr (std::is_integral_v<T>) {
    return !imaginary && with_element<i64, u64, i32, u8>(format, body);
  } else if (imaginary) {
    return with_element<T>(format, body);
  } else if constexpr (sizeof(T) == 4) {
    return with_element<float, Half, BFloat>(format, body);
  } else {
    return with_element<double, float, i64, i32>(format, body);
  }
}

}  // namespace detail

// Reads the positions at + j * spacing along `dim`. Samples from `count` on are junk.
template <class Op, int N>
DPREDUCE_INLINE void read_samples(SampleOf<Op> (&samples)[N], const Cursor& at, const Dim& dim,
                                  i64 spacing, int count, const Recipe& recipe) {
  using T = typename Op::Value;
  const auto load_plane = [&](Plane plane, T(&values)[N]) DPREDUCE_LAMBDA {
    const PlaneSource source = source_of(plane, at, recipe);
    const Format format = source.operand.format;
    const i64 step = dim.*source.stride * spacing;
    const auto load_as = [&](auto element) DPREDUCE_LAMBDA {
      using Element = decltype(element);
      const char* address = source.start;
      Stored<Element> stored[N];
      DPREDUCE_UNROLL
      for (int j = 0; j < N; ++j, address += step) {
        stored[j] = j < count ? load<Stored<Element>>(address) : 0;
      }
      DPREDUCE_UNROLL
      for (int j = 0; j < N; ++j) values[j] = decode<Element, T>(stored[j]);
    };
    if (plane == Plane::kMask) return load_as(Bool{});
    const bool imaginary = plane == Plane::kImaginary || plane == Plane::kOtherImaginary;
    if (source.operand.plain && detail::with_common_element<T>(format, imaginary, load_as)) return;
    DPREDUCE_UNROLL
    for (T& value : values) value = 0;
    each_in_turn(values, [&](T& value, int j) DPREDUCE_LAMBDA {
      if (j < count)
        value = load_mixed<T>(source.start + j * step, format, recipe.integer_nan<T>());
    });
  };
  make_samples<SampleOf<Op>, kTakesPairs<Op>>(samples, recipe, load_plane);
}

template <class Op, class Element>
DPREDUCE_INLINE SampleOf<Op> read_sample(const Cursor& at, const Recipe& recipe) {
  if constexpr (std::is_same_v<Element, Mixed>) {
    SampleOf<Op> sample[1];
    read_samples<Op>(sample, at, Dim{}, 0, 1, recipe);
    return sample[0];
  } else {
    return decode<Element, typename Op::Value>(load<Stored<Element>>(at.in));
  }
}

}  // namespace dpreduce
