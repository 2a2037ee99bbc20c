// What a GPU's product calls in its generated epilogue. That is a loader whose first array is the
// product itself, and so lies in registers. dpreduce/_kernels/gpu_tile_loader.py writes it.
#pragma once

#include <dpreduce/gemm/generated_work.hpp>
#include <dpreduce/gemm/item_grid.hpp>
#include <dpreduce/generated/operator.hpp>
#include <dpreduce/order/keys.hpp>
#include <dpreduce/work_group.hpp>

namespace dpreduce::gemm {

DPREDUCE_GENERATED __attribute__((const)) u32 dpreduce_differences(), dpreduce_steps(),
    dpreduce_most_columns(), dpreduce_state_words();
// Whether the epilogue has no array that moves along a row, and so can take values past the edge.
DPREDUCE_GENERATED __attribute__((const)) u32 dpreduce_ignores_edge();

// Asks the nearest cache for this column of each array that all the rows share, such as a bias.
DPREDUCE_GENERATED void dpreduce_prefetch(const char* inputs, const i64* offsets, i64 column);

// Makes samples of values in one row of a job, and stores what the epilogue stores. They lie in
// lines, the first of which starts at `column`, and the others `gap` columns apart.
using TakeValues = void(const char* inputs, const i64* offsets, i64 row, i64 column, i64 gap,
                        const void* values, void* samples);
DPREDUCE_GENERATED TakeValues dpreduce_take_1, dpreduce_take_4, dpreduce_take_8, dpreduce_take_16;

// One kernel serves every size of state up to this, as it moves only the words that are used.
constexpr int kEpilogueWords = 12;
using Operator = Linked<kEpilogueWords>;
using State = Operator::Opaque;

template <class Body>
DPREDUCE_INLINE void each_word(Body body) {
  DPREDUCE_UNROLL
  for (u32 w = 0; w < kEpilogueWords; ++w) {
    if (w < dpreduce_state_words()) body(w);
  }
}

// Merges in the state that the item whose number differs by the mask has `sent`.
DPREDUCE_INLINE void merge_across(State& state, const State& sent, u32 mask) {
  State other{};
  each_word([&](u32 w)
                DPREDUCE_LAMBDA { other.words[w] = target::shuffle_xor(sent.words[w], mask); });
  Operator::merge(state, other);
}

// A state for each item, in local memory.
struct ItemStates {
  u32 words[kEpilogueWords][kMaxGroupSize];

  DPREDUCE_INLINE void put(u32 item, const State& state) {
    each_word([&](u32 w) DPREDUCE_LAMBDA { words[w][item] = state.words[w]; });
  }

  DPREDUCE_INLINE State get(u32 item) const {
    State state{};
    each_word([&](u32 w) DPREDUCE_LAMBDA { state.words[w] = words[w][item]; });
    return state;
  }
};

// Where a job starts in each array of the epilogue.
struct Corner {
  i64 offsets[kMostArrays];

  DPREDUCE_INLINE void find(const char* inputs, i64 position) {
    dpreduce_seek(inputs, offsets, position);
  }
};

// Count values that an item holds of one row, in lines of Width that start Gap columns apart.
template <class T, u32 Count, u32 Width, u32 Gap>
struct Piece {
  using Key = std::make_signed_t<Unsigned<sizeof(T)>>;
  static constexpr u32 kCount = Count;
  static constexpr i32 distance(u32 j) { return j / Width * Gap + j % Width; }

  const char* inputs;
  const Corner& corner;
  const Row<T, Count>& held;
  u32 row;
  i32 column;
  i32 left;  // the columns that exist from there on, or zero if the row does not

  DPREDUCE_INLINE void store() const {
    take<State>([](const auto&) DPREDUCE_LAMBDA {}, [] {}, is_whole());
  }

  DPREDUCE_INLINE void absorb(State& state) const {
    take<State>([&](const auto& samples) DPREDUCE_LAMBDA { Operator::absorb(state, samples, 0); },
                [] {}, is_whole());
  }

  // A value that does not exist gets the last key, which the loader never gives.
  DPREDUCE_INLINE void make_keys(Key (&keys)[Count]) const {
    DPREDUCE_UNROLL
    for (Key& key : keys) key = order::kLastKey<Key>;
    const auto append = [&](const auto& more) DPREDUCE_LAMBDA {
      constexpr u32 kMore = sizeof more / sizeof(Key);
      DPREDUCE_UNROLL
      for (u32 j = 0; j < Count; ++j) {
        keys[j] = j + kMore < Count ? keys[(j + kMore) % Count] : more[(j + kMore) % Count % kMore];
      }
    };
    const auto skip = [&]() DPREDUCE_LAMBDA {
      const Key none[] = {order::kLastKey<Key>};
      append(none);
    };
    take<Key>(append, skip, dpreduce_ignores_edge() ? left > 0 : is_whole());
    if (!dpreduce_ignores_edge() || is_whole()) return;
    DPREDUCE_UNROLL
    for (u32 j = 0; j < Count; ++j) keys[j] = distance(j) < left ? keys[j] : order::kLastKey<Key>;
  }

 private:
  DPREDUCE_INLINE bool is_whole() const { return left > distance(Count - 1); }

  // Calls use(samples) for all at once, or else use(one sample) or skip() for each in turn, unless
  // none exists.
  template <class Sample, class Use, class Skip>
  DPREDUCE_INLINE void take(Use use, Skip skip, bool at_once) const {
    if (at_once) {
      Sample samples[Count] = {};
      constexpr auto kTake = Count == 4   ? dpreduce_take_4
                             : Count == 8 ? dpreduce_take_8
                                          : dpreduce_take_16;
      kTake(inputs, corner.offsets, row, column, Gap, held.values, samples);
      use(samples);
    } else if (left > 0) {
      Row<T, Count> rest = held;
      each_in_turn(rest.values, [&](T value, int j) DPREDUCE_LAMBDA {
        if (distance(j) >= left) return skip();
        Sample sample[1] = {};
        dpreduce_take_1(inputs, corner.offsets, row, column + distance(j), 0, &value, sample);
        use(sample);
      });
    }
  }
};

}  // namespace dpreduce::gemm
