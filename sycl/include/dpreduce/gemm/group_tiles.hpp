// The tiles of a product on a GPU. Operands pass through local memory, and each item accumulates a
// square in registers. With several teams, each takes its share of every stage's depth, and they
// then meet in cooperative_reduce.
//
// Both operands have two buffers. A square is 8 x 8 floats on NVIDIA GPUs, and 4 x 4 for doubles
// and on Intel GPUs. With 1, 2 or 4 teams, a tile is 16 x 16, 16 x 8 or 8 x 8 squares, so more
// teams also waste less of a small product on padding.
#pragma once

#include <dpreduce/cooperative.hpp>
#include <dpreduce/gemm/operand_stage.hpp>

namespace dpreduce::gemm {

constexpr u32 kTeamDepth = 8;  // the steps that a team takes of each stage

// How a kernel multiplies. The first two must be constants by the time that it is linked.
struct Manner {
  bool differences;  // it adds (a - b)² in place of a b, which gives squared distances
  u32 steps;         // kTeamDepth, or the whole depth if that is less
  bool named_barriers;
};

template <class Element, class T, u32 Teams>
class GroupTiles {
  // _plans/gemm/planner/tiles.py repeats these shapes.
  static constexpr u32 kSide = kFewRegisters || sizeof(T) == 8 ? 4 : 8;

 public:
  using Grid = ItemGrid < Teams < 4 ? 16 : 8, Teams<2 ? 16 : 8, kSide>;
  using ItemRow = Row<T, kSide>;
  using Share = ItemRow[kSide / Teams];  // what an item has of a tile, once the teams have met

 private:
  static_assert(Grid::kItems * Teams == kMaxGroupSize);
  static constexpr u32 kDepth = Teams * kTeamDepth;
  // Four rows of each item meet at a time, or the copies would not fit local memory.
  using Shape = TileShape<4, kSide * target::kSubGroupSize, Grid::kItems / target::kSubGroupSize>;
  using Cooperation = cooperative_reduce<Combine<T, Plus>, Shape, Teams>;

  using LoaderOfA = StageLoader<Element, T, Grid::kRows, kDepth>;
  using LoaderOfB = StageLoader<Element, T, Grid::kColumns, kDepth>;
  struct Stages {
    Stage<T, Grid::kRows, kDepth> a;
    Stage<T, Grid::kColumns, kDepth> b;
  };

 public:
  union Memory {
    Stages stages[2];
    u32 copies[Teams == 1 ? 1 : Cooperation::kLocalBytes / 4];
  };

  // Calls take(share, first column) for each tile of the job that is held.
  template <class Take>
  static DPREDUCE_INLINE void each_tile(const Buffers& buffers, const Problem& problem,
                                        Manner manner, const JobMemory<T>& held, Memory& memory,
                                        Take take) {
    const Job<T>& job = held.job;
    typename LoaderOfA::Fours of_a = {};
    typename LoaderOfB::Fours of_b = {};
    LoaderOfA a(problem.a, held, of_a);
    LoaderOfB b(problem.b, held, of_b);
    i64 unfetched = 0;
    const auto fetch = [&]() DPREDUCE_LAMBDA {
      const u32 depth = lesser<i64>(unfetched, kDepth);
      a.fetch(depth);
      b.fetch(depth);
      unfetched -= depth;
    };
    const auto begin_tile = [&](i64 column) DPREDUCE_LAMBDA {
      a.aim(buffers.a + job.a, job.rows);
      b.aim(buffers.b + job.b + column * problem.b.strides.row, job.columns - column);
      unfetched = column < job.columns ? job.depth : 0;
      fetch();
    };

    // With registers to spare, a tile's first loads are in flight during the epilogue before it.
    if constexpr (!kFewRegisters) begin_tile(0);
    u32 current = 0;
    DPREDUCE_ROLLED
    for (i64 column = 0; column < job.columns; column += Grid::kColumns) {
      if constexpr (kFewRegisters) begin_tile(column);
      ItemRow sums[kSide] = {};
      // With two buffers, one barrier a stage is enough.
      DPREDUCE_ROLLED
      for (bool more = true; more; current ^= 1) {
        a.deposit(memory.stages[current].a);
        b.deposit(memory.stages[current].b);
        target::barrier();
        more = unfetched > 0;
        if (more) fetch();
        const Grid grid{held.loop_item()};
        if (manner.differences) {
          multiply<true>(sums, memory.stages[current], grid, manner.steps);
        } else {
          multiply<false>(sums, memory.stages[current], grid, manner.steps);
        }
      }
      if constexpr (!kFewRegisters) begin_tile(column + Grid::kColumns);
      Share share;
      merge_teams(share, sums, manner.named_barriers, held, memory);
      take(share, column);
    }
  }

 private:
  template <bool Differences>
  static DPREDUCE_INLINE void multiply(ItemRow (&sums)[kSide], const Stages& stages, Grid grid,
                                       u32 steps) {
    const u32 first = Teams == 1 ? 0 : grid.team() * kTeamDepth;
    constexpr u32 kUnroll = kFewRegisters ? 1 : kTeamDepth;
#pragma unroll kUnroll
    for (u32 step = 0; step < kTeamDepth; ++step) {
      if (step == steps) break;
      Vec<T, 4> down[kSide / 4], across[kSide / 4];
      DPREDUCE_UNROLL
      for (u32 i = 0; i < kSide / 4; ++i) {
        down[i] = stages.a.four(first + step, grid.row(4 * i));
        across[i] = stages.b.four(first + step, grid.column(4 * i));
      }
      DPREDUCE_UNROLL
      for (u32 r = 0; r < kSide; ++r) {
        DPREDUCE_UNROLL
        for (u32 c = 0; c < kSide; ++c) {
          if constexpr (Differences) {
            const T difference = down[r / 4][r % 4] - across[c / 4][c % 4];
            sums[r].values[c] += difference * difference;
          } else {
            sums[r].values[c] += down[r / 4][r % 4] * across[c / 4][c % 4];
          }
        }
      }
    }
  }

  static DPREDUCE_INLINE void merge_teams(Share& share, const ItemRow (&sums)[kSide],
                                          bool named_barriers, const JobMemory<T>& held,
                                          Memory& memory) {
    DPREDUCE_UNROLL
    for (u32 row = 0; row < kSide; row += 4) {
      typename Cooperation::Tile tile;
      typename Cooperation::Slice slice;
      DPREDUCE_UNROLL
      for (u32 i = 0; i < tile.kPerItem; ++i)
        tile.values[i] = sums[row + i / kSide].values[i % kSide];
      if constexpr (Teams > 1) target::barrier();
      const Grid grid{held.fresh_item()};
      const Cooperation cooperation(grid.team(), grid.item % Grid::kItems / target::kSubGroupSize);
      cooperation(slice, tile, memory.copies, 0, kFirstBarrierId, named_barriers);
      DPREDUCE_UNROLL
      for (u32 i = 0; i < slice.kPerItem; ++i) {
        share[row / Teams + i / kSide].values[i % kSide] = slice.values[i];
      }
    }
    if constexpr (Teams > 1) target::barrier();
  }
};

}  // namespace dpreduce::gemm
