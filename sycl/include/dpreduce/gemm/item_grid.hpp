// How the items of a team share a tile on a GPU.
#pragma once

#include <dpreduce/elements.hpp>
#include <dpreduce/line.hpp>
#include <dpreduce/registers.hpp>

namespace dpreduce::gemm {

// What an item holds of one row.
template <class T, u32 Count>
struct Row {
  T values[Count];
};

// Down x Across items, each with Side x Side values. An item's rows, and its columns, come in fours
// that are spread over the tile, so that neighbouring items read neighbouring local memory.
template <u32 Down, u32 Across, u32 Side>
struct ItemGrid {
  static_assert(Across <= 16 && Side % 4 == 0, "the items of a row must share a sub-group");
  static constexpr u32 kItems = Down * Across, kAcross = Across, kSide = Side;
  static constexpr u32 kRows = Down * Side, kColumns = Across * Side;

  // NVIDIA's local memory serves a 16-byte load twice as fast if the lanes that are 1 or 2 apart
  // share an address. So there, bit 1 of an item's number counts rows.
  static constexpr bool kZigzag = target::kSubGroupSize == 32;

  u32 item;

  DPREDUCE_INLINE u32 team() const { return item / kItems; }
  DPREDUCE_INLINE u32 seat_across() const {
    return kZigzag ? (item & 1) | (item >> 1 & (Across - 2)) : item % Across;
  }
  DPREDUCE_INLINE u32 seat_down() const {
    return kZigzag ? (item >> 1 & 1) | item % kItems / (2 * Across) * 2 : item % kItems / Across;
  }
  // The item that has the same rows, and the first seat.
  DPREDUCE_INLINE u32 first_across() const {
    return item & ~(kZigzag ? 2 * Across - 3 : Across - 1);
  }
  // The shuffle mask that flips this bit of seat_across().
  static constexpr u32 mask_of(u32 bit) { return kZigzag && bit > 1 ? 2 * bit : bit; }

  // Where this item's row or column i lies in the tile, and how far that column is from its first.
  DPREDUCE_INLINE u32 row(u32 i) const { return i / 4 * Down * 4 + seat_down() * 4 + i % 4; }
  DPREDUCE_INLINE u32 column(u32 i) const { return seat_across() * 4 + distance(i); }
  static constexpr u32 distance(u32 i) { return i / 4 * Across * 4 + i % 4; }

  // After a cooperative split, each team keeps its share of every four rows of an item.
  template <u32 Teams>
  DPREDUCE_INLINE u32 shared_row(u32 i) const {
    constexpr u32 kPerFour = 4 / Teams;
    return row(i / kPerFour * 4 + (Teams == 1 ? 0 : team()) * kPerFour + i % kPerFour);
  }
};

// An element of c, a bias or a tile. Only a Mixed kernel takes other formats than T and half.
template <class Element, class T>
DPREDUCE_INLINE T load_term(const char* address, Format format) {
  if constexpr (std::is_same_v<Element, Mixed>) {
    return load_mixed<T>(address, format);
  } else if constexpr (std::is_same_v<T, float>) {
    return format.bytes == 2 ? decode_operand<Half, T>(load<u16>(address), format)
                             : load<float>(address);
  } else {
    return load<T>(address);
  }
}

}  // namespace dpreduce::gemm
