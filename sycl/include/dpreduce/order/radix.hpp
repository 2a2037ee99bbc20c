// Selects from long slices, one digit of the keys in each round.
//
// A quantile has two targets: its lower and its upper element. A round counts the next digit of the
// keys that begin as a target does, and the counts then tell that target's own digit. Neighbouring
// targets that begin alike share the counts of the first, their leader.
#pragma once

#include <dpreduce/order/select_work.hpp>

namespace dpreduce::order {

constexpr u32 kMostDigitBits = 11;
// After the counts of the digits: that of the last key, and some that a CPU uses for the rest.
constexpr i64 kSpareCounts = 24;

struct Target {
  u64 prefix;
  i64 rank;     // among the keys with that prefix
  i64 numbers;  // as Quantile takes it
};

// One slice's memory.
template <class Key>
class RadixSlice {
 public:
  using Word = std::make_unsigned_t<Key>;
  static constexpr Word kSign = Word(kFirstKey<Key>);

  DPREDUCE_INLINE RadixSlice(char* scratch, const SelectWork& work, i64 in_panel)
      : number(work.first_slice + in_panel),
        work_(work),
        own_(scratch + in_panel * work.slot_bytes) {}

  DPREDUCE_INLINE i64 digits() const { return i64{1} << work_.bits; }
  DPREDUCE_INLINE i64 counted() const { return work_.round ? 2 * work_.wanted : 1; }
  // The bits that earlier rounds have settled.
  DPREDUCE_INLINE Word settled() const { return ~Word{1} << (work_.shift + work_.bits - 1); }

  DPREDUCE_INLINE Word prefix(i64 target) const {
    return work_.round ? targets(work_.round)[target].prefix : 0;
  }
  DPREDUCE_INLINE bool leads(i64 target) const {
    return !target || prefix(target) != prefix(target - 1);
  }

  DPREDUCE_INLINE u64* counts(i64 target, i64 copy) const {
    return array_at<u64>(own_) + (target * work_.copies + copy) * (digits() + kSpareCounts);
  }

  // A Crew is the items that do this together. It has lane(), kSize and sum(own).
  template <class Real, class Crew>
  DPREDUCE_INLINE void narrow(const Frame& frame, i64 wanted) const {
    const Target* const before = targets(work_.round) + 2 * wanted;
    const i64 numbers = work_.round ? before->numbers : work_.length - total(0, digits());
    const Quantile<Key, Real> quantile(frame, work_, number, wanted, numbers);
    Key low = 0, high = 0;
    DPREDUCE_ROLLED
    for (int side = 0; side < 2; ++side) {
      const Target first{0, side ? quantile.upper() : quantile.lower(), numbers};
      const Target next = step<Crew>(work_.round ? before[side] : first, 2 * wanted + side);
      if (Crew::lane() == 0) targets(work_.round + 1)[2 * wanted + side] = next;
      low = high;
      high = Key(Word(next.prefix) ^ kSign);
    }
    if (work_.shift == 0 && Crew::lane() == 0) quantile.write(frame, work_, low, high);
  }

  const i64 number;

 private:
  // There are two sets, as others still read the old one.
  DPREDUCE_INLINE Target* targets(u32 round) const {
    return array_at<Target>(own_, work_.targets_at) + round % 2 * 2 * work_.wanted;
  }

  DPREDUCE_INLINE i64 total(i64 leader, i64 digit) const {
    i64 sum = counts(leader, 0)[digit];
    DPREDUCE_ROLLED
    for (i64 copy = 1; copy < work_.copies; ++copy) sum += counts(leader, copy)[digit];
    return sum;
  }

  template <class Crew>
  DPREDUCE_INLINE Target step(Target target, i64 leader) const {
    if (!work_.round) leader = 0;
    while (!leads(leader)) --leader;
    // The digits whose keys all come before the target.
    i64 seen = 0, passed = 0, passed_keys = 0;
    for (i64 first = 0; first < digits() && seen <= target.rank; first += Crew::kSize) {
      const i64 digit = first + Crew::lane(), own = digit < digits() ? total(leader, digit) : 0;
      const auto sums = Crew::sum(own);
      const bool passes = seen + sums.before + own <= target.rank;
      passed += passes;
      passed_keys += passes ? own : 0;
      seen += sums.total;
    }
    target.prefix |= u64(Crew::sum(passed).total) << work_.shift;
    target.rank -= Crew::sum(passed_keys).total;
    return target;
  }

  const SelectWork& work_;
  char* const own_;
};

}  // namespace dpreduce::order
