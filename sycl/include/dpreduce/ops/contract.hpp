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
// Elements and states arrive in any order. The rest is optional:
//
//   Sample<V>                        what absorb takes in place of V, from samples.hpp; only a
//                                    loader can supply it. finish may return one too
//   each_field(state, scaling, f)    in place of finish: calls f(field, result) in Field's order
//   kMostColumns                     the states that a GPU item may hold, if they are large
//   kSharesCount                     the state's `count` is the same for all results
//   kAbsorbsNarrow                   a GPU gives integers of up to 16 bits to absorb_narrow
//   Digest<Narrow>                   for integers of up to 16 bits on a CPU: an operator without
//                                    merge or finish, in lanes twice their width, for kDigestRows
//                                    rows; expand<V>(widened state, rows, at) makes a State of it
//   kTakesInitial                    a call's initial= is absorbed just before finish
//   relocate(state, origin, step)    turns index i into origin + i * step; an operator that has
//                                    it is given its elements' logical indices
//   publish<Atomics>(cell, state)    merges into a zeroed Cell with atomics, for finish="atomic"
//   collect(cell)                    the state that a Cell holds
//
// absorb takes a batch so that costly steps, such as compensation, a division or a 64-bit index,
// happen once for several values.
#pragma once

#include <dpreduce/floats.hpp>

namespace dpreduce {

// What turns a sum into a mean, or squared deviations into a variance or standard deviation.
struct Scaling {
  u64 divisor_bits;
  u32 divide;
  u32 root;
  u32 variant;  // picks among the results of an operator that has several

  template <class T>
  DPREDUCE_INLINE T divisor() const {
    return from_bits<T>(divisor_bits);
  }
};

// The divisor of an operator that counts its own elements: NaN unless it is positive.
template <class V>
DPREDUCE_INLINE V degrees_of_freedom(V count, Lane<V> ddof) {
  return ((count > 0) & (count > ddof)) ? count - ddof : not_a_number<V>();
}

constexpr int kDigestRowsLog2 = 7, kDigestRows = 1 << kDigestRowsLog2;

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

// The state of an operator that needs a number and its index.
template <class V>
struct Placed {
  V value;
  Counter<V> index;

  template <class F, class... States>
  static DPREDUCE_INLINE void fields(F f, States&... states) {
    f(states.value...);
    f(states.index...);
  }
};

// clang-format off
enum class Field {
  kSum, kMean, kVar, kStd, kMin, kMax, kPtp, kArgMin, kArgMax, kCountNonzero,
  kNanSum, kNanMean, kNanVar, kNanStd, kNanMin, kNanMax, kNanArgMin, kNanArgMax, kCount,
};
// clang-format on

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

// See generated/operator.hpp.
template <class Op, class = void>
constexpr bool kGenerated = false;
template <class Op>
constexpr bool kGenerated<Op, std::enable_if_t<Op::kGenerated>> = true;

template <class Op, class = void>
constexpr bool kTakesInitial = false;
template <class Op>
constexpr bool kTakesInitial<Op, std::enable_if_t<Op::kTakesInitial>> = true;

template <class Op, class = void>
constexpr bool kSharesCount = false;
template <class Op>
constexpr bool kSharesCount<Op, std::enable_if_t<Op::kSharesCount>> = true;

template <class Op, class = void>
constexpr bool kAbsorbsNarrow = false;
template <class Op>
constexpr bool kAbsorbsNarrow<Op, std::enable_if_t<Op::kAbsorbsNarrow>> = true;

template <class Op, class = void>
constexpr int kMostColumns = 4;
template <class Op>
constexpr int kMostColumns<Op, std::enable_if_t<(Op::kMostColumns > 0)>> = Op::kMostColumns;

namespace detail {

struct IgnoreField {
  template <class V>
  void operator()(Field, V) const {}
};

template <class Op, class V, class = void>
struct SampleFor {
  using type = V;
};
template <class Op, class V>
struct SampleFor<Op, V, std::void_t<typename Op::template Sample<V>>> {
  using type = typename Op::template Sample<V>;
};

}  // namespace detail

template <class Op, class V = typename Op::Value>
using SampleOf = typename detail::SampleFor<Op, V>::type;

template <class Op, class = void>
constexpr bool kHasFields = false;
template <class Op>
constexpr bool
    kHasFields<Op, decltype(Op::each_field(StateOf<Op>(), Scaling{}, detail::IgnoreField{}))> =
        true;

template <class Op>
DPREDUCE_INLINE void absorb_one(StateOf<Op>& state, SampleOf<Op> value, i64 index) {
  const SampleOf<Op> batch[1] = {value};
  Op::absorb(state, batch, [=](auto) DPREDUCE_LAMBDA { return index; });
}

}  // namespace dpreduce
