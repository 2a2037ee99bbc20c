// Where a work-group's tile lies in a matrix, whose edges may cut it.
#pragma once

#include <dpreduce/lanes.hpp>

namespace dpreduce {

struct TilePlace {
  i64 top, left;      // the tile's first row and column
  i64 rows, columns;  // of the whole matrix

  DPREDUCE_INLINE bool in_matrix(i64 row, i64 column) const {
    return row < rows && column < columns;
  }
};

}  // namespace dpreduce
