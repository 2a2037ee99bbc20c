// The vector width of this build, and moves between the lanes of vectors and states.
//
// A SYCL CPU device gets 64-byte vectors, and 32-byte ones for products, whatever its processor.
// That device's compiler calls a library to convert a 64-bit or unsigned integer to a float, so
// loops use target::count_as and target::widen. CL_CONFIG_DUMP_ASM=1 shows the code that it makes.
#pragma once

#include <dpreduce/ops/contract.hpp>

namespace dpreduce::simd {

#if defined(__SYCL_DEVICE_ONLY__) && defined(DPREDUCE_WIDE_VECTORS)
constexpr int kVectorBytes = 64, kMaxLanes = 16;  // SPIR-V has no more lanes
#elif defined(__SYCL_DEVICE_ONLY__)
constexpr int kVectorBytes = 32, kMaxLanes = 16;
#elif defined(__AVX512F__)
constexpr int kVectorBytes = 64, kMaxLanes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32, kMaxLanes = 32;
#else
constexpr int kVectorBytes = 16, kMaxLanes = 16;
#endif

template <class T>
using Native =
    Vec<T, (kVectorBytes / sizeof(T) < kMaxLanes ? kVectorBytes / sizeof(T) : kMaxLanes)>;

namespace detail {

template <class Pattern, class V, int... I>
DPREDUCE_INLINE V shuffle_lanes(V a, V b, std::integer_sequence<int, I...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Pattern::source(I)...);
#else
  return __builtin_shuffle(a, b, Bits<V>{Pattern::source(I)...});
#endif
}

template <class V, int... I>
DPREDUCE_INLINE V lane_numbers(std::integer_sequence<int, I...>) {
  return V{I...};
}

template <int Distance>
struct Swap {
  static constexpr int source(int lane) { return lane ^ Distance; }
};

template <int Lanes>
struct Reverse {
  static constexpr int source(int lane) { return Lanes - 1 - lane; }
};

}  // namespace detail

// Lane i of the result is lane Pattern::source(i) of a followed by b.
template <class Pattern, class V>
DPREDUCE_INLINE V shuffle(V a, V b) {
  return detail::shuffle_lanes<Pattern>(a, b, std::make_integer_sequence<int, kLanes<V>>{});
}

template <class V>
DPREDUCE_INLINE V reversed(V v) {
  return shuffle<detail::Reverse<kLanes<V>>>(v, v);
}

template <class V>
DPREDUCE_INLINE V lane_numbers() {
  return detail::lane_numbers<V>(std::make_integer_sequence<int, kLanes<V>>{});
}

// Field by field. GCC would copy a whole state in narrow moves, which stall the next wide load.
template <class State>
DPREDUCE_INLINE void copy_state(State& to, const State& from) {
  State::fields([](auto& own, const auto& other) DPREDUCE_LAMBDA { own = other; }, to, from);
}

template <class Op, class V>
DPREDUCE_INLINE void clear_state(StateOf<Op, V>& state) {
  copy_state(state, identity_of<Op, V>());
}

template <class Op, class State>
DPREDUCE_INLINE StateOf<Op> lane_of(const State& vector, int lane) {
  StateOf<Op> scalar;
  State::fields(
      [=](auto& to, const auto& from) DPREDUCE_LAMBDA {
        if constexpr (kLanes<std::decay_t<decltype(from)>> == 1) {
          to = from;
        } else {
          to = from[lane];
        }
      },
      scalar, vector);
  return scalar;
}

// Merges all the lanes of a state into one, and leaves junk in them.
template <class Op, int Lanes, class State>
DPREDUCE_INLINE StateOf<Op> merge_lanes(State&& state) {
  if constexpr (Lanes == 1) {
    return lane_of<Op>(state, 0);
  } else {
    std::decay_t<State> swapped;
    copy_state(swapped, state);
    swapped.fields(
        [](auto& field) DPREDUCE_LAMBDA {
          if constexpr (kLanes<std::decay_t<decltype(field)>> > 1) {
            field = shuffle<detail::Swap<Lanes / 2>>(field, field);
          }
        },
        swapped);
    Op::merge(state, swapped);
    return merge_lanes<Op, Lanes / 2>(state);
  }
}

}  // namespace dpreduce::simd
