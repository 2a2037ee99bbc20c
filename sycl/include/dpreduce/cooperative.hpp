// The cooperative layer, after XeTLA's cooperative_reduce_t.
//
// A work-group holds several teams of sub-groups, and each team has its own partial result for the
// same tile. All store theirs to local memory. The sub-groups that hold the same position in their
// teams meet at a named barrier, and each then merges a different slice over all the copies, so
// that whatever follows runs in parallel too.
#pragma once

#include <algorithm>
#include <dpreduce/sub_group.hpp>
#include <dpreduce/target/named_barrier.hpp>
#include <numeric>

namespace dpreduce {

// Rows x Columns values, dealt to a sub-group's items in row-major order.
template <class T, u32 Rows, u32 Columns>
struct SubGroupTile {
  static constexpr u32 kRows = Rows, kColumns = Columns;
  static constexpr u32 kPerItem = (Rows * Columns - 1) / target::kSubGroupSize + 1;
  T values[kPerItem];

  // Where this item's values[i] lies. Only the last can lie outside the tile.
  static DPREDUCE_INLINE u32 row(u32 i) { return element(i) / Columns; }
  static DPREDUCE_INLINE u32 column(u32 i) { return element(i) % Columns; }
  static DPREDUCE_INLINE bool holds(u32 i) {
    return (i + 1) * target::kSubGroupSize <= Rows * Columns || element(i) < Rows * Columns;
  }
  static DPREDUCE_INLINE u32 element(u32 i) {
    return i * target::kSubGroupSize + target::item() % target::kSubGroupSize;
  }
};

// A team is Down x Across sub-groups, each with a tile of Rows x Columns.
template <u32 Rows, u32 Columns, u32 Down = 1, u32 Across = 1>
struct TileShape {
  static constexpr u32 kRows = Rows, kColumns = Columns, kDown = Down, kAcross = Across;
  static constexpr u32 kSubGroups = Down * Across;
};

// Makes an operator, as far as this layer needs one, of a function object such as Plus, Times or
// Order<true>. Its states are plain values.
template <class T, class Function>
struct Combine {
  using Value = T;
  template <class V>
  using State = V;

  static DPREDUCE_INLINE void merge(T& state, const T& other) { state = Function{}(state, other); }
};

template <class Op, class Shape, u32 Teams>
class cooperative_reduce {
  static constexpr u32 kNarrowestSlice = 16;
  static_assert(Teams > 0 && (Teams & (Teams - 1)) == 0, "the teams must be a power of two");
  static_assert(Teams == 1 || Shape::kColumns % kNarrowestSlice == 0,
                "a tile's columns must be a multiple of 16");

 public:
  using State = StateOf<Op>;

  // Rows are split first, then columns. Teams that are left without a slice are idle.
  static constexpr u32 kRowSlices = std::gcd(Teams, Shape::kRows);
  static constexpr u32 kColumnSlices =
      std::clamp(Shape::kColumns / kNarrowestSlice, 1u, Teams / kRowSlices);
  static_assert(Shape::kColumns % kColumnSlices == 0, "the slices must be equally wide");
  static constexpr u32 kActiveTeams = kRowSlices * kColumnSlices;

  using Tile = SubGroupTile<State, Shape::kRows, Shape::kColumns>;
  using Slice = SubGroupTile<State, Shape::kRows / kRowSlices, Shape::kColumns / kColumnSlices>;

  // What a call uses, from the bases that it is given.
  static constexpr u32 kBarriers = Teams == 1 ? 0 : Shape::kSubGroups;
  static constexpr u32 kLocalBytes =
      Teams * kBarriers * Shape::kRows * Shape::kColumns * sizeof(Words<State>);
  static_assert(kFirstBarrierId + kBarriers <= kBarrierIds, "a team has too many sub-groups");

  // `position` numbers this sub-group in its team, row by row.
  DPREDUCE_INLINE cooperative_reduce(u32 team, u32 position)
      : team_(Teams == 1 ? 0 : team), position_(position) {}

  // For teams of consecutive sub-groups.
  DPREDUCE_INLINE cooperative_reduce()
      : cooperative_reduce(target::sub_group() / Shape::kSubGroups,
                           target::sub_group() % Shape::kSubGroups) {}

  DPREDUCE_INLINE u32 team() const { return team_; }
  DPREDUCE_INLINE u32 position() const { return position_; }
  DPREDUCE_INLINE bool active() const {
    return kActiveTeams == Teams || team_ % kTeamsPerRow < kColumnSlices;
  }

  // Where the sub-group's tile starts in the team's, and where its slice starts in its tile.
  DPREDUCE_INLINE u32 tile_row() const { return position_ / Shape::kAcross * Shape::kRows; }
  DPREDUCE_INLINE u32 tile_column() const { return position_ % Shape::kAcross * Shape::kColumns; }
  DPREDUCE_INLINE u32 slice_row() const { return team_ / kTeamsPerRow * Slice::kRows; }
  DPREDUCE_INLINE u32 slice_column() const { return team_ % kTeamsPerRow * Slice::kColumns; }

  // Merges the teams' tiles, in the order of their numbers, into the slice of each active one.
  // Every item of the work-group must call it. It uses kLocalBytes from `local` + `local_base`,
  // which is aligned to 4, and kBarriers ids from `barrier_base`. A work-group barrier frees both.
  DPREDUCE_INLINE void operator()(Slice& slice, const Tile& tile, void* local = nullptr,
                                  u32 local_base = 0, u32 barrier_base = kFirstBarrierId,
                                  bool named_barriers = true) const {
    if constexpr (Teams == 1) {
      slice = tile;
    } else {
      Word* const copies = reinterpret_cast<Word*>(static_cast<char*>(local) + local_base) +
                           position_ * Teams * kCopyWords;
      Word* const own = copies + team_ * kCopyWords + Tile::element(0);
      DPREDUCE_UNROLL
      for (u32 i = 0; i < Tile::kPerItem; ++i) {
        if (Tile::holds(i)) put(own + i * target::kSubGroupSize, tile.values[i]);
      }
      // Idle teams wait too: racecheck does not take a bare arrival to publish their stores.
      const NamedBarrier barrier{barrier_base + position_, Teams, named_barriers};
      barrier.arrive();
      const Word* const corner = copies + slice_row() * Shape::kColumns + slice_column();
      barrier.wait();
      if (active()) merge_copies(slice, corner);
    }
  }

 private:
  // A caller may keep other types in the same local memory at other times.
  typedef u32 __attribute__((may_alias)) Word;
  static constexpr u32 kTeamsPerRow = Teams / kRowSlices;
  // A copy is stored word by word, so that neighbouring items use different banks.
  static constexpr u32 kElements = Shape::kRows * Shape::kColumns;
  static constexpr u32 kCopyWords = kElements * Words<State>::kCount;

  static DPREDUCE_INLINE void put(Word* first, const State& state) {
    const auto packed = Words<State>::of(state);
    DPREDUCE_UNROLL
    for (int w = 0; w < Words<State>::kCount; ++w) first[w * kElements] = packed.words[w];
  }

  static DPREDUCE_INLINE State get(const Word* first) {
    return Words<State>::made_of([=](int w) DPREDUCE_LAMBDA { return u32{first[w * kElements]}; });
  }

  static DPREDUCE_INLINE void merge_copies(Slice& slice, const Word* corner) {
    // Merging a large state takes much code and many registers.
    constexpr u32 kUnroll = sizeof(State) <= (target::kSubGroupSize == 32 ? 8 : 4) ? Teams : 1;
    // Intel's compiler unrolls any loop whose length it knows. There are never fewer items.
    const u32 copies = kUnroll == 1 && kFewRegisters ? lesser(Teams, target::items()) : Teams;
    DPREDUCE_UNROLL
    for (u32 i = 0; i < Slice::kPerItem; ++i) {
      if (!Slice::holds(i)) continue;
      // In a slice of whole rows, an item's values lie a constant distance apart.
      const Word* const first = kColumnSlices == 1
                                    ? corner + Slice::element(0) + i * target::kSubGroupSize
                                    : corner + Slice::row(i) * Shape::kColumns + Slice::column(i);
      State merged = get(first);
#pragma unroll kUnroll
      for (u32 copy = 1; copy < copies; ++copy) Op::merge(merged, get(first + copy * kCopyWords));
      slice.values[i] = merged;
    }
  }

  u32 team_, position_;
};

}  // namespace dpreduce
