// What a general kernel makes of its arrays at each position, before the operator sees it. All of
// it is chosen at run time, so masks, weights, NaN-skipping and rare types add no kernels.
#pragma once

#include <dpreduce/elements.hpp>
#include <dpreduce/floats.hpp>
#include <dpreduce/ops/contract.hpp>

namespace dpreduce {

struct Operand {
  Format format;  // of an element, or of each part of a complex one
  u8 complex;
  u8 conjugate;
  u8 plain;  // in native byte order, and aligned if the device needs that
  u8 unused;
};

// Of an element x, and the other array's y. Operators without kTakesPairs get only the first two.
enum class Term : u8 { kValue, kMagnitude, kProduct, kSquaredDistance };

struct Recipe {
  Operand first, other;
  u64 fill_bits;    // stands in for an element that is left out
  u64 weight_bits;  // of every other element, unless the term is a product: then y is the weight
  Term term;
  u8 masked;
  u8 skips_nan;

  template <class T>
  DPREDUCE_INLINE T integer_nan() const {
    // No float truncates to this, so it can mark a NaN that was read as an integer.
    return skips_nan ? static_cast<T>(0x8000000000000001) : 0;
  }
};

// Which of an element's values a loader is asked for.
enum class Plane { kReal, kImaginary, kOtherReal, kOtherImaginary, kMask };

namespace detail {

template <class V, int N, class Load>
DPREDUCE_INLINE void load_operand(V (&re)[N], V (&im)[N], const Operand& operand, bool other,
                                  Load load) {
  load(other ? Plane::kOtherReal : Plane::kReal, re);
  DPREDUCE_UNROLL
  for (V& part : im) part = V{};
  if (!operand.complex) return;
  load(other ? Plane::kOtherImaginary : Plane::kImaginary, im);
  if (!operand.conjugate) return;
  DPREDUCE_UNROLL
  for (V& part : im) part = -part;
}

template <class V>
DPREDUCE_INLINE auto is_number(V x, const Recipe& recipe) {
  if constexpr (std::is_integral_v<Lane<V>>) {
    return x != recipe.integer_nan<Lane<V>>();
  } else {
    return x == x;
  }
}

}  // namespace detail

// load(plane, values) reads N values of a plane; a mask's are nonzero where an element counts.
// Each choice is made once for the whole batch.
template <class Sample, bool TakesPairs, int N, class Load>
DPREDUCE_INLINE void make_samples(Sample (&samples)[N], const Recipe& recipe, Load load) {
  using V = Part<Sample>;
  constexpr bool kFloat = std::is_floating_point_v<Lane<V>>, kComplex = PartsOf<Sample>::kComplex;
  const auto each = [](auto body) DPREDUCE_LAMBDA {
    DPREDUCE_UNROLL
    for (int j = 0; j < N; ++j) body(j);
  };
  V re[N], im[N], other_re[N], other_im[N], kept[N];
  each([&](int j) DPREDUCE_LAMBDA {
    other_re[j] = splat<V>(from_bits<Lane<V>>(recipe.weight_bits));
    other_im[j] = V{};
    kept[j] = splat<V>(1);
  });
  const bool paired = TakesPairs && recipe.term >= Term::kProduct;
  detail::load_operand(re, im, recipe.first, false, load);
  if (paired) detail::load_operand(other_re, other_im, recipe.other, true, load);
  if (recipe.masked) load(Plane::kMask, kept);
  if (recipe.skips_nan) {
    each([&](int j) DPREDUCE_LAMBDA {
      kept[j] = detail::is_number(re[j], recipe) ? kept[j] : V{};
      kept[j] = detail::is_number(im[j], recipe) ? kept[j] : V{};
    });
  }

  if (paired && recipe.term == Term::kProduct) {
    each([&](int j) DPREDUCE_LAMBDA {
      if constexpr (kComplex) {
        const auto product = Complex<V>{re[j], im[j]} * Complex<V>{other_re[j], other_im[j]};
        re[j] = product.re;
        im[j] = product.im;
      } else {
        re[j] *= other_re[j];
      }
    });
  }
  if constexpr (kFloat && !kComplex) {
    if (PartsOf<Sample>::kWeighted && paired && recipe.term == Term::kSquaredDistance) {
      each([&](int j) DPREDUCE_LAMBDA {
        const V across = re[j] - other_re[j], up = im[j] - other_im[j];
        re[j] = across * across + up * up;
        other_re[j] = splat<V>(1);
      });
    } else if (recipe.term == Term::kMagnitude && recipe.first.complex) {
      each([&](int j) DPREDUCE_LAMBDA { re[j] = magnitude(Complex<V>{re[j], im[j]}); });
    } else if (recipe.term == Term::kMagnitude) {
      each([&](int j) DPREDUCE_LAMBDA { re[j] = magnitude(re[j]); });
    }
  }

  if (recipe.masked | recipe.skips_nan) {
    each([&](int j) DPREDUCE_LAMBDA {
      const auto counts = kept[j] != 0;
      re[j] = counts ? re[j] : splat<V>(from_bits<Lane<V>>(recipe.fill_bits));
      im[j] = counts ? im[j] : V{};
      other_re[j] = counts ? other_re[j] : V{};
    });
  }
  each([&](int j) DPREDUCE_LAMBDA {
    samples[j] = sample_of<Sample>(Complex<V>{re[j], im[j]}, Complex<V>{other_re[j], other_im[j]});
  });
}

}  // namespace dpreduce
