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
  // About 300 KB, which is too much for the stacks of some host threads.
  struct Memory {
    alignas(64) T a[Epilogue::kRows * kDepth];
    alignas(64) T b[kDepth * kStepPitch];
    alignas(64) T sums[kColumns * kPitch];
  };

  template <class Stop = NeverStop>
  static DPREDUCE_INLINE void run(const Buffers& buffers, const Call& call, const Problem& problem,
                                  i64 number, Memory& memory, Stop stop = {}) {
    const Job<T> job = find_job<T, true>(call, problem, number);
    Epilogue epilogue(buffers, job, problem);
    T *const a = memory.a, *const b = memory.b, *const sums = memory.sums;
    static_assert(kColumns * kColumnPitch <= kDepth * kStepPitch);
    const Strides &from_a = problem.a.strides, &from_b = problem.b.strides;
    const int rows = job.rows;
    const char* const start_of_b = buffers.b + job.b;
    // Where b's depth is contiguous it is read where it lies. Few rows then leave room for deeper
    // blocks, whose runs are long enough for the hardware's prefetchers.
    const bool in_place =
        from_b.column == sizeof(T) && problem.b.format.bytes == sizeof(T) &&
        !problem.b.format.swapped &&
        (reinterpret_cast<std::uintptr_t>(start_of_b) | from_b.row) % sizeof(T) == 0;
    const int block_depth = kDepth * (in_place && rows <= Epilogue::kRows / 4 ? 4 : 1);

    for (i64 first = 0; first < job.columns; first += kColumns) {
      const int columns = lesser<i64>(job.columns - first, kColumns);
      for (i64 step = 0; step == 0 || step < job.depth; step += block_depth) {
        if ((first || step) && stop()) return;
        const int depth = lesser<i64>(job.depth - step, block_depth);
        if (first == 0 || job.depth > block_depth) {
          pack<T>(
              {a, kStrip<T>, depth * kStrip<T>},
              {buffers.a + job.a + step * from_a.column, from_a.column, from_a.row, depth, rows},
              problem.a.format);
        }
        const char* const block = start_of_b + first * from_b.row + step * from_b.column;
        const Work work{rows, columns, depth, step > 0};
        if (in_place) {
          multiply<1>(sums, a, reinterpret_cast<const T*>(block), from_b.row / i64{sizeof(T)},
                      work);
        } else if (problem.b.rows_are_closer) {
          pack<T>({b, kStepPitch}, {block, from_b.column, from_b.row, depth, columns},
                  problem.b.format);
          multiply<kStepPitch>(sums, a, b, 1, work);
        } else {
          pack<T>({b, kColumnPitch}, {block, from_b.row, from_b.column, columns, depth},
                  problem.b.format);
          multiply<1>(sums, a, b, kColumnPitch, work);
        }
      }
      for (int c = 0; c < columns; c += Epilogue::kBatch) {
        epilogue.take(sums + c * kPitch, first + c, lesser(columns - c, Epilogue::kBatch));
      }
    }
    epilogue.finish();
  }

 private:
  struct Work {
    int rows, columns, depth;
    bool adds;  // to sums that are already there
  };

  // One of b's two pitches is 1.
  template <int StepPitch>
  static DPREDUCE_NOINLINE void multiply(T* sums, const T* a, const T* b, i64 column_pitch,
                                         Work work) {
    const i64 pitch = StepPitch == 1 ? column_pitch : 1;
    const int rows = work.rows, columns = work.columns, depth = work.depth;
    const auto sweep = [&](auto count, int column) DPREDUCE_LAMBDA {
      for (int row = 0; row < rows; row += kStrip<T>) {
        multiply_strip<count, StepPitch>(sums + column * kPitch + row, a + row * depth,
                                         b + column * pitch, pitch, depth, work.adds);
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
  template <int Count, int StepPitch>
  static DPREDUCE_INLINE void multiply_strip(T* sums, const T* a, const T* b, i64 pitch, int depth,
                                             bool adds) {
    V low[Count], high[Count];
    DPREDUCE_UNROLL
    for (int c = 0; c < Count; ++c) low[c] = high[c] = V{};
    _Pragma("GCC unroll 4") for (int step = 0; step < depth;
                                 ++step, a += kStrip<T>, b += StepPitch) {
      const V from_low = get<V>(a), from_high = get<V>(a + kLanes<V>);
      DPREDUCE_UNROLL
      for (int c = 0; c < Count; ++c) {
        low[c] += from_low * b[c * pitch];
        high[c] += from_high * b[c * pitch];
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
