// The GPU kernels that start from memory: the epilogue of stored tiles, and the last merge.
#pragma once

#include <dpreduce/gemm/group_epilogue.hpp>

namespace dpreduce::gemm {

template <class Element, class T>
class GroupStoredTiles {
  using Grid = ItemGrid<16, 16, 4>;
  using Epilogue = GroupEpilogue<Element, T, Grid, 1>;
  using ItemRow = typename Epilogue::ItemRow;

 public:
  using Memory = EpilogueMemory<T>;

  static DPREDUCE_INLINE void run(const Buffers& buffers, const Call& call, const Problem& problem,
                                  Memory& memory) {
    memory.template start<false>(call, problem);
    const Job<T>& job = memory.job;
    const Strides& strides = problem.a.strides;
    DPREDUCE_ROLLED
    for (i64 column = 0; column < job.columns; column += Grid::kColumns) {
      const Grid grid{memory.fresh_item()};
      const i64 first = column + grid.column(0);
      const int rows = lesser<i64>(job.rows - grid.row(0), 4);
      const int columns = lesser<i64>(job.columns - first, 4);
      const char* corner = buffers.a + job.a + grid.row(0) * strides.row + first * strides.column;
      ItemRow sums[4] = {};
      DPREDUCE_ROLLED
      for (i64 copy = 0; copy < job.depth; ++copy, corner += problem.copy_stride) {
        add_square(sums, corner, rows, columns, problem.a);
      }
      Epilogue(buffers, problem, memory).take(sums, column);
    }
    Epilogue(buffers, problem, memory).finish();
  }

 private:
  static DPREDUCE_INLINE void add_square(ItemRow (&sums)[4], const char* corner, int rows,
                                         int columns, const Operand& tiles) {
    const Strides& strides = tiles.strides;
    if constexpr (!std::is_same_v<Element, Mixed>) {
      if (tiles.dense && rows == 4 && columns == 4) {
        const bool transposed = tiles.rows_are_closer;
        DPREDUCE_UNROLL
        for (int i = 0; i < 4; ++i, corner += transposed ? strides.column : strides.row) {
          const auto four = Line<Stored<Element>, 4>::load(corner);
          DPREDUCE_UNROLL
          for (int j = 0; j < 4; ++j) {
            const T value = decode_operand<Element, T>(four[j], tiles.format);
            sums[j].values[i] += transposed ? value : 0;
            sums[i].values[j] += transposed ? 0 : value;
          }
        }
        return;
      }
    }
    each_in_turn(sums, [&](ItemRow& row, int r) DPREDUCE_LAMBDA {
      DPREDUCE_UNROLL
      for (int c = 0; c < 4; ++c) {
        if (r >= rows || c >= columns) continue;
        const char* const address = corner + r * strides.row + c * strides.column;
        row.values[c] += load_term<Element, T>(address, tiles.format);
      }
    });
  }
};

// A work-group finishes job_rows rows, a power of two, and shares its items among them.
template <class T>
struct GroupMerge {
  using Memory = PerReducer<T, LocalStates>;

  static DPREDUCE_INLINE void run(const Buffers& buffers, const Call& call, const Problem& problem,
                                  Memory& memory) {
    const Job<T> job = find_job<T, false>(call, problem, problem.first_job + target::group());
    const Team team{kMaxGroupSize / static_cast<u32>(problem.job_rows), 1};
    const u32 row = target::item() / team.size, member = target::item() % team.size;
    with_reducer(problem.reducer, memory, [&](auto op, auto& states) DPREDUCE_LAMBDA {
      using Op = decltype(op);
      StateOf<Op> state = gather_states<Op>(buffers.a + job.a + row * problem.a.strides.row, member,
                                            team.size, row < job.rows ? job.columns : 0);
      work_group_reduce<Op>(state, team, states);
      if (member == 0 && row < job.rows) {
        deliver<Op>(buffers.out + job.out + row * problem.out.strides.row, state, problem);
      }
    });
  }
};

}  // namespace dpreduce::gemm
