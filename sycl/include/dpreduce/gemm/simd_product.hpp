// The product on a CPU. A job packs blocks of both operands into the second-level cache, and
// multiplies them a few columns at a time in vector registers.
#pragma once

#include <dpreduce/gemm/simd_epilogue.hpp>

namespace dpreduce::gemm {

template <class T>
class SimdProduct {
  using V = simd::Native<T>;
  using Epilogue = SimdEpilogue<T>;
  // Two vectors for each column fill the registers: AVX-512 has 32, and the others count on 16.
  static constexpr int kInRegisters = sizeof(V) == 64 ? 12 : 6;
  static constexpr int kColumns = 96, kDepth = 128, kPitch = Epilogue::kPitch;
  static constexpr int kPadding = 64 / sizeof(T);
  // b keeps the order that it has in memory, since its elements are read singly.
  static constexpr int kColumnPitch = kDepth + kPadding, kStepPitch = kColumns + kPadding;
  static_assert(kColumns % kInRegisters == 0 && kColumns % kStrip<T> == 0);

 public:
  static DPREDUCE_INLINE void run(const Buffers& buffers, const Call& call, const Problem& problem,
                                  i64 number) {
    const Job<T> job = find_job<T, true>(call, problem, number);
    Epilogue epilogue(buffers, job, problem);
    alignas(64) T a[Epilogue::kRows * kDepth], b[kDepth * kStepPitch], sums[kColumns * kPitch];
    static_assert(kColumns * kColumnPitch <= kDepth * kStepPitch);
    const Strides &from_a = problem.a.strides, &from_b = problem.b.strides;
    const int rows = job.rows;

    for (i64 first = 0; first < job.columns; first += kColumns) {
      const int columns = lesser<i64>(job.columns - first, kColumns);
      i64 done = 0;
      do {
        const int depth = lesser<i64>(job.depth - done, kDepth);
        if (first == 0 || job.depth > kDepth) {
          pack<T>(
              {a, kStrip<T>, depth * kStrip<T>},
              {buffers.a + job.a + done * from_a.column, from_a.column, from_a.row, depth, rows},
              problem.a.format);
        }
        const char* const block = buffers.b + job.b + first * from_b.row + done * from_b.column;
        if (problem.b.rows_are_closer) {
          pack<T>({b, kStepPitch}, {block, from_b.column, from_b.row, depth, columns},
                  problem.b.format);
          multiply<1, kStepPitch>(sums, a, b, rows, columns, depth, done > 0);
        } else {
          pack<T>({b, kColumnPitch}, {block, from_b.row, from_b.column, columns, depth},
                  problem.b.format);
          multiply<kColumnPitch, 1>(sums, a, b, rows, columns, depth, done > 0);
        }
        done += depth;
      } while (done < job.depth);
      for (int c = 0; c < columns; c += Epilogue::kBatch) {
        epilogue.take(sums + c * kPitch, first + c, lesser(columns - c, Epilogue::kBatch));
      }
    }
    epilogue.finish();
  }

 private:
  template <int ColumnPitch, int StepPitch>
  static DPREDUCE_NOINLINE void multiply(T* sums, const T* a, const T* b, int rows, int columns,
                                         int depth, bool adds) {
    const auto sweep = [&](auto count, int column) DPREDUCE_LAMBDA {
      for (int row = 0; row < rows; row += kStrip<T>) {
        multiply_strip<count, ColumnPitch, StepPitch>(sums + column * kPitch + row, a + row * depth,
                                                      b + column * ColumnPitch, depth, adds);
      }
    };
    int column = 0;
    for (; column + kInRegisters <= columns; column += kInRegisters) {
      sweep(std::integral_constant<int, kInRegisters>{}, column);
    }
    for (; column + 4 <= columns; column += 4) sweep(std::integral_constant<int, 4>{}, column);
    for (; column < columns; ++column) sweep(std::integral_constant<int, 1>{}, column);
  }

  // Each block of depth starts from zero, which also keeps a long sum accurate.
  template <int Count, int ColumnPitch, int StepPitch>
  static DPREDUCE_INLINE void multiply_strip(T* sums, const T* a, const T* b, int depth,
                                             bool adds) {
    V low[Count], high[Count];
    DPREDUCE_UNROLL
    for (int c = 0; c < Count; ++c) low[c] = high[c] = V{};
    _Pragma("GCC unroll 4") for (int step = 0; step < depth;
                                 ++step, a += kStrip<T>, b += StepPitch) {
      const V from_low = get<V>(a), from_high = get<V>(a + kLanes<V>);
      DPREDUCE_UNROLL
      for (int c = 0; c < Count; ++c) {
        low[c] += from_low * b[c * ColumnPitch];
        high[c] += from_high * b[c * ColumnPitch];
      }
    }
    if (adds) {
      DPREDUCE_UNROLL
      for (int c = 0; c < Count; ++c) {
        low[c] += get<V>(sums + c * kPitch);
        high[c] += get<V>(sums + c * kPitch + kLanes<V>);
      }
    }
    DPREDUCE_UNROLL
    for (int c = 0; c < Count; ++c) {
      put(sums + c * kPitch, low[c]);
      put(sums + c * kPitch + kLanes<V>, high[c]);
    }
  }
};

}  // namespace dpreduce::gemm
