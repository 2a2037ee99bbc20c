// The ready-made product on a GPU.
#pragma once

#include <dpreduce/gemm/group_epilogue.hpp>
#include <dpreduce/gemm/group_tiles.hpp>

namespace dpreduce::gemm {

template <class Element, class T, u32 Teams, bool Differences = false>
class GroupProduct {
  using Tiles = GroupTiles<Element, T, Teams>;
  using Epilogue = GroupEpilogue<Element, T, typename Tiles::Grid, Teams>;

 public:
  struct Memory : EpilogueMemory<T> {
    typename Tiles::Memory tiles;
  };

  static DPREDUCE_INLINE void run(const Buffers& buffers, const Call& call, const Problem& problem,
                                  Memory& memory) {
    memory.template start<true>(call, problem);
    const Manner manner{Differences, kTeamDepth, problem.named_barriers != 0};
    Tiles::each_tile(buffers, problem, manner, memory, memory.tiles,
                     [&](typename Tiles::Share& share, i64 column) DPREDUCE_LAMBDA {
                       Epilogue(buffers, problem, memory).take(share, column);
                     });
    Epilogue(buffers, problem, memory).finish();
  }
};

}  // namespace dpreduce::gemm
