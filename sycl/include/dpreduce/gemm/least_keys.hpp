// The k least keys of a row, with their columns, while a product's tiles pass on a GPU.
//
// The items that share the row also share its sorted list. From each piece they take the least key
// that is left, for as long as that beats the worst in the list. After the first few tiles, that is
// seldom even once.
#pragma once

#include <dpreduce/gemm/generated_work.hpp>
#include <dpreduce/group_frame.hpp>

namespace dpreduce::gemm {

// The entries of the list that each item holds.
DPREDUCE_GENERATED __attribute__((const)) u32 dpreduce_slots();

constexpr u32 kMostKept = 32, kMostSlots = 16;

// Seats::kAcross items share a row. One's place among them is seat_across(), and mask_of(bit) is
// the shuffle mask that flips this bit of it. The whole sub-group must make each call.
template <class Key, class Seats>
struct LeastKeys {
  static constexpr u32 kSharers = Seats::kAcross;
  static constexpr u32 kSlots = std::min(kMostKept / kSharers, kMostSlots);

  // The first slot of the first seat has the worst. Slots beyond the k-th have the first key, which
  // nothing beats.
  Key keys[kSlots];
  i32 columns[kSlots];

  template <class Body>
  static DPREDUCE_INLINE void each_slot(Body body) {
    DPREDUCE_UNROLL
    for (u32 s = 0; s < kSlots; ++s) {
      if (s < dpreduce_slots()) body(s);
    }
  }

  static DPREDUCE_INLINE LeastKeys empty(const Seats& seats, u32 k) {
    LeastKeys list{};
    each_slot([&](u32 s) DPREDUCE_LAMBDA {
      list.keys[s] = place(seats, s) < k ? order::kLastKey<Key> : order::kFirstKey<Key>;
    });
    return list;
  }

  // Whether a key beats its row's worst. Items that share rows agree with their whole sub-group.
  template <u32 Count>
  static DPREDUCE_INLINE bool any_enters(const Key (&found)[Count], Key worst) {
    const bool enters = least(found) < worst;
    return kSharers > 1 ? target::ballot(enters) : enters;
  }

  // Some key must enter. Key j lies at `first` + Piece::distance(j). Returns the new worst.
  template <class Piece>
  DPREDUCE_INLINE Key take(Key (&found)[Piece::kCount], i32 first, const Seats& seats) {
    Key worst;
    DPREDUCE_ROLLED
    do {
      const Key key = least_in_row(least(found));
      i32 distance = kNowhere;
      DPREDUCE_UNROLL
      for (i32 j = Piece::kCount - 1; j >= 0; --j) {
        distance = found[j] == key ? Piece::distance(j) : distance;
      }
      const i32 column = least_in_row(first + distance);
      DPREDUCE_UNROLL
      for (u32 j = 0; j < Piece::kCount; ++j) {
        found[j] = Piece::distance(j) == column - first ? order::kLastKey<Key> : found[j];
      }
      insert(key, column, seats);
      worst = of_seat(keys[0], seats, 0);
    } while (any_enters(found, worst));
    return worst;
  }

  // The job's columns start at `origin`. It uses up the list, whose slots pass through the first.
  DPREDUCE_INLINE void write(const Frame& frame, const order::TopWork& top, i64 list, i64 origin,
                             const Seats& seats) {
    order::Entry* const saved = top.list(frame.extra, list);
    const i32 last = top.k - 1 - place(seats, 0), end = greater<i32>(last - dpreduce_slots(), -1);
    DPREDUCE_ROLLED
    for (i32 rank = last; rank > end; --rank) {
      const order::Entry entry{keys[0], origin + columns[0]};
      if (top.finishes) {
        top.write<Key>(frame, list, rank, entry);
      } else {
        saved[1 + rank] = entry;
        if (!rank) *saved = {top.k, 0};
      }
      each_slot([&](u32 s) DPREDUCE_LAMBDA {
        keys[s] = keys[(s + 1) % kSlots], columns[s] = columns[(s + 1) % kSlots];
      });
    }
  }

 private:
  static constexpr i32 kNowhere = 1 << 30;  // a job has at most half as many columns

  static DPREDUCE_INLINE u32 place(const Seats& seats, u32 slot) {
    return seats.seat_across() * dpreduce_slots() + slot;
  }

  template <u32 Count>
  static DPREDUCE_INLINE Key least(const Key (&found)[Count]) {
    return pairwise(found, [](Key a, Key b) DPREDUCE_LAMBDA { return lesser(a, b); });
  }

  template <class X>
  static DPREDUCE_INLINE X least_in_row(X own) {
    DPREDUCE_UNROLL
    for (u32 bit = 1; bit < kSharers; bit *= 2)
      own = lesser(own, exchange(own, Seats::mask_of(bit)));
    return own;
  }

  template <class X>
  static DPREDUCE_INLINE X of_seat(X own, const Seats& seats, u32 seat) {
    if constexpr (kSharers == 1) return own;
    u32 lane = target::lane();
    DPREDUCE_UNROLL
    for (u32 bit = 1; bit < kSharers; bit *= 2) {
      lane ^= (seat ^ seats.seat_across()) & bit ? Seats::mask_of(bit) : 0;
    }
    const auto packed = Words<X>::of(own);
    return Words<X>::made_of(
        [&](int w) DPREDUCE_LAMBDA { return target::shuffle(packed.words[w], lane); });
  }

  // The entries that it beats move towards the worst. So of equal keys, the earlier stays better.
  DPREDUCE_INLINE void insert(Key key, i32 column, const Seats& seats) {
    const u32 next = seats.seat_across() + 1;
    const Key next_key = of_seat(keys[0], seats, next);
    const i32 next_column = of_seat(columns[0], seats, next);
    each_slot([&](u32 s) DPREDUCE_LAMBDA {
      const bool is_last = s + 1 == dpreduce_slots();
      const Key better = !is_last          ? keys[(s + 1) % kSlots]
                         : next < kSharers ? next_key
                                           : order::kFirstKey<Key>;
      const i32 its_column = is_last ? next_column : columns[(s + 1) % kSlots];
      columns[s] = key < better ? its_column : key < keys[s] ? column : columns[s];
      keys[s] = greater(better, lesser(key, keys[s]));
    });
  }
};

}  // namespace dpreduce::gemm
