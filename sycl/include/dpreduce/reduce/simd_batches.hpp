// The innermost CPU step: several dense vectors go into one vector state.
#pragma once

#include <dpreduce/reduce/results.hpp>
#include <dpreduce/simd/digests.hpp>
#include <dpreduce/simd/schedule.hpp>
#include <dpreduce/simd/source.hpp>

namespace dpreduce::simd {

constexpr int kBatch = 8;

// Four long streams keep four hardware prefetchers busy, and one core of a Zen 3 then reads 1.1 to
// 1.5 times as fast as from a single one. The planner knows which processors prefer one.
constexpr int kStreams = 4;
constexpr i64 kShortestStreamBytes = 4096;

// Such an operator's steps are long beside a call or a branch, and each copy of one lengthens the
// build. So its loops have fewer variants, and share their scalar steps.
template <class Op>
constexpr bool kLarge = kParts<SampleOf<Op>> > 1 || sizeof(StateOf<Op>) > 40;

template <class Step, class... Arguments>
DPREDUCE_NOINLINE void out_of_line(Arguments... arguments) {
  Step::run(arguments...);
}

template <class Op, class Step, class... Arguments>
DPREDUCE_INLINE void scalar_step(Arguments... arguments) {
  if constexpr (kLarge<Op>) {
    out_of_line<Step>(arguments...);
  } else {
    Step::run(arguments...);
  }
}

// The loops that compute call this, so that memory is busy while they are.
template <int Bytes>
DPREDUCE_INLINE void prefetch_next(const char*& at) {
  DPREDUCE_UNROLL
  for (int line = 0; line < Bytes; line += 64) target::prefetch(at + line);
  at += Bytes;
}

template <class Element, class V, class Sample>
DPREDUCE_INLINE void read_row(Sample& sample, const char* start, i64 pitch, int gap, int j) {
  using Packed = Vec<Stored<Element>, kLanes<V>>;
  const char* const row = start + (j / 2 * i64{gap} + j % 2) * pitch;
  each_part(sample, [&](V& part, int plane) DPREDUCE_LAMBDA {
    part = decode<Element, V>(load<Packed>(row + plane * kPlanePitch));
    // Samples of several parts come from the cache, and would not fit the registers.
    if constexpr (std::is_same_v<Sample, V>) target::keep_in_order(part);
  });
}

// With a loop or a lambda, GCC would leave in memory an array that two branches fill.
template <class Element, class V, int N, int... J>
DPREDUCE_INLINE void read_either(V (&values)[N], const char* start, i64 pitch, int gap, bool twin,
                                 std::integer_sequence<int, J...>) {
  if (twin) {
    (read_row<Twin<Element, Lane<V>>, V>(values[J], start, pitch, gap, J), ...);
  } else {
    (read_row<Element, V>(values[J], start, pitch, gap, J), ...);
  }
}

// Absorbs N rows of one vector each: pairs of neighbours, `gap` rows from one pair to the next.
// Row r of lane l has the index first[l] + r * index_step.
template <class Op, class Element, int N, class V, class State>
DPREDUCE_INLINE void absorb_rows(State& state, const char* start, i64 pitch, int gap, Bits<V> first,
                                 int index_step, [[maybe_unused]] bool twin) {
  SampleOf<Op, V> values[N];
  if constexpr (std::is_same_v<Twin<Element, Lane<V>>, Element>) {
    DPREDUCE_UNROLL
    for (int j = 0; j < N; ++j) read_row<Element, V>(values[j], start, pitch, gap, j);
  } else {
    read_either<Element>(values, start, pitch, gap, twin, std::make_integer_sequence<int, N>{});
  }
  Op::absorb(state, values, [&](auto slot) DPREDUCE_LAMBDA {
    using Slot = decltype(slot);
    const Slot row =
        __builtin_constant_p(gap) && gap == 2 ? slot : (slot >> 1) * splat<Slot>(gap) + (slot & 1);
    return first + row * splat<Slot>(index_step);
  });
}

template <class Op>
struct MergeStep {
  static DPREDUCE_INLINE void run(StateOf<Op>* total, const StateOf<Op>* part) {
    Op::merge(*total, *part);
  }
};

template <class Op>
struct WriteStep {
  static DPREDUCE_INLINE void run(char* out, i64 step, const StateOf<Op>* state,
                                  const Problem* problem) {
    write_result<Op>(out, step, *state, *problem);
  }
};

// Merges a state whose indices count from `origin` in units of `step`.
template <class Op>
DPREDUCE_INLINE void merge_relocated(StateOf<Op>& total, StateOf<Op> part, i64 origin, i64 step) {
  if constexpr (kIndexed<Op>) Op::relocate(part, origin, step);
  scalar_step<Op, MergeStep<Op>>(&total, &std::as_const(part));
}

}  // namespace dpreduce::simd
