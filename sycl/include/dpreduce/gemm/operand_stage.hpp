// Moves one operand of a product through registers to local memory, a few steps of depth at a time.
#pragma once

#include <dpreduce/gemm/item_grid.hpp>
#include <dpreduce/gemm/job_memory.hpp>

namespace dpreduce::gemm {

// Width rows of an operand, for each of Depth steps. The padding spreads a transposing store over
// the banks.
template <class T, u32 Width, u32 Depth>
struct Stage {
  static constexpr u32 kPitch = Width + 4;
  alignas(4 * sizeof(T)) T values[Depth * kPitch];

  DPREDUCE_INLINE Vec<T, 4> four(u32 step, u32 row) const {
    return load<Vec<T, 4>>(reinterpret_cast<const char*>(values + step * kPitch + row));
  }
};

// An item moves elements in fours, which lie along whichever dimension is the closer in memory.
template <class Element, class T, u32 Width, u32 Depth>
class StageLoader {
  static constexpr bool kMixed = std::is_same_v<Element, Mixed>;
  using Held = std::conditional_t<kMixed, T, Element>;
  using S = Stored<Held>;
  using Four = Line<S, 4>;
  using Target = Stage<T, Width, Depth>;
  static constexpr u32 kFours = Width * Depth / 4, kPerItem = (kFours - 1) / kMaxGroupSize + 1;

 public:
  // What is in flight. As a member it would keep the whole loader in memory until a driver has
  // unrolled the loops, and LLVM's SPIR-V back end mistakes such a struct for its first pointer.
  using Fours = Four[kPerItem];

  DPREDUCE_INLINE StageLoader(const Operand& operand, const JobMemory<T>& memory, Fours& fours)
      : operand_(operand), memory_(memory), fours_(fours) {}

  // `rows` may exceed the width.
  DPREDUCE_INLINE void aim(const char* start, i64 rows) {
    // Where registers are few, the address stays the same for all items, and needs none of theirs.
    address_ = start + (kFewRegisters ? 0 : offset_of(place_of(memory_.fresh_item())));
    rows_ = lesser<i64>(rows, Width);
  }

  // Requests the next stage, of which `depth` steps exist. Whatever lies outside is zero.
  DPREDUCE_INLINE void fetch(u32 depth) {
    const bool whole = !kMixed && operand_.dense && rows_ == Width && depth == Depth;
    DPREDUCE_UNROLL
    for (u32 n = 0; n < kPerItem; ++n) {
      if (!takes_part()) break;
      const u32 four = (kFewRegisters ? memory_.fresh_item() : 0) + n * kMaxGroupSize;
      const char* const address = address_ + offset_of(place_of(four));
      if (whole) {
        fours_[n] = Four::load(address);
      } else {
        gather(fours_[n], address, place_of(memory_.fresh_item() + n * kMaxGroupSize), depth);
      }
    }
    address_ += Depth * operand_.strides.column;
  }

  DPREDUCE_INLINE void deposit(Target& stage) const {
    DPREDUCE_UNROLL
    for (u32 n = 0; n < kPerItem; ++n) {
      if (!takes_part()) break;
      const Place place = place_of(memory_.loop_item() + n * kMaxGroupSize);
      T* const first = stage.values + place.step * Target::kPitch + place.row;
      const auto value = [&](int i) DPREDUCE_LAMBDA {
        return decode_operand<Held, T>(fours_[n][i], operand_.format);
      };
      if (along_depth()) {
        DPREDUCE_UNROLL
        for (int i = 0; i < 4; ++i) first[i * Target::kPitch] = value(i);
      } else {
        store(reinterpret_cast<char*>(first), Vec<T, 4>{value(0), value(1), value(2), value(3)});
      }
    }
  }

 private:
  struct Place {
    u32 row, step;
  };

  static DPREDUCE_INLINE bool takes_part() {
    return kFours >= kMaxGroupSize || target::item() < kFours;
  }

  DPREDUCE_INLINE bool along_depth() const { return !operand_.rows_are_closer; }

  // The place of a sum of numbers with no common bit is the sum of their places.
  DPREDUCE_INLINE Place place_of(u32 four) const {
    constexpr u32 kRun = Depth < 16 ? Depth / 4 : 4;  // a longer one would meet in the same banks
    const bool deep = along_depth();
    return {deep ? four / kRun % Width : four % (Width / 4) * 4,
            deep ? (four / (kRun * Width) * kRun + four % kRun) * 4 : four / (Width / 4)};
  }

  DPREDUCE_INLINE i64 offset_of(Place place) const {
    return place.row * operand_.strides.row + place.step * operand_.strides.column;
  }

  DPREDUCE_INLINE void gather(Four& four, const char* address, Place place, u32 depth) const {
    const bool deep = along_depth();
    const int rows = rows_ - place.row, steps = depth - place.step;
    const int count = rows <= 0 || steps <= 0 ? 0 : deep ? steps : rows;
    const i64 stride = deep ? operand_.strides.column : operand_.strides.row;
    four = {};
    DPREDUCE_UNROLL
    for (int i = 0; i < 4; ++i, address += stride) {
      if (i >= count) continue;
      S element;
      if constexpr (kMixed) {
        element = load_mixed<T>(address, operand_.format);
      } else {
        element = load<S>(address);
      }
      const typename Four::Word word = bit_cast<Unsigned<sizeof(S)>>(element);
      four.words[i / Four::kPerWord] |= word << 8 * sizeof(S) * (i % Four::kPerWord);
    }
  }

  const Operand& operand_;
  const JobMemory<T>& memory_;
  Fours& fours_;
  const char* address_ = nullptr;
  u32 rows_ = 0;
};

}  // namespace dpreduce::gemm
