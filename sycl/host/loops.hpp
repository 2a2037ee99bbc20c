// The entry point of a host loop. The build instantiates it for each row of the registry, once for
// each instruction set, and each time renames the namespace `dpreduce`: the linker would otherwise
// be free to give baseline code the AVX-512 copy of an inline function.
#pragma once

#include <dpreduce/simd/reduce.hpp>

#include "catalog.hpp"

template <class Op, class Element, dpreduce::Lines Direction>
void run_job(const void* buffers, const void* problem, const void* schedule, std::int64_t job) {
  // Private copies: the compiler must assume that a store through char* changes the originals.
  const auto own_buffers = *static_cast<const dpreduce::Buffers*>(buffers);
  const auto own_problem = *static_cast<const dpreduce::Problem*>(problem);
  const auto own_schedule = *static_cast<const dpreduce::simd::Schedule*>(schedule);
  dpreduce::simd::Reduction<Op, Element, Direction>::run(own_buffers, own_problem, own_schedule,
                                                         job);
}

#define DPREDUCE_KERNEL(name, Op, Element, direction) \
  static const catalog::AddLoop name(DPREDUCE_ISA "/" #name, run_job<Op, Element, direction>);
