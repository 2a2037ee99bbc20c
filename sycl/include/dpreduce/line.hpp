// A GPU's vector load.
#pragma once

#include <algorithm>
#include <dpreduce/elements.hpp>
#include <dpreduce/target/group.hpp>

namespace dpreduce {

// Consecutive elements that one instruction loads. Narrow ones stay packed while it is in flight.
template <class S, int Count>
struct Line {
  using Word = Unsigned<std::clamp<int>(4, sizeof(S), Count * sizeof(S))>;
  static constexpr int kPerWord = sizeof(Word) / sizeof(S), kWords = Count / kPerWord;
  Word words[kWords];

  // Last says that the cache need not keep it.
  template <bool Last = false>
  static DPREDUCE_INLINE Line load(const char* address) {
    if constexpr (Last) return bit_cast<Line>(target::load_last<Vec<Word, kWords>>(address));
    return bit_cast<Line>(*reinterpret_cast<const Vec<Word, kWords>*>(address));
  }

  DPREDUCE_INLINE S operator[](int i) const {
    Word word = words[i / kPerWord];
    // DPC++ 2025.3 compares the signed bytes of a vector as if they were unsigned, which gives
    // argmax of int8 wrong answers.
    if constexpr (sizeof(S) == 1) word = target::opaque(word);
    return bit_cast<S>(static_cast<Unsigned<sizeof(S)>>(word >> 8 * sizeof(S) * (i % kPerWord)));
  }
};

}  // namespace dpreduce
