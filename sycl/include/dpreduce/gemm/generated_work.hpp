// What a product is told when its epilogue is generated. _plans/gemm/generated.py packs it.
#pragma once

#include <dpreduce/frame.hpp>
#include <dpreduce/gemm/problem.hpp>
#include <dpreduce/order/top_work.hpp>

namespace dpreduce::gemm {

// From one column of a CPU's tile to the next.
constexpr i64 kTilePitchBytes = 1024 + 64;

// What becomes of the epilogue's values. Only a GPU's kernel keeps the least of each row.
enum class Ending : u32 { kStores, kReduces, kKeepsLeast };

struct GeneratedWork {
  Pass pass;
  // Three of its operands only give strides: `c` those of a CPU's tile, `index` those of the
  // loader's positions, and `out` those of the results' places, where a column is a whole job.
  Problem problem;
  i64 unit;  // bytes from one position to the next, on a CPU
  // For the least keys. A place is then the number of a list, and the strides of `c` count columns.
  // `extra` takes the indices, or the lists themselves if a merge follows.
  order::TopWork top;
};

}  // namespace dpreduce::gemm
