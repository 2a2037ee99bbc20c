// A team's share of one tile of a product, as cooperative_reduce and reducing_epilogue take it.
#pragma once

#include <dpreduce/cooperative.hpp>
#include <dpreduce/tile_place.hpp>

namespace dpreduce {

// Sums multiply(a(row, k), b(k, column)) over this team's steps k, which the teams take in turn.
// Values beyond the matrix's edges are zero, and nothing is read for them. It uses no local memory
// and no barrier.
template <class T, class Shape, u32 Teams, class A, class B, class Multiply = Times>
DPREDUCE_INLINE auto team_product(const cooperative_reduce<Combine<T, Plus>, Shape, Teams>& split,
                                  const TilePlace& place, i64 depth, A a, B b,
                                  Multiply multiply = {}) {
  using Tile = typename cooperative_reduce<Combine<T, Plus>, Shape, Teams>::Tile;
  const i64 top = place.top + split.tile_row(), left = place.left + split.tile_column();
  Tile tile{};
  for (i64 k = split.team(); k < depth; k += Teams) {
    DPREDUCE_UNROLL
    for (u32 i = 0; i < Tile::kPerItem; ++i) {
      const i64 row = top + Tile::row(i), column = left + Tile::column(i);
      if (Tile::holds(i) && place.in_matrix(row, column)) {
        tile.values[i] += multiply(static_cast<T>(a(row, k)), static_cast<T>(b(k, column)));
      }
    }
  }
  return tile;
}

}  // namespace dpreduce
