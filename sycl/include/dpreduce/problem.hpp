// What a kernel is told about one call. dpreduce/_kernels/structs.py packs these structs.
#pragma once

#include <dpreduce/elements.hpp>
#include <dpreduce/ops/contract.hpp>

namespace dpreduce {

struct Dim {
  i64 size;
  i64 stride;  // bytes of input
  i64 step;    // bytes of output for a kept dimension, logical index for a reduced one
};

// The kept or the reduced dimensions: `inner` is walked, the others are found by division.
struct Dims {
  Dim inner;
  Dim second, last;  // any between these two are in Buffers::table, to keep the arguments small
  i64 outer_count;   // the product of all sizes but inner's
  i32 outer_rank;
  i32 table_start;
};

// kApply is the second pass of a normalisation, in which every split takes part again.
enum class Finish : u32 { kNone, kFirstPass, kSecondPass, kLastGroup, kAtomic, kApply };

// The two spare fields place the others where Intel's compiler fits every main kernel into the
// registers of Xe-LPG. After moving any field, run tools/check_intel_isa.py on all the modules.
struct Output {
  u64 initial_bits, spare_words[2];
  // Several results for each slice lie in planes of so many; zero if only the first is wanted.
  i64 plane_length;
  i64 origin;     // fields differ in size, so their steps count elements, and start from here
  Format format;  // of a result
  u32 has_initial;
  u32 fields;  // a bit for each that is wanted
  u16 spare;
  u16 keeps_state;  // each state is written as it is, for an Accumulator
};

struct Problem {
  Dims kept, reduced;
  i64 first_job;  // a GPU gets very many jobs in several launches
  Scaling scaling;
  Output output;
  // Several jobs may share a result: its inner dimension is dealt to inner_splits of them, and
  // its outer runs to outer_splits.
  u32 inner_splits, outer_splits;
  Finish finish;
  u16 dense;  // lines may be read with vector loads
  // Only the host's loops ask for these.
  u8 loaded;  // the input is a loader's
  u8 twin;    // the elements are not of the loop's own type, but of its simd::Twin

  DPREDUCE_INLINE u32 splits() const { return inner_splits * outer_splits; }
};

// A kernel's one constant argument.
template <class Schedule>
struct Work {
  Problem problem;
  Schedule schedule;
};

struct Offsets {
  i64 input, step;

  DPREDUCE_INLINE void advance(const Dim& dim, i64 count) {
    input += count * dim.stride;
    step += count * dim.step;
  }
};

struct Buffers {
  const char* in;  // the array, or what a loader needs to find its arrays
  char* out;
  char* partials;  // one state for each split of each result
  char* zeroed;    // tickets and atomic cells; zero before a kernel, and again after it
  const Dim* table;
};

struct Quotient {
  i64 whole, rest;
};

// GPUs divide 64-bit numbers in software.
DPREDUCE_INLINE Quotient divide(u64 number, u64 by) {
  if (number < by) return {0, static_cast<i64>(number)};
  const u64 whole = number >> 32 ? number / by : static_cast<u32>(number) / static_cast<u32>(by);
  return {static_cast<i64>(whole), static_cast<i64>(number - whole * by)};
}

// Where the run with this number starts, counting over the outer dimensions.
DPREDUCE_INLINE Offsets locate(const Dims& dims, const Dim* table, i64 run) {
  Offsets offsets{};
  const auto take = [&](const Dim& dim, bool last) DPREDUCE_LAMBDA {
    const Quotient split = last ? Quotient{0, run} : divide(run, dim.size);
    offsets.advance(dim, split.rest);
    run = split.whole;
  };
  take(dims.second, dims.outer_rank <= 1);
  if (dims.outer_rank <= 1) return offsets;
  DPREDUCE_ROLLED
  for (int d = 0; d < dims.outer_rank - 2; ++d) take(table[dims.table_start + d], false);
  take(dims.last, true);
  return offsets;
}

// Whether a vector load runs along the reduced dimension or across neighbouring results.
enum class Lines { kParallel, kPerpendicular };

}  // namespace dpreduce
