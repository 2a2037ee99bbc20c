// A product on a GPU whose epilogue is generated. The frame's `given` and `scratch` are the
// factors.
//
// The registers belong to the product, so what outlives a tile lies in local memory.
#pragma once

#include <dpreduce/gemm/group_tiles.hpp>
#include <dpreduce/gemm/least_keys.hpp>
#include <dpreduce/gemm/tile_loader.hpp>

namespace dpreduce::gemm {

template <class Element, class T, u32 Teams>
class GroupGenerated {
  using Tiles = GroupTiles<Element, T, Teams>;
  using Grid = typename Tiles::Grid;
  using ItemRow = typename Tiles::ItemRow;
  static constexpr u32 kRows = Grid::kSide / Teams;  // of an item

 public:
  static constexpr u32 kWidth = 4, kSharers = Grid::kAcross;  // of an item's lines, and of a row

 private:
  using Values = Piece<T, Grid::kSide, kWidth, Grid::distance(kWidth)>;
  using Key = typename Values::Key;
  using List = LeastKeys<Key, Grid>;

 public:
  using Work = GeneratedWork;
  struct Memory : JobMemory<T> {
    Corner corner;
    typename Tiles::Memory tiles;
  };
  // A link keeps at most one of these two.
  using States = ItemStates;
  struct Lists {
    Key keys[kRows][List::kSlots][kMaxGroupSize];
    i32 columns[kRows][List::kSlots][kMaxGroupSize];

    DPREDUCE_INLINE void put(u32 i, u32 item, const List& list) {
      List::each_slot([&](u32 s) DPREDUCE_LAMBDA {
        keys[i][s][item] = list.keys[s], columns[i][s][item] = list.columns[s];
      });
    }

    DPREDUCE_INLINE List get(u32 i, u32 item) const {
      List list{};
      List::each_slot([&](u32 s) DPREDUCE_LAMBDA {
        list.keys[s] = keys[i][s][item], list.columns[s] = columns[i][s][item];
      });
      return list;
    }
  };

  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, bool has_named_barriers,
                                  Memory& memory, States& states, Lists& lists) {
    const Problem& problem = work.problem;
    const Ending ending = variant_of<Ending>(work.pass);
    const bool reduces = ending == Ending::kReduces;
    const bool keeps = Teams == 1 && ending == Ending::kKeepsLeast;
    const auto self = [&]() DPREDUCE_LAMBDA { return GroupGenerated(frame, work, memory); };
    if (target::item() == 0) {
      memory.hold(find_job<T, true>({}, problem, group_job(work.pass)));
      memory.corner.find(frame.inputs, memory.job.index);
    }
    if (reduces) {
      Operator::start(frame.inputs);
      states.put(target::item(), Operator::identity<u32>());
    }
    DPREDUCE_ROLLED
    for (u32 i = 0; keeps && i < kRows; ++i) {
      lists.put(i, target::item(), List::empty(Grid{target::item()}, work.top.k));
    }
    target::barrier();

    const Manner manner{std::is_same_v<Element, T> && dpreduce_differences(),
                        Teams == 1 ? dpreduce_steps() : kTeamDepth,
                        has_named_barriers && problem.named_barriers};
    Tiles::each_tile({frame.given, frame.scratch}, problem, manner, memory, memory.tiles,
                     [&](typename Tiles::Share& share, i32 column) DPREDUCE_LAMBDA {
                       if (reduces) {
                         self().reduce(share, column, states);
                       } else if (keeps) {
                         self().search(share, column, lists);
                       } else {
                         self().store(share, column);
                       }
                     });
    if (reduces) self().write(states);
    if (keeps) self().write(lists);
  }

 private:
  // There is one for each use, so that nothing of it stays in registers in between.
  DPREDUCE_INLINE GroupGenerated(const Frame& frame, const Work& work, const Memory& memory)
      : frame_(frame), work_(work), memory_(memory), grid_{memory.fresh_item()} {}

  DPREDUCE_INLINE u32 row_of(u32 i) const { return grid_.template shared_row<Teams>(i); }

  DPREDUCE_INLINE Values values_of(const ItemRow& held, u32 i, i32 tile) const {
    const u32 row = row_of(i);
    const i32 column = tile + grid_.column(0);
    const i32 left = row < u32(memory_.job.rows) ? i32(memory_.job.columns) - column : 0;
    const i32 bounded = lesser<i32>(left, dpreduce_most_columns());
    return {frame_.inputs, memory_.corner, held, row, column, bounded};
  }

  DPREDUCE_INLINE i64 place_of(u32 row) const {
    return memory_.job.out + row * work_.problem.out.strides.row;
  }

  DPREDUCE_INLINE void store(const ItemRow (&rows)[kRows], i32 tile) const {
    each_by_halves(
        rows, [&](const ItemRow& row, u32 i) DPREDUCE_LAMBDA { values_of(row, i, tile).store(); });
  }

  // Each item keeps a state for its row number seat_across() % kRows.
  DPREDUCE_INLINE void reduce(const ItemRow (&rows)[kRows], i32 tile, States& states) const {
    State of_tile = deal(rows, 0, tile), state = states.get(grid_.item);
    Operator::merge(state, of_tile);
    states.put(grid_.item, state);
  }

  // As in row_reduction.hpp, two items swap the rows that each does not keep.
  template <u32 Count>
  DPREDUCE_INLINE State deal(const ItemRow (&rows)[Count], u32 first, i32 tile) const {
    State kept = Operator::identity<u32>();
    if constexpr (Count == 1) {
      values_of(rows[0], first, tile).absorb(kept);
    } else {
      State sent = kept;
      const bool keeps_late = grid_.seat_across() & Count / 2;
      each_half(rows, [&](const auto& half, u32 number) DPREDUCE_LAMBDA {
        const State found = deal(half, first + number * (Count / 2), tile);
        each_word([&](u32 w) DPREDUCE_LAMBDA {
          kept.words[w] = keeps_late == bool(number) ? found.words[w] : kept.words[w];
          sent.words[w] = keeps_late == bool(number) ? sent.words[w] : found.words[w];
        });
      });
      merge_across(kept, sent, Grid::mask_of(Count / 2));
    }
    return kept;
  }

  DPREDUCE_INLINE void write(const States& states) const {
    State state = states.get(grid_.item);
    DPREDUCE_ROLLED
    for (u32 bit = kRows; bit < Grid::kAcross; bit *= 2)
      merge_across(state, state, Grid::mask_of(bit));
    const u32 row = row_of(grid_.seat_across() % kRows);
    if (grid_.seat_across() < kRows && row < memory_.job.rows)
      Operator::write(frame_.out, place_of(row), state);
  }

  // The barriers between tiles let an item read the worst key where the first seat left it.
  DPREDUCE_INLINE void search(const ItemRow (&rows)[kRows], i32 tile, Lists& lists) const {
    each_by_halves(rows, [&](const ItemRow& row, u32 i) DPREDUCE_LAMBDA {
      const Values values = values_of(row, i, tile);
      Key keys[Grid::kSide];
      values.make_keys(keys);
      if (!List::any_enters(keys, lists.keys[i][0][grid_.first_across()])) return;
      List list = lists.get(i, grid_.item);
      list.template take<Values>(keys, values.column, grid_);
      target::sub_group_barrier();
      lists.put(i, grid_.item, list);
    });
  }

  DPREDUCE_INLINE void write(const Lists& lists) const {
    DPREDUCE_ROLLED
    for (u32 i = 0; i < kRows && row_of(i) < memory_.job.rows; ++i) {
      lists.get(i, grid_.item).write(frame_, work_.top, place_of(row_of(i)), memory_.job.c, grid_);
    }
  }

  const Frame& frame_;
  const Work& work_;
  const Memory& memory_;
  const Grid grid_;
};

}  // namespace dpreduce::gemm
