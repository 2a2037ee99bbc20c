// What a kernel calls in its loader, which dpreduce/_kernels generates and links at first use.
//
// A loader stands for an array that is never stored: the samples that an expression makes of any
// number of real arrays. The kernel walks it as it would a contiguous array of the operator's type,
// and the loader turns each position, in bytes, into addresses.
//
// That array's dimensions are in the order of the first input's memory, and the planner treats it
// as any other. The real arrays may have any type, strides, alignment and byte order.
//
// On a CPU, a loader fills a few kilobytes of the cache with samples, in vectors, and prefetches
// the next. On a GPU it is inlined, and gives an item a batch of samples. A line then takes one
// vector load from each array whose alignment allows that.
#pragma once

#include <dpreduce/samples.hpp>

#if defined(__SYCL_DEVICE_ONLY__)
#include <dpreduce/target/sycl.hpp>
#endif

namespace dpreduce {

constexpr int kMostArrays = 32;

// In place of a GPU kernel's element type.
struct Loaded {};
template <class Element>
constexpr bool kLoaded = std::is_same_v<Element, Loaded>;

// A CPU's loader leaves each part of the samples in a plane. Loads from one would wait for stores
// to another exactly 4 KB away.
constexpr i64 kPlaneBytes = 4096, kPlanePitch = kPlaneBytes + 192;

// Loads `rows` rows of `count` consecutive samples, and prefetches those that lie `ahead` of them.
// The rows start `down` apart, and go to rows `pitch` bytes apart in each plane.
using LoadRows = void(const char* inputs, i64 position, i64 down, i64 rows, i64 count, char* planes,
                      i64 pitch, i64 ahead);

// What `inputs` points to on the host. On a device only the loader knows.
struct HostInputs {
  LoadRows* load_rows;
  const void* steps;    // those of a generated operator
  const i64* words;     // sizes, strides and numbers
  const char* scalars;  // the numbers that change from call to call
  const char* arrays[kMostArrays];
};

#if defined(__SYCL_DEVICE_ONLY__)
#define DPREDUCE_GENERATED extern "C" SYCL_EXTERNAL
#else
#define DPREDUCE_GENERATED extern "C"
#endif

DPREDUCE_GENERATED LoadRows dpreduce_load_rows;

// The samples in a GPU's line, which it reads with one load from each array: a power of two.
DPREDUCE_GENERATED __attribute__((const)) u32 dpreduce_width();
// Whether an item that reads across results should take neighbouring rows.
DPREDUCE_GENERATED __attribute__((const)) u32 dpreduce_in_blocks();
DPREDUCE_GENERATED void dpreduce_seek(const char* inputs, i64* offsets, i64 position);
DPREDUCE_GENERATED u32 dpreduce_head(const char* inputs, const i64* offsets);

using LoadLines = void(const char* inputs, const i64* offsets, i64 index, i64 gap, i32 count,
                       i64 down, void* samples);
DPREDUCE_GENERATED LoadLines dpreduce_load_1, dpreduce_load_2, dpreduce_load_4, dpreduce_load_8,
    dpreduce_load_16;

// The start of a run in each of a loader's arrays, on a GPU. Once the loader is inlined, only the
// offsets that it uses take registers.
class Cursor {
 public:
  DPREDUCE_INLINE Cursor(const char* inputs, i64 position) : inputs_(inputs) {
    dpreduce_seek(inputs, offsets_, position);
  }

  // The samples that come before the first aligned line.
  DPREDUCE_INLINE u32 head() const { return dpreduce_head(inputs_, offsets_); }

  // Lines of at most N samples, `gap` samples apart, from `index` steps along the run. They lie
  // along the run or across results, as the kernel's do. Across, the samples are those of one or
  // more rows that lie `down` steps apart, and each row's from `count` on are junk.
  template <class Sample, int N>
  DPREDUCE_INLINE void load(Sample (&samples)[N], i64 index, i64 gap, i32 count = N,
                            i64 down = 0) const {
    static_assert(N <= 16 && !(N & (N - 1)));
    if constexpr (N == 1) dpreduce_load_1(inputs_, offsets_, index, gap, count, down, samples);
    if constexpr (N == 2) dpreduce_load_2(inputs_, offsets_, index, gap, count, down, samples);
    if constexpr (N == 4) dpreduce_load_4(inputs_, offsets_, index, gap, count, down, samples);
    if constexpr (N == 8) dpreduce_load_8(inputs_, offsets_, index, gap, count, down, samples);
    if constexpr (N == 16) dpreduce_load_16(inputs_, offsets_, index, gap, count, down, samples);
  }

 private:
  const char* inputs_;
  i64 offsets_[kMostArrays];
};

}  // namespace dpreduce
