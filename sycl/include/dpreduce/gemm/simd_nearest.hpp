// The nearest columns of each row on a CPU. Each lane keeps a sorted list for a row of its own, so
// an insertion serves a whole vector of rows, and has no branch.
//
// A job covers all the columns. `out` gets the distances, and `c` their indices. A square that is
// NaN or infinite never gets in, and a place that stays empty gives infinity.
#pragma once

#include <dpreduce/gemm/simd_product.hpp>
#include <dpreduce/simd/frame.hpp>

namespace dpreduce::gemm {

template <class T>
class SimdNearest {
  using V = simd::Native<T>;
  using Indices = Bits<V>;
  using Product = SimdProduct<T>;
  static constexpr int kWidth = kLanes<V>, kPitch = SimdEpilogue<T>::kPitch;
  static constexpr int kMostNeighbours = 32;  // _plans/gemm/nearest.py repeats it
  static constexpr int kRun = 24;             // columns that are compared with one limit

  struct Entry {
    V distance;
    Indices index;
  };

 public:
  struct Memory : Product::Memory {
    Entry lists[SimdEpilogue<T>::kRows / kWidth * kMostNeighbours];
  };

  template <class Stop = NeverStop>
  static DPREDUCE_INLINE void run(const Buffers& buffers, const Call& call, const Problem& problem,
                                  i64 number, Memory& memory, Stop stop = {}) {
    const Job<T> job = find_job<T, true>(call, problem, number);
    const int k = problem.neighbours, vectors = (job.rows + kStrip<T> - 1) / kStrip<T> * 2;
    DPREDUCE_ROLLED
    for (int i = 0; i < vectors * k; ++i) {
      memory.lists[i].distance = splat<V>(Order<false>::worst<T>());
      memory.lists[i].index = Indices{};
    }
    const auto take = [&](i64 first, int columns) DPREDUCE_LAMBDA {
      k == 1 ? keep_one(memory.lists, vectors, memory.sums, first, columns)
             : keep_several(memory.lists, vectors, memory.sums, first, columns, k);
    };
    if (!Product::each_tile(buffers, job, problem, true, memory, stop, take)) return;
    if (k == 1) {
      DPREDUCE_ROLLED
      for (int v = 0; v < vectors; ++v) memory.lists[v].distance = root(memory.lists[v].distance);
    }
    write(memory.lists, job.rows, k, buffers.out + job.out, const_cast<char*>(buffers.c) + job.c);
  }

 private:
  static DPREDUCE_INLINE V root(V squares) {
#if defined(__SYCL_DEVICE_ONLY__)
    return __builtin_elementwise_sqrt(squares);
#else
    V roots{};
    DPREDUCE_UNROLL
    for (int lane = 0; lane < kWidth; ++lane) roots[lane] = target::sqrt(squares[lane]);
    return roots;
#endif
  }

  // It leaves squares. Two vectors go at a time, as each comparison waits for the one before it.
  static DPREDUCE_NOINLINE void keep_one(Entry* lists, int vectors, const T* sums, i64 first,
                                         int columns) {
    DPREDUCE_ROLLED
    for (int v = 0; v < vectors; v += 2, lists += 2, sums += kStrip<T>) {
      V least[2] = {lists[0].distance, lists[1].distance};
      Indices where[2] = {lists[0].index, lists[1].index}, index = splat<Indices>(first);
      _Pragma("GCC unroll 2") for (int c = 0; c < columns; ++c, index += 1) {
        DPREDUCE_UNROLL
        for (int i = 0; i < 2; ++i) {
          const V square = get<V>(sums + c * kPitch + i * kWidth);
          where[i] = square < least[i] ? index : where[i];
          least[i] = square < least[i] ? square : least[i];
        }
      }
      DPREDUCE_UNROLL
      for (int i = 0; i < 2; ++i) lists[i].distance = least[i], lists[i].index = where[i];
    }
  }

  // Two squares can have one root. A list holds roots, so that these count as a tie.
  static DPREDUCE_NOINLINE void keep_several(Entry* list, int vectors, const T* sums, i64 first,
                                             int columns, int k) {
    DPREDUCE_ROLLED
    for (int v = 0; v < vectors; ++v, list += k, sums += kWidth) {
      DPREDUCE_ROLLED
      for (int start = 0; start < columns; start += kRun) {
        const T* const run = sums + start * kPitch;
        const V worst = list[k - 1].distance;
        u32 bits = below(worst * worst, run, lesser(columns - start, kRun));
        DPREDUCE_ROLLED
        for (; bits; bits &= bits - 1) {
          const int c = __builtin_ctz(bits);
          insert(list, k, root(get<V>(run + c * kPitch)), splat<Indices>(first + start + c));
        }
      }
    }
  }

  // A bit for each column that is below the limit in any lane.
  static DPREDUCE_INLINE u32 below(V limit, const T* sums, int columns) {
    Indices found{}, bit = splat<Indices>(1);
    _Pragma("GCC unroll 4") for (int c = 0; c < columns; ++c, bit += bit) {
      found |= get<V>(sums + c * kPitch) < limit ? bit : Indices{};
    }
    return simd::across_lanes(found, [](Indices a, Indices b) DPREDUCE_LAMBDA { return a | b; })[0];
  }

  // The entries that it beats move back a place. It loses a tie, as its index is higher. A plain
  // choice between an entry and another would become a masked store, which is slow on AMD's cores.
  static DPREDUCE_INLINE void insert(Entry* list, int k, V distance, Indices index) {
    V previous{};
    Indices previous_index{};
    DPREDUCE_ROLLED
    for (Entry* entry = list; entry != list + k; ++entry) {
      const V held = entry->distance, nearer = distance < held ? distance : held;
      const Indices held_index = entry->index, of_nearer = distance < held ? index : held_index;
      entry->distance = previous > nearer ? previous : nearer;
      entry->index = distance < previous ? previous_index : of_nearer;
      previous = held;
      previous_index = held_index;
    }
  }

  static DPREDUCE_NOINLINE void write(const Entry* lists, u32 rows, u32 k, char* distances,
                                      char* indices) {
    DPREDUCE_ROLLED
    for (u32 row = 0; row < rows; ++row) {
      const char* entry = reinterpret_cast<const char*>(lists + row / kWidth * k);
      entry += row % kWidth * sizeof(T);
      DPREDUCE_ROLLED
      for (u32 i = 0; i < k; ++i, entry += sizeof(Entry), distances += sizeof(T), indices += 8) {
        store(distances, load<T>(entry));
        store(indices, i64{load<Lane<Indices>>(entry + sizeof(V))});
      }
    }
  }
};

}  // namespace dpreduce::gemm
