// A product on a CPU whose epilogue is generated. The epilogue is a loader, and its first array is
// the tile that has just been multiplied. The loader either stores its values itself, or gives them
// to a generated operator, each of whose lanes reduces a row.
//
// The frame's `given` and `scratch` are the two factors.
#pragma once

#include <dpreduce/gemm/generated_work.hpp>
#include <dpreduce/gemm/simd_product.hpp>
#include <dpreduce/generated/steps.hpp>

namespace dpreduce::gemm {

// A loader's inputs, in which a job can move the first array.
class MovableInputs {
 public:
#if defined(__SYCL_DEVICE_ONLY__)
  // They are the work-item's own.
  DPREDUCE_INLINE explicit MovableInputs(const char* inputs) : own_(const_cast<char*>(inputs)) {}
  DPREDUCE_INLINE const char* get() const { return own_; }
  DPREDUCE_INLINE void move_first(u64 address) { store(own_, address); }

 private:
  char* const own_;
#else
  DPREDUCE_INLINE explicit MovableInputs(const char* inputs) : own_(load<HostInputs>(inputs)) {}
  DPREDUCE_INLINE const char* get() const { return reinterpret_cast<const char*>(&own_); }
  DPREDUCE_INLINE void move_first(u64 address) {
    own_.arrays[kFrameBuffers] = reinterpret_cast<const char*>(address);
  }

 private:
  HostInputs own_;
#endif
};

template <class T>
class SimdGenerated {
  using Product = SimdProduct<T>;
  static_assert(SimdEpilogue<T>::kPitch * sizeof(T) == kTilePitchBytes);
  // So many columns of a tile stay in the first-level cache while their rows are reduced.
  static constexpr int kColumns = 32;

 public:
  using Work = GeneratedWork;
  struct Memory : Product::Memory {
    alignas(64) char states[SimdEpilogue<T>::kRows * generated::kMostStateBytes];
    alignas(64) generated::Planes planes;
  };

  template <class Stop = NeverStop>
  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, i64 number, Memory& memory,
                                  Stop stop = {}) {
    const Problem& problem = work.problem;
    const Job<T> job = find_job<T, true>({}, problem, number);
    const bool reduces = variant_of<Ending>(work.pass) == Ending::kReduces;
    MovableInputs inputs(frame.inputs);
    const generated::Steps steps{inputs.get()};
    if (reduces) steps.clear(memory.states, job.rows);
    const auto take = [&](i64 first, int columns) DPREDUCE_LAMBDA {
      // The loader adds the offsets of the tile's own rows and columns in the whole product.
      inputs.move_first(reinterpret_cast<u64>(memory.sums) - job.c - first * kTilePitchBytes);
      const i64 down = problem.index.column, position = job.index + first * down;
      if (!reduces) {
        return simd::detail::load_rows(steps.inputs, position, down, columns, job.rows, nullptr, 0,
                                       0);
      }
      DPREDUCE_ROLLED
      for (int done = 0; done < columns; done += kColumns) {
        absorb(steps, work, position + done * down, job.rows, lesser(columns - done, kColumns),
               memory);
      }
    };
    const Buffers factors{frame.given, frame.scratch, nullptr, nullptr, nullptr};
    if (Product::each_tile(factors, job, problem, problem.differences, memory, stop, take) &&
        reduces) {
      steps.write(memory.states, frame.out, job.rows, job.out, problem.out.strides.row);
    }
  }

 private:
  // The rows that do not fill a vector go through the loader's planes.
  static DPREDUCE_INLINE void absorb(const generated::Steps& steps, const Work& work, i64 position,
                                     i64 rows, i64 columns, Memory& memory) {
    constexpr i64 kPitch = generated::kVectorBytes;
    static_assert(kColumns * kPitch <= kPlaneBytes);
    const i64 down = work.problem.index.column, whole = rows & -steps.lanes();
    if (whole) steps.stream(memory.states, position, down, columns, whole);
    if (whole == rows) return;
    simd::detail::load_rows(steps.inputs, position + whole * work.unit, down, columns, rows - whole,
                            memory.planes, kPitch, 0);
    steps.absorb(memory.states + whole * steps.state_bytes(), memory.planes, columns, rows - whole,
                 kPitch);
  }
};

}  // namespace dpreduce::gemm
