// The tiles of a product of float16 or bfloat16 on a GPU's matrix units. Stages of both operands go
// round a ring in local memory, which is filled ahead of the multiplications, also from one tile to
// the next. With two teams, each takes half of every stage's depth, and they meet in
// cooperative_reduce.
#pragma once

#include <dpreduce/cooperative.hpp>
#include <dpreduce/gemm/matrix_loader.hpp>

namespace dpreduce::gemm {

// _kernels/matrix_shapes.py lists the instances.
template <class Element, class Unit, u32 Columns, u32 Teams, u32 Stages>
class MatrixTiles {
  static constexpr u32 kSubGroups = kMaxGroupSize / target::kSubGroupSize / Teams;  // of a team
  static constexpr u32 kTiles = Columns / matrix::kColumns, kDepth = matrix::kBlockSide;
  // A stage is free once the multiplications that are still in flight are newer.
  static constexpr u32 kAhead = Stages - 1 - Unit::kInFlight;

 public:
  static constexpr u32 kRows = kSubGroups * matrix::kRows, kColumns = Columns, kTeams = Teams;
  using Number = Element;
  using Sums = matrix::Sums;
  static constexpr u32 kSharedTiles = kTiles / Teams;
  using Share = Sums[kSharedTiles];  // what a sub-group has of a tile, once the teams have met

  // Where this sub-group's share starts in the tile.
  static DPREDUCE_INLINE u32 first_row() {
    return target::sub_group() % kSubGroups * matrix::kRows;
  }
  static DPREDUCE_INLINE i32 first_column() { return team() * (Columns / Teams); }
  static DPREDUCE_INLINE u32 team() { return Teams == 1 ? 0 : target::sub_group() / kSubGroups; }

 private:
  using LoaderOfA = BlockLoader<kRows>;
  using LoaderOfB = BlockLoader<Columns>;
  // Each team gets a row of this shape, and so half of an item's columns.
  using Shape = TileShape<Teams, kTiles / Teams * matrix::kRows * matrix::kColumns, kSubGroups>;
  using Cooperation = cooperative_reduce<Combine<float, Plus>, Shape, Teams>;

 public:
  // `Spare` takes the place of b's stages after the last tile, and `Own` lasts.
  template <class Spare, class Own>
  struct alignas(matrix::kBlockAlignment) Memory {
    char a[Stages * LoaderOfA::kBytes];
    union {
      char b[Stages * LoaderOfB::kBytes];
      Spare spare;
    };
    u32 copies[Teams == 1 ? 4 : Cooperation::kLocalBytes / 4];
    Own own;
    Job<float> job;
  };

  // Calls begin(first column) before each tile of the job in `memory`, and take(share, first
  // column, the job's columns) after it. Then it frees the stages.
  template <class Memory, class Begin, class Take>
  static DPREDUCE_INLINE void each_tile(const Buffers& buffers, const Problem& problem,
                                        bool named_barriers, Memory& memory, Begin begin,
                                        Take take) {
    Ring ring(buffers, problem, memory);
    DPREDUCE_ROLLED
    for (u32 stage = 0; stage < kAhead; ++stage)
      ring.fetch(along_depth(problem.a), along_depth(problem.b));
    DPREDUCE_ROLLED
    for (i32 column = 0; column < ring.columns; column += Columns) {
      begin(column);
      Sums sums[kTiles] = {};
      matrix::with_directions(along_depth(problem.a), along_depth(problem.b),
                              [&](auto a, auto b) DPREDUCE_LAMBDA { multiply(sums, ring, a, b); });
      Share share;
      merge_teams(share, sums, named_barriers, memory.copies);
      take(share, column, ring.columns);
    }
    target::barrier();
  }

 private:
  // Where the copies have got to. If all of a's depth fits its stages, it is copied only once.
  struct Ring {
    const Problem& problem;
    const matrix::Local a, b;
    const i32 rows, columns, depth;
    const char *next_a, *next_b;  // the corners of the next stage
    i32 column = 0, step = 0;
    u32 filled = 0, used = 0;  // the next stages

    template <class Memory>
    DPREDUCE_INLINE Ring(const Buffers& buffers, const Problem& problem, Memory& memory)
        : problem(problem),
          a(matrix::as_local(memory.a)),
          b(matrix::as_local(memory.b)),
          rows(memory.job.rows),
          columns(memory.job.columns),
          depth(memory.job.depth),
          next_a(buffers.a + memory.job.a),
          next_b(buffers.b + memory.job.b) {}

    DPREDUCE_INLINE bool keeps_a() const { return depth <= i32{Stages * kDepth}; }
    DPREDUCE_INLINE matrix::Local stage_of_a(u32 stage, u32 at) const {
      return a + (keeps_a() ? at / kDepth : stage) * LoaderOfA::kBytes;
    }

    DPREDUCE_INLINE void fetch(bool a_direction, bool b_direction) {
      if (column < columns) {
        const Strides &of_a = problem.a.strides, &of_b = problem.b.strides;
        if (!column || !keeps_a()) {
          LoaderOfA::fetch(stage_of_a(filled, step), problem.a, a_direction, next_a, rows,
                           depth - step, target::item());
        }
        LoaderOfB::fetch(b + filled * LoaderOfB::kBytes, problem.b, b_direction, next_b,
                         columns - column, depth - step, target::item());
        step += kDepth, next_a += kDepth * of_a.column, next_b += kDepth * of_b.column;
        if (step >= depth) {
          next_a -= step * of_a.column;
          next_b += Columns * of_b.row - step * of_b.column;
          step = 0, column += Columns;
        }
        filled = filled + 1 < Stages ? filled + 1 : 0;
      }
      matrix::close_copies();
    }
  };

  static DPREDUCE_INLINE bool along_depth(const Operand& x) { return !x.rows_are_closer; }

  template <class A, class B>
  static DPREDUCE_INLINE void multiply(Sums (&sums)[kTiles], Ring& ring, A a, B b) {
    constexpr i32 kShare = kDepth / Teams;
    const i32 first = team() * kShare;
    i32 step = 0;
    DPREDUCE_ROLLED
    do {
      matrix::await_copies<kAhead - 1>();
      Unit::publish_blocks();
      target::barrier();
      const u32 left = greater(lesser(ring.depth - step - first, kShare), 0);
      Unit::template start<Element>(sums, ring.stage_of_a(ring.used, step),
                                    ring.b + ring.used * LoaderOfB::kBytes, first_row(), first,
                                    (left + matrix::kDepth - 1) / matrix::kDepth, a, b);
      ring.used = ring.used + 1 < Stages ? ring.used + 1 : 0;
      ring.fetch(a, b);
      Unit::template await<Unit::kInFlight>(sums);
    } while ((step += kDepth) < ring.depth);
    if constexpr (Unit::kInFlight > 0) Unit::template await<0>(sums);
  }

  // The barrier of the next tile's first stage frees the copies.
  static DPREDUCE_INLINE void merge_teams(Share& share, const Sums (&sums)[kTiles],
                                          bool named_barriers, u32* copies) {
    typename Cooperation::Slice slice;
    const Cooperation cooperation;
    cooperation(slice, bit_cast<typename Cooperation::Tile>(sums), copies, 0, kFirstBarrierId,
                named_barriers);
    __builtin_memcpy(share, &slice, sizeof share);
  }
};

}  // namespace dpreduce::gemm
