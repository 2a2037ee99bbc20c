// Merges and finishes the states of a generated operator, for an Accumulator.
#pragma once

#include <dpreduce/generated/steps.hpp>

#include "loops.hpp"

namespace dpreduce {

// It merges its one input into the states in its output, or writes that input's results there.
template <bool Merges>
DPREDUCE_NOINLINE void states_job(char* const* pointers, const char*, const char* packed, i64 job) {
  const auto work = load<StateWork>(packed);
  const generated::Steps steps{pointers[0]};
  const i64 first = job * work.per_job, count = lesser(work.per_job, work.count - first);
  if (count <= 0) return;
  const i64 offset = first * steps.state_bytes();
  const char* const given = reinterpret_cast<HostInputs*>(pointers[0])->arrays[0] + offset;
  Merges ? steps.merge(pointers[1] + offset, given, count)
         : steps.write(given, pointers[1], count, first * work.step, work.step);
}

}  // namespace dpreduce

#define DPREDUCE_STATES_KERNEL(name, merges) DPREDUCE_LOOP(name, dpreduce::states_job<merges>)
