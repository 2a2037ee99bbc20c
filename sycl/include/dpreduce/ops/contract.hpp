// The operator contract. V is the operator's Value, or a vector of them on a CPU, where each lane
// is a reduction of its own.
//
//   using Value                      the type that elements are converted to
//   State<V>                         trivially copyable; State::fields(f, states...) calls f on
//                                    each field of the given states in turn
//   identity<V>()                    the state of no elements
//   absorb(state, values[N], at)     adds N values; at(j) is the index of values[j], rising with j
//   merge(state, other)              adds another state's elements
//   finish(state, scaling)           the result
//
// Elements and states arrive in any order. Two parts are optional:
//
//   relocate(state, origin, step)    turns index i into origin + i * step; an operator that has
//                                    it is given its elements' logical indices
//   publish<Atomics>(cell, state)    merges into a zeroed Cell with atomics, for finish="atomic"
//   collect(cell)                    the state that a Cell holds
#pragma once

#include <dpreduce/lanes.hpp>

namespace dpreduce {

// What turns a sum into a mean, or squared deviations into a variance or standard deviation.
struct Scaling {
  u64 divisor_bits;  // a float's or double's bits: a double here would shut out devices without
                     // fp64
  u32 divide;
  u32 root;

  template <class T>
  DPREDUCE_INLINE T divisor() const {
    return bit_cast<T>(static_cast<Unsigned<sizeof(T)>>(divisor_bits));
  }
};

struct Cell {
  u64 words[2];
};

// The state of an operator that needs one number.
template <class V>
struct Single {
  V value;

  template <class F, class... States>
  static DPREDUCE_INLINE void fields(F f, States&... states) {
    f(states.value...);
  }
};

template <class Op, class V = typename Op::Value>
using StateOf = typename Op::template State<V>;

template <class Op, class V = typename Op::Value>
DPREDUCE_INLINE StateOf<Op, V> identity_of() {
  return Op::template identity<V>();
}

template <class Op, class = void>
constexpr bool kIndexed = false;
template <class Op>
constexpr bool kIndexed<Op, std::void_t<decltype(&Op::relocate)>> = true;

template <class Op, class = void>
constexpr bool kHasAtomic = false;
template <class Op>
constexpr bool kHasAtomic<Op, std::void_t<decltype(&Op::collect)>> = true;

template <class Op>
DPREDUCE_INLINE void absorb_one(StateOf<Op>& state, typename Op::Value value, i64 index) {
  const typename Op::Value batch[1] = {value};
  Op::absorb(state, batch, [=](auto) DPREDUCE_LAMBDA { return index; });
}

}  // namespace dpreduce
