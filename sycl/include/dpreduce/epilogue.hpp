// A reducing epilogue: after the cooperative split, a function of each merged value is reduced
// along the rows or the columns of the work-group's tile, or along both.
//
// An item keeps one state for each value of its slice, and absorbs tile after tile into them. So a
// tile costs no exchange beyond the split's. The states meet once, in local memory, at the end.
#pragma once

#include <dpreduce/cooperative.hpp>
#include <dpreduce/tile_place.hpp>
#include <sycl/sycl.hpp>

namespace dpreduce {

// kRows gives a result for each row, kColumns one for each column, and kBoth a single one.
enum class Along { kRows, kColumns, kBoth };

namespace detail {

// What the epilogue needs of an operator: a partial result that may hold no elements yet.
template <class Op>
struct Partial {
  StateOf<Op> state = identity_of<Op>();

  DPREDUCE_INLINE void absorb(const SampleOf<Op>& value, i64 index) {
    absorb_one<Op>(state, value, index);
  }
  DPREDUCE_INLINE void merge(const Partial& other) { Op::merge(state, other.state); }
};

// A function object has no known identity, so a flag says whether there is a value.
template <class T, class Function>
struct Partial<Combine<T, Function>> {
  T state{};
  u32 filled = 0;

  DPREDUCE_INLINE void absorb(const T& value, i64) { merge({value, 1}); }
  DPREDUCE_INLINE void merge(const Partial& other) {
    if (!other.filled) return;
    state = filled ? static_cast<T>(Function{}(state, other.state)) : other.state;
    filled = 1;
  }
};

}  // namespace detail

template <class Split, class Op, Along Direction>
class reducing_epilogue;

template <class Merge, class Shape, u32 Teams, class Op, Along Direction>
class reducing_epilogue<cooperative_reduce<Merge, Shape, Teams>, Op, Direction> {
  using Split = cooperative_reduce<Merge, Shape, Teams>;
  using Partial = detail::Partial<Op>;
  using Packed = Words<Partial>;

 public:
  using Tile = typename Split::Tile;
  using Slice = typename Split::Slice;
  using State = StateOf<Op>;

  // The work-group's tile, and its sub-groups.
  static constexpr u32 kRows = Shape::kDown * Shape::kRows;
  static constexpr u32 kColumns = Shape::kAcross * Shape::kColumns;
  static constexpr u32 kSubGroups = Teams * Shape::kSubGroups;

  // The size of a work-group. Host code cannot see the width that NVIDIA's kernels are built for.
  static size_t items(const sycl::device& device) {
    const bool nvidia = device.get_backend() == sycl::backend::ext_oneapi_cuda;
    return kSubGroups * (nvidia ? 32 : target::kSubGroupSize);
  }

  // The split's copies and the final states take turns in the same memory.
  static constexpr u32 kLocalBytes =
      std::max<u32>(Split::kLocalBytes, sizeof(Packed) * kRows * kColumns);

  // `local` is aligned to 4. It and the split's barrier ids must be free when add() or finish()
  // starts, and are free again when it returns.
  DPREDUCE_INLINE reducing_epilogue(const Split& split, void* local,
                                    u32 barrier_base = kFirstBarrierId, bool named_barriers = true)
      : split_(split),
        local_(static_cast<Word*>(local)),
        barrier_base_(barrier_base),
        named_barriers_(named_barriers) {}

  // Merges the teams' tiles, and absorbs function(value, row, column) for each value in the matrix.
  // Every item of the work-group must call it. The slice that it returns can feed add_merged().
  template <class Function>
  DPREDUCE_INLINE Slice add(const Tile& tile, const TilePlace& place, Function function) {
    Slice slice{};
    split_(slice, tile, local_, 0, barrier_base_, named_barriers_);
    // Without this, a quick team could store its next tile over a copy that is still being read.
    if constexpr (Teams > 1) target::barrier();
    add_merged(slice, place, function);
    return slice;
  }

  // The same for a slice that is merged already. It uses no local memory and no barrier.
  template <class Function>
  DPREDUCE_INLINE void add_merged(const Slice& slice, const TilePlace& place, Function function) {
    first_result_ = kept(place.top, place.left);
    end_of_results_ = Direction == Along::kBoth ? 1 : kept(place.rows, place.columns);
    DPREDUCE_UNROLL
    for (u32 i = 0; i < Slice::kPerItem; ++i) {
      const i64 row = place.top + row_in_tile(i), column = place.left + column_in_tile(i);
      if (owns(i) && place.in_matrix(row, column)) {
        partials_[i].absorb(function(slice.values[i], row, column),
                            reduced(row, column, place.columns));
      }
    }
  }

  // Calls store(index, state) in one item for each result, and starts afresh. The index is the
  // result's row or column in the matrix, or 0. Every item of the work-group must call it.
  template <class Store>
  DPREDUCE_INLINE void finish(Store store) {
    // The active teams' slices cover the tile, so each slot is written exactly once.
    DPREDUCE_UNROLL
    for (u32 i = 0; i < Slice::kPerItem; ++i) {
      const u32 row = row_in_tile(i), column = column_in_tile(i);
      if (owns(i)) put(kept(row, column) * kLength + reduced(row, column, kColumns), partials_[i]);
      partials_[i] = Partial{};
    }
    target::barrier();
    // The sub-groups take the results in turn, and all make every round, since it has shuffles.
    DPREDUCE_ROLLED
    for (u32 first = 0; first < kResults; first += kSubGroups) {
      const u32 result = first + target::sub_group();
      const bool wanted = result < kResults && first_result_ + result < end_of_results_;
      const Partial total = merge_slots(result * kLength, wanted ? kLength : 0);
      if (wanted && lane() == 0) store(first_result_ + result, total.state);
    }
    end_of_results_ = 0;
    target::barrier();
  }

 private:
  // A caller may keep other types in the same local memory at other times.
  typedef u32 __attribute__((may_alias)) Word;
  static constexpr u32 kSlots = kRows * kColumns;
  static constexpr u32 kResults = Direction == Along::kRows      ? kRows
                                  : Direction == Along::kColumns ? kColumns
                                                                 : 1;
  static constexpr u32 kLength = kSlots / kResults;

  // The result that an element belongs to, and its index among that result's elements.
  template <class Index>
  static DPREDUCE_INLINE Index kept(Index row, Index column) {
    return Direction == Along::kRows ? row : Direction == Along::kColumns ? column : 0;
  }
  template <class Index>
  static DPREDUCE_INLINE Index reduced(Index row, Index column, Index columns) {
    if constexpr (Direction == Along::kBoth) return row * columns + column;
    return Direction == Along::kRows ? column : row;
  }

  static DPREDUCE_INLINE u32 lane() { return target::item() % target::kSubGroupSize; }
  DPREDUCE_INLINE bool owns(u32 i) const { return split_.active() && Slice::holds(i); }
  DPREDUCE_INLINE u32 row_in_tile(u32 i) const {
    return split_.tile_row() + split_.slice_row() + Slice::row(i);
  }
  DPREDUCE_INLINE u32 column_in_tile(u32 i) const {
    return split_.tile_column() + split_.slice_column() + Slice::column(i);
  }

  // States lie word by word, so that neighbouring slots use different banks.
  DPREDUCE_INLINE void put(u32 slot, const Partial& partial) const {
    const Packed packed = Packed::of(partial);
    DPREDUCE_UNROLL
    for (int w = 0; w < Packed::kCount; ++w) local_[w * kSlots + slot] = packed.words[w];
  }
  DPREDUCE_INLINE Partial get(u32 slot) const {
    return Packed::made_of([&](int w) DPREDUCE_LAMBDA { return u32{local_[w * kSlots + slot]}; });
  }

  // The whole sub-group must call it.
  DPREDUCE_INLINE Partial merge_slots(u32 first, u32 count) const {
    Partial total;
    DPREDUCE_ROLLED
    for (u32 i = lane(); i < count; i += target::kSubGroupSize) total.merge(get(first + i));
    each_exchange(Team{target::kSubGroupSize, 1},
                  [&](auto partner) DPREDUCE_LAMBDA { total.merge(partner(total)); });
    return total;
  }

  Split split_;
  Word* local_;
  u32 barrier_base_;
  bool named_barriers_;
  i64 first_result_ = 0, end_of_results_ = 0;
  Partial partials_[Slice::kPerItem];
};

}  // namespace dpreduce
