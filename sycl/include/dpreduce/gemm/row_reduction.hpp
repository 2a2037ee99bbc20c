// Reduces the rows of a tile that lies in the registers of a team.
#pragma once

#include <dpreduce/gemm/item_grid.hpp>
#include <dpreduce/sub_group.hpp>

namespace dpreduce::gemm {
namespace detail {

// Two items swap the rows that each does not keep, so Count rows cost Count - 1 exchanges.
template <class Op, u32 Count, class ItemRow, class Grid>
DPREDUCE_INLINE StateOf<Op> deal_rows(const ItemRow* rows, const Grid& grid) {
  StateOf<Op> state = identity_of<Op>();
  if constexpr (Count == 1) {
    Op::absorb(state, rows->values, [&](u32 c) DPREDUCE_LAMBDA { return i64{grid.column(c)}; });
  } else {
    using Packed = Words<StateOf<Op>>;
    const Packed early = Packed::of(deal_rows<Op, Count / 2>(rows, grid));
    const Packed late = Packed::of(deal_rows<Op, Count / 2>(rows + Count / 2, grid));
    const bool keeps_late = grid.seat_across() & Count / 2;
    Packed kept, sent;
    DPREDUCE_UNROLL
    for (int w = 0; w < Packed::kCount; ++w) {
      const u32 a = early.words[w], b = late.words[w];
      kept.words[w] = keeps_late ? b : a;
      sent.words[w] = keeps_late ? a : b;
    }
    state = kept.state();
    Op::merge(state, exchange(sent.state(), Grid::mask_of(Count / 2)));
  }
  return state;
}

}  // namespace detail

// Gives each item the state of its row number seat_across() % Count, over the tile's whole width.
template <class Op, class ItemRow, u32 Count, class Grid>
DPREDUCE_INLINE StateOf<Op> reduce_rows(const ItemRow (&rows)[Count], const Grid& grid) {
  StateOf<Op> state = detail::deal_rows<Op, Count>(rows, grid);
  DPREDUCE_UNROLL
  for (u32 bit = Count; bit < Grid::kAcross; bit *= 2) {
    Op::merge(state, exchange(state, Grid::mask_of(bit)));
  }
  return state;
}

}  // namespace dpreduce::gemm
