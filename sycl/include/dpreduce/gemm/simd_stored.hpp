// The CPU kernels that start from memory: the epilogue of stored tiles, and the last merge.
#pragma once

#include <dpreduce/gemm/simd_epilogue.hpp>

namespace dpreduce::gemm {

template <class T>
struct SimdStoredTiles {
  using Epilogue = SimdEpilogue<T>;
  struct Memory {
    alignas(64) T sums[Epilogue::kBatch * Epilogue::kPitch];
  };

  template <class Stop = NeverStop>
  static DPREDUCE_INLINE void run(const Buffers& buffers, const Call& call, const Problem& problem,
                                  i64 number, Memory& memory, Stop stop = {}) {
    const Job<T> job = find_job<T, false>(call, problem, number);
    Epilogue epilogue(buffers, job, problem);
    T* const sums = memory.sums;
    for (i64 first = 0; first < job.columns; first += Epilogue::kBatch) {
      if (first % 4096 == 0 && first && stop()) return;
      const int count = lesser<i64>(job.columns - first, Epilogue::kBatch);
      epilogue.read(sums, buffers.a + job.a, problem.a, first, count);
      for (i64 copy = 1; copy < job.depth; ++copy) {
        epilogue.add(sums, 1, buffers.a + job.a + copy * problem.copy_stride, problem.a, first,
                     count);
      }
      epilogue.take(sums, first, count);
    }
    epilogue.finish();
  }
};

template <class T>
class SimdMerge {
  template <class Op>
  struct Nothing {};

 public:
  using Memory = PerReducer<T, Nothing>;

  template <class Stop = NeverStop>
  static DPREDUCE_INLINE void run(const Buffers& buffers, const Call& call, const Problem& problem,
                                  i64 number, Memory& memory, Stop = {}) {
    const Job<T> job = find_job<T, false>(call, problem, number);
    with_reducer(problem.reducer, memory, [&](auto op, auto&) DPREDUCE_LAMBDA {
      using Op = decltype(op);
      for (i64 row = 0; row < job.rows; ++row) {
        deliver<Op>(
            buffers.out + job.out + row * problem.out.strides.row,
            gather_states<Op>(buffers.a + job.a + row * problem.a.strides.row, 0, 1, job.columns),
            problem);
      }
    });
  }
};

}  // namespace dpreduce::gemm
