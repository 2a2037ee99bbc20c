// What a CPU's product is told when its epilogue is generated. _plans/gemm/generated.py packs it.
#pragma once

#include <dpreduce/frame.hpp>
#include <dpreduce/gemm/problem.hpp>

namespace dpreduce::gemm {

// From one column of a tile to the next.
constexpr i64 kTilePitchBytes = 1024 + 64;

enum class Ending : u32 { kStores, kReduces };

struct GeneratedWork {
  Pass pass;
  // Three of its operands only give strides: `c` those of the tile, `index` those of the loader's
  // positions, and `out` those of the results' places, where a column is a whole job.
  Problem problem;
  i64 unit;  // bytes from one position to the next
};

}  // namespace dpreduce::gemm
