// Selects from keys that are held in registers or the cache, by halving the range of their values.
//
// Each step only counts, so it has no branch that depends on the data, and moves nothing. It takes
// no more steps than a key has bits, and ends sooner once a value splits the keys at the rank.
#pragma once

#include <dpreduce/order/keys.hpp>

namespace dpreduce::order {

// Of the keys on each side of a pivot. K is a key, or a vector with a slice in each lane.
template <class K>
struct Split {
  K count, below;  // of those that are at most the pivot, and the largest of them
  K above;         // the least of the others

  static DPREDUCE_INLINE Split of_none() {
    return {K{}, splat<K>(kFirstKey<Lane<K>>), splat<K>(kLastKey<Lane<K>>)};
  }

  DPREDUCE_INLINE void take(K key, K pivot) {
    const auto is_above = key > pivot;
    count += is_above ? K{} : splat<K>(1);
    below = greater(below, is_above ? below : key);
    above = lesser(above, is_above ? key : above);
  }
};

template <class K>
struct Neighbours {
  K low, high;
};

// The keys with this rank and the next, given bounds for the first. Held has split(pivot),
// count(pivot) for only that field, and any(condition) over all its slices.
template <class K, class Held>
DPREDUCE_INLINE Neighbours<K> bisect(Held& held, K low, K high, K rank) {
  using Word = Vec<std::make_unsigned_t<Lane<K>>, kLanes<K>>;
  while (held.any(low < high)) {
    const K middle = low + convert<K>((convert<Word>(high) - convert<Word>(low)) >> 1);
    const K count = held.count(middle);
    high = count > rank ? middle : high;
    // A slice that is done while others go on has its rank within `middle`, and stays as it is.
    low = count > rank ? (count == rank + 1 ? middle : low) : convert<K>(convert<Word>(middle) + 1);
  }
  const Split<K> split = held.split(high);
  return {split.below, split.count > rank + 1 ? split.below : split.above};
}

}  // namespace dpreduce::order
