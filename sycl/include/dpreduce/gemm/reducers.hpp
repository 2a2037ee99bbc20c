// The operators behind an epilogue's reductions, chosen at run time.
//
// Three operators serve them all: max is argmax's value, and min and argmin negate their values
// first.
#pragma once

#include <dpreduce/gemm/problem.hpp>
#include <dpreduce/ops/arg_extreme.hpp>
#include <dpreduce/ops/logsumexp.hpp>
#include <dpreduce/ops/sum.hpp>

namespace dpreduce::gemm {

// Room for a Holder<Op> of whichever operator runs.
template <class T, template <class> class Holder>
union PerReducer {
  Holder<Sum<T>> sum;
  Holder<ArgMax<T>> best;
  Holder<LogSumExp<T>> exponentials;
};

// Calls body(operator, its holder), unless there is no reducer.
template <class T, template <class> class Holder, class Body>
DPREDUCE_INLINE void with_reducer(Reducer reducer, PerReducer<T, Holder>& holders, Body body) {
  if (reducer == Reducer::kSum) {
    body(Sum<T>{}, holders.sum);
  } else if (reducer == Reducer::kLogSumExp) {
    body(LogSumExp<T>{}, holders.exponentials);
  } else if (reducer != Reducer::kNone) {
    body(ArgMax<T>{}, holders.best);
  }
}

constexpr int kStateBytes = 24;

// Writes a result, or the state if a merge kernel follows.
template <class Op>
DPREDUCE_INLINE void deliver(char* address, const StateOf<Op>& state, const Problem& problem) {
  static_assert(sizeof state <= kStateBytes);
  if (problem.writes != Writes::kResults) {
    StateOf<Op> merged = state;
    if (problem.writes == Writes::kMergedStates) Op::merge(merged, load<StateOf<Op>>(address));
    store(address, merged);
  } else if constexpr (!kIndexed<Op>) {
    store_result(address, problem.out.format, Op::finish(state, problem.scaling));
  } else if (problem.reducer == Reducer::kArgMax) {
    store(address, state.index);
  } else {
    store_result(address, problem.out.format, problem.negated ? -state.value : state.value);
  }
}

// Turns the column numbers in the state of a job's row into the call's indices.
template <class Op, class T>
DPREDUCE_INLINE void place(StateOf<Op>& state, const Job<T>& job, i64 row, const Problem& problem) {
  if constexpr (kIndexed<Op>) {
    Op::relocate(state, job.index + row * problem.index.row, problem.index.column);
  }
}

// Merges every `stride`th of a row's partial states, from `first` on.
template <class Op>
DPREDUCE_INLINE StateOf<Op> gather_states(const char* row, i64 first, u32 stride, i64 count) {
  StateOf<Op> state = identity_of<Op>();
  DPREDUCE_ROLLED
  for (i64 i = first; i < count; i += stride) {
    Op::merge(state, load<StateOf<Op>>(row + i * kStateBytes));
  }
  return state;
}

}  // namespace dpreduce::gemm
