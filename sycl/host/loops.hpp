// The entry point of a host loop. The build instantiates it for each row of the registry, once for
// each instruction set, and each time renames the namespace `dpreduce`: the linker would otherwise
// be free to give baseline code the AVX-512 copy of an inline function.
#pragma once

#include <dpreduce/simd/schedule.hpp>

#include "catalog.hpp"
#include "staging.hpp"

template <class Jobs>
void run_job(const void* buffers, const void* problem, const void* schedule, std::int64_t job) {
  // Private copies: the compiler must assume that a store through char* changes the originals.
  const auto own_buffers = *static_cast<const dpreduce::Buffers*>(buffers);
  const auto own_problem = *static_cast<const dpreduce::Problem*>(problem);
  const auto own_schedule = *static_cast<const dpreduce::simd::Schedule*>(schedule);
  Jobs::run(own_buffers, own_problem, own_schedule, job);
}

#define DPREDUCE_CPU_KERNEL(name, ...)                                             \
  static const catalog::AddLoop name(DPREDUCE_ISA "/" #name, run_job<__VA_ARGS__>, \
                                     sizeof(dpreduce::StateOf<__VA_ARGS__::Operator>));
