// Widening each narrow integer to the operator's type would leave a CPU behind its memory. So an
// operator with a Digest first reduces a span of them in lanes only twice their width.
#pragma once

#include <dpreduce/elements.hpp>
#include <dpreduce/simd/vectors.hpp>

namespace dpreduce::simd {

namespace detail {

template <class Op, class Element, class = void>
struct ReaderFor {
  using type = Op;
};
template <class Op, class Element>
struct ReaderFor<Op, Element,
                 std::enable_if_t<std::is_same_v<Element, Bool> ||
                                      (std::is_integral_v<Element> && sizeof(Element) <= 2),
                                  std::void_t<typename Op::template Digest<i16>>>> {
  using type = typename Op::template Digest<std::conditional_t<sizeof(Element) == 1, i16, i32>>;
};

}  // namespace detail

// What absorbs the elements themselves: the operator, or its digest.
template <class Op, class Element>
using Reader = typename detail::ReaderFor<Op, Element>::type;

template <class Op, class Element>
constexpr bool kDigested = !std::is_same_v<Reader<Op, Element>, Op>;

// Merges one of the operator's vectors of lanes from a digest of so many rows. Row r of lane l has
// the index first[l] + r * index_step.
template <class Op, class Digest, class V, class State, class DigestState>
DPREDUCE_INLINE void merge_digest(State& state, const DigestState& digest, int part, int rows,
                                  Bits<V> first, int index_step) {
  using Narrow = Vec<typename Digest::Value, kLanes<V>>;
  StateOf<Digest, Bits<V>> wide;
  DigestState::fields(
      [&](Bits<V>& to, const auto& from) DPREDUCE_LAMBDA {
        to = target::widen<Bits<V>>(
            load<Narrow>(reinterpret_cast<const char*>(&from) + part * sizeof(Narrow)));
      },
      wide, digest);
  Op::merge(state, Digest::template expand<V>(wide, rows, [&](Bits<V> row) DPREDUCE_LAMBDA {
              return first + row * index_step;
            }));
}

}  // namespace dpreduce::simd
