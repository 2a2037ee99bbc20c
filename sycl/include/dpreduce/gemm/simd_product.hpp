// The product on a CPU. A job packs blocks of both operands into the second-level cache, and
// multiplies them a few columns at a time in vector registers. It can add squared differences in
// place of products, which gives squared distances.
#pragma once

#include <dpreduce/gemm/simd_epilogue.hpp>

namespace dpreduce::gemm {

template <class T>
class SimdProduct {
  using V = simd::Native<T>;
  using Epilogue = SimdEpilogue<T>;
  // Two vectors for each column fill the registers: AVX-512 has 32, and the others count on 16.
  static constexpr int kInRegisters = sizeof(V) == 64 ? 12 : 6;
#if defined(__SYCL_DEVICE_ONLY__)
  static constexpr int kDifferencesInRegisters = 4;  // a CPU device's compiler spills with more
#else
  static constexpr int kDifferencesInRegisters = kInRegisters;
#endif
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
    const auto take = [&](i64 first, int columns) DPREDUCE_LAMBDA {
      for (int c = 0; c < columns; c += Epilogue::kBatch) {
        epilogue.take(memory.sums + c * kPitch, first + c, lesser(columns - c, Epilogue::kBatch));
      }
    };
    if (each_tile(buffers, job, problem, problem.differences, memory, stop, take))
      epilogue.finish();
  }

  // Calls take(first column, columns) as each tile lies in the sums. False if it was stopped.
  template <class Stop, class Take>
  static DPREDUCE_INLINE bool each_tile(const Buffers& buffers, const Job<T>& job,
                                        const Problem& problem, bool differences, Memory& memory,
                                        Stop stop, Take take) {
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
    // Squares all have one sign, so a deeper block would round them more.
    const bool deep = in_place && rows <= Epilogue::kRows / 4 && !differences;
    const int block_depth = kDepth * (deep ? 4 : 1);

    for (i64 first = 0; first < job.columns; first += kColumns) {
      const int columns = lesser<i64>(job.columns - first, kColumns);
      for (i64 step = 0; step == 0 || step < job.depth; step += block_depth) {
        if ((first || step) && stop()) return false;
        const int depth = lesser<i64>(job.depth - step, block_depth);
        if (first == 0 || job.depth > block_depth) {
          pack<T>(
              {a, kStrip<T>, depth * kStrip<T>},
              {buffers.a + job.a + step * from_a.column, from_a.column, from_a.row, depth, rows},
              problem.a.format);
        }
        const char* const block = start_of_b + first * from_b.row + step * from_b.column;
        const Work work{rows, columns, depth, step > 0};
        // Differences do without the second order of b, which keeps the build short.
        if (!in_place && problem.b.rows_are_closer && !differences) {
          pack<T>({b, kStepPitch}, {block, from_b.column, from_b.row, depth, columns},
                  problem.b.format);
          multiply<kStepPitch, false>(sums, a, b, 1, work);
          continue;
        }
        if (!in_place) {
          pack<T>({b, kColumnPitch}, {block, from_b.row, from_b.column, columns, depth},
                  problem.b.format);
        }
        const T* const lines = in_place ? reinterpret_cast<const T*>(block) : b;
        const i64 pitch = in_place ? from_b.row / i64{sizeof(T)} : kColumnPitch;
        differences ? multiply<1, true>(sums, a, lines, pitch, work)
                    : multiply<1, false>(sums, a, lines, pitch, work);
      }
      take(first, columns);
    }
    return true;
  }

 private:
  struct Work {
    int rows, columns, depth;
    bool adds;  // to sums that are already there
  };

  // One of b's two pitches is 1.
  template <int StepPitch, bool Differences>
  static DPREDUCE_NOINLINE void multiply(T* sums, const T* a, const T* b, i64 column_pitch,
                                         Work work) {
    const i64 pitch = StepPitch == 1 ? column_pitch : 1;
    const int rows = work.rows, columns = work.columns, depth = work.depth;
    const auto sweep = [&](auto count, int column) DPREDUCE_LAMBDA {
      for (int row = 0; row < rows; row += kStrip<T>) {
        multiply_strip<count, StepPitch, Differences>(sums + column * kPitch + row, a + row * depth,
                                                      b + column * pitch, pitch, depth, work.adds);
      }
    };
    constexpr int kMost = Differences ? kDifferencesInRegisters : kInRegisters;
    int column = 0;
    for (; kMost > 4 && column + kMost <= columns; column += kMost) {
      sweep(std::integral_constant<int, kMost>{}, column);
    }
    for (; column + 4 <= columns; column += 4) sweep(std::integral_constant<int, 4>{}, column);
    for (; column < columns; ++column) sweep(std::integral_constant<int, 1>{}, column);
  }

  // Each block of depth starts from zero, which also keeps a long sum accurate.
  template <int Count, int StepPitch, bool Differences>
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
        if constexpr (Differences) {
          const V low_gap = from_low - b[c * pitch];
          low[c] += low_gap * low_gap;
          const V high_gap = from_high - b[c * pitch];
          high[c] += high_gap * high_gap;
        } else {
          low[c] += from_low * b[c * pitch];
          high[c] += from_high * b[c * pitch];
        }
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
