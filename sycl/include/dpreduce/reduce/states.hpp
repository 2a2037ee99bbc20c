// States that have left their kernel, for an Accumulator. The host merges and finishes them.
#pragma once

#include <dpreduce/reduce/results.hpp>

namespace dpreduce {

// `count` states that lie end to end, of which each job takes `per_job`.
struct StateWork {
  Problem problem;
  i64 count, per_job;
  i64 step;  // from one result to the next

  template <class Body>
  DPREDUCE_INLINE void each_state(i64 job, Body body) const {
    for (i64 i = job * per_job, end = lesser(i + per_job, count); i < end; ++i) body(i);
  }
};

// The later states' indices count from `offset`.
template <class Op>
DPREDUCE_INLINE void merge_states(const char* early, const char* late, char* out, i64 offset,
                                  const StateWork& work, i64 job) {
  using State = StateOf<Op>;
  work.each_state(job, [&](i64 i) DPREDUCE_LAMBDA {
    State total = load<State>(early + i * sizeof(State)),
          part = load<State>(late + i * sizeof(State));
    if constexpr (kIndexed<Op>) Op::relocate(part, offset, 1);
    Op::merge(total, part);
    store(out + i * sizeof(State), total);
  });
}

template <class Op>
DPREDUCE_INLINE void finish_states(const char* states, char* out, const StateWork& work, i64 job) {
  using State = StateOf<Op>;
  work.each_state(job, [&](i64 i) DPREDUCE_LAMBDA {
    write_result<Op>(out, i * work.step, load<State>(states + i * sizeof(State)), work.problem);
  });
}

}  // namespace dpreduce
