// Sums of floats through integer atomics, whose order cannot change the result.
//
// A float is a whole number times a power of two. Each eight powers share a 64-bit word, which has
// room for 2^32 terms. Two more words count the infinities of each sign, and a NaN counts in both.
#pragma once

#include <dpreduce/floats.hpp>
#include <dpreduce/ops/compensated.hpp>
#include <dpreduce/target/group.hpp>

namespace dpreduce::groups {

constexpr int kExactWords = 34;

// The words of one sum lie `pitch` apart, so that the few in use are dense across groups.
DPREDUCE_INLINE void add_exactly(u64* words, i64 pitch, float term) {
  const u32 bits = bit_cast<u32>(term), exponent = bits >> 23 & 255, fraction = bits & 0x7fffff;
  const bool negative = bits >> 31;
  if (exponent == 255) {
    if (fraction || !negative) target::Atomics::add<u64>(words + 32 * pitch, 1);
    if (fraction || negative) target::Atomics::add<u64>(words + 33 * pitch, 1);
  } else if (exponent || fraction) {
    const i64 whole = exponent ? (fraction | 1 << 23) << (exponent & 7) : fraction << 1;
    target::Atomics::add<u64>(words + (exponent >> 3) * pitch, negative ? -whole : whole);
  }
}

// word(w) is the total of that word.
template <class Word>
DPREDUCE_INLINE Compensated<float> exact_total(Word word) {
  const bool rises = word(32), falls = word(33);
  if (rises || falls) {
    return {rises && falls ? not_a_number<float>() : (rises ? 1 : -1) * infinity<float>(), 0};
  }
  Compensated<float> total{};
  DPREDUCE_ROLLED
  for (int w = 0; w < 32; ++w) {
    const i64 whole = word(w);
    int power = 8 * w - 150;
    DPREDUCE_ROLLED
    for (u64 size = whole < 0 ? -whole : whole; size; size >>= 22, power += 22) {
      const float part = times_power_of_two(float(u32(size) & 0x3fffff), power);
      total.add(Compensated<float>{whole < 0 ? -part : part, 0});
    }
  }
  return total;
}

}  // namespace dpreduce::groups
