// Helpers that treat a scalar and a SIMD vector alike, so that an operator is written once.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#if defined(DPREDUCE_FLATTENED) && !defined(__clang__)
// GCC optimises a forced inline function again at each level of nesting. Inlining everything at
// once, into the few functions that stay, halves the time that the host's loops take to build.
#define DPREDUCE_INLINE inline
#define DPREDUCE_NOINLINE __attribute__((noinline, flatten))
#define DPREDUCE_LAMBDA
#else
#define DPREDUCE_INLINE inline __attribute__((always_inline))
#define DPREDUCE_NOINLINE __attribute__((noinline))
#define DPREDUCE_LAMBDA __attribute__((always_inline))
#endif
#if defined(__clang__)
#define DPREDUCE_UNROLL _Pragma("unroll")
#define DPREDUCE_ROLLED _Pragma("nounroll")
#else
#define DPREDUCE_UNROLL _Pragma("GCC unroll 64")
#define DPREDUCE_ROLLED _Pragma("GCC unroll 1")
#endif

namespace dpreduce {

using i8 = std::int8_t;
using i16 = std::int16_t;
using i32 = std::int32_t;
using i64 = std::int64_t;
using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

namespace detail {

template <class T, int N>
struct VecOf {
  typedef T type __attribute__((vector_size(sizeof(T) * N)));
};
template <class T>
struct VecOf<T, 1> {
  using type = T;
};

template <class V, bool = std::is_arithmetic_v<V>>
struct LaneOf {
  using type = V;
};
template <class V>
struct LaneOf<V, false> {
  using type = std::decay_t<decltype(std::declval<V>()[0])>;
};

}  // namespace detail

// N lanes of T; with one lane, T itself.
template <class T, int N>
using Vec = typename detail::VecOf<T, N>::type;
template <class V>
using Lane = typename detail::LaneOf<V>::type;
template <class V>
constexpr int kLanes = sizeof(V) / sizeof(Lane<V>);

template <int Bytes>
using Unsigned = std::conditional_t<
    Bytes == 1, u8, std::conditional_t<Bytes == 2, u16, std::conditional_t<Bytes == 4, u32, u64>>>;

// Signed integers with the shape of V.
template <class V>
using Bits = Vec<std::make_signed_t<Unsigned<sizeof(Lane<V>)>>, kLanes<V>>;

// An index or exponent kept beside a V. Vector lanes are only as wide as V's, which is enough
// because a vector state never covers more than kMaxPiece elements.
template <class V>
using Counter = std::conditional_t<kLanes<V> == 1, i64, Bits<V>>;
constexpr i64 kMaxPiece = i64{1} << 22;

template <class To, class From>
DPREDUCE_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

// Kernels get numbers as bits: a double among their arguments would shut out devices without fp64.
template <class T>
DPREDUCE_INLINE T from_bits(u64 bits) {
  return bit_cast<T>(static_cast<Unsigned<sizeof(T)>>(bits));
}

// Subtracting zero broadcasts, and unlike adding it keeps the sign of -0.0.
template <class V, class T>
DPREDUCE_INLINE V splat(T value) {
  return static_cast<V>(static_cast<Lane<V>>(value) - V{});
}

template <class To, class From>
DPREDUCE_INLINE To convert(From from) {
  if constexpr (kLanes<From> == 1) {
    return static_cast<To>(from);
  } else {
    return __builtin_convertvector(from, To);
  }
}

// A signed integer below 2^51 that is added to this number's bits is added to its value.
constexpr double kIntegerBias = 0x1.8p52;

// Such integers as doubles. Before AVX-512 no instruction converts vectors of them.
template <class Real, class Integer>
DPREDUCE_INLINE Real small_integer(Integer value) {
  return bit_cast<Real>(value + bit_cast<Lane<Integer>>(kIntegerBias)) - kIntegerBias;
}

template <class T>
DPREDUCE_INLINE T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
DPREDUCE_INLINE T greater(T a, T b) {
  return a < b ? b : a;
}

// Combines term(First) ... term(First + Count - 1) as a balanced tree, earlier terms on the left.
template <int Count, int First = 0, class Term, class Combine>
DPREDUCE_INLINE auto pairwise(Term term, Combine combine) {
  if constexpr (Count == 1) {
    return term(First);
  } else {
    return combine(pairwise<Count / 2, First>(term, combine),
                   pairwise<Count - Count / 2, First + Count / 2>(term, combine));
  }
}

template <class V, int N, class Combine>
DPREDUCE_INLINE V pairwise(const V (&values)[N], Combine combine) {
  return pairwise<N>([&](int j) DPREDUCE_LAMBDA { return values[j]; }, combine);
}

struct Plus {
  template <class V>
  DPREDUCE_INLINE V operator()(V a, V b) const {
    return a + b;
  }
};

struct Times {
  template <class V>
  DPREDUCE_INLINE V operator()(V a, V b) const {
    return a * b;
  }
};

}  // namespace dpreduce
