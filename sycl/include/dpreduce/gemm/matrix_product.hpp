// The ready-made product on a GPU's matrix units.
#pragma once

#include <dpreduce/gemm/matrix_epilogue.hpp>
#include <dpreduce/gemm/matrix_tiles.hpp>

namespace dpreduce::gemm {

template <class Tiles>
class MatrixProduct {
  using Element = typename Tiles::Number;
  static constexpr u32 kColumns = Tiles::kColumns;
  // With all of a team's sums at once, an Intel GPU's epilogue would spill.
  static constexpr u32 kPartTiles = kFewRegisters ? 4 : Tiles::kSharedTiles;
  struct Part {
    matrix::Sums tiles[kPartTiles];
  };
  using Epilogue = MatrixEpilogue<Element, kPartTiles>;
  using Biases = float[2][kColumns];  // for a tile and the next

 public:
  using Memory = typename Tiles::template Memory<PerReducer<float, LocalStates>, Biases>;

  static DPREDUCE_INLINE void run(const Buffers& buffers, const Call& call, const Problem& problem,
                                  Memory& memory) {
    if (target::item() == 0) {
      memory.job = find_job<float, true>(call, problem, problem.first_job + target::group());
    }
    target::barrier();
    const Job<float>& job = memory.job;
    Epilogue epilogue(buffers, problem, job);
    u16 bias = fetch_bias(buffers, problem, job, 0);
    const auto staged = [&](u32 column)
                            DPREDUCE_LAMBDA { return memory.own[column / kColumns % 2]; };
    const auto stage_bias = [&](i32 column) DPREDUCE_LAMBDA {
      if (target::item() < kColumns) {
        staged(column)[target::item()] =
            decode<Element, float>(bias) * Epilogue::early_sign(problem);
      }
      bias = fetch_bias(buffers, problem, job, column + kColumns);
    };
    const auto take = [&](typename Tiles::Share& share, i32 column, i32 columns) DPREDUCE_LAMBDA {
      Part parts[Tiles::kSharedTiles / kPartTiles];
      __builtin_memcpy(parts, share, sizeof parts);
      each_in_turn(parts, [&](Part& part, int number) DPREDUCE_LAMBDA {
        const i32 skipped = Tiles::first_column() + number * kPartTiles * matrix::kColumns;
        const i32 first = column + skipped;
        epilogue.take(part.tiles,
                      {Tiles::first_row(), first, columns - first, staged(column) + skipped});
      });
    };
    Tiles::each_tile(buffers, problem, problem.named_barriers, memory, stage_bias, take);
    epilogue.template finish<Tiles::kTeams>(Tiles::first_row(), memory.spare);
  }

 private:
  // It is asked for a tile ahead, so that nothing waits for it.
  static DPREDUCE_INLINE u16 fetch_bias(const Buffers& buffers, const Problem& problem,
                                        const Job<float>& job, i32 first) {
    const i64 column = first + target::item();
    if (!Epilogue::has_bias_by_column(problem) || target::item() >= kColumns) return 0;
    const char* const address = buffers.bias + job.bias + column * problem.bias.strides.column;
    return column < job.columns ? load<u16>(address) : 0;
  }
};

}  // namespace dpreduce::gemm
