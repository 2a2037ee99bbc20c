// Order statistics work on keys: signed integers that rise with the elements. Every NaN has the
// largest. dpreduce/_plans/shared/keys.py makes them, and this turns them back.
#pragma once

#include <dpreduce/elements.hpp>
#include <limits>

namespace dpreduce::order {

template <class Key>
constexpr Key kLastKey = std::numeric_limits<Key>::max();
template <class Key>
constexpr Key kFirstKey = std::numeric_limits<Key>::min();

// What the keys were made from. A narrow unsigned element counts as signed, and is its own key.
enum class Keys : u32 { kFloats, kSigned, kUnsigned };

template <class Key>
DPREDUCE_INLINE Key element_bits(Key key, Keys keys) {
  if (keys == Keys::kFloats) return key < 0 ? key ^ kLastKey<Key> : key;
  return keys == Keys::kUnsigned ? key ^ kFirstKey<Key> : key;
}

// The format is that of the element, or for a float32 key that of a narrower float.
template <class Key>
DPREDUCE_INLINE void write_element(char* address, Format format, Key key, Keys keys) {
  const Key bits = element_bits(key, keys);
  if constexpr (sizeof(Key) == 4) {
    if (keys == Keys::kFloats) return store_result(address, format, bit_cast<float>(bits));
  }
  store_result(address, format, bits);
}

}  // namespace dpreduce::order
