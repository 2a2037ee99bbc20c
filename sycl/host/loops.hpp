// The entry points of the host's loops. The build instantiates them from the catalogue, once for
// each instruction set, and each time renames the namespace `dpreduce`: the linker would otherwise
// be free to give baseline code the AVX-512 copy of an inline function.
#pragma once

#include <dpreduce/normalise/terms.hpp>
#include <dpreduce/reduce/states.hpp>
#include <dpreduce/simd/schedule.hpp>

#include "catalog.hpp"
#include "staging.hpp"

namespace dpreduce {

template <int Inputs>
DPREDUCE_INLINE Buffers buffers_of(char* const* pointers) {
  return {pointers[0], pointers[Inputs], pointers[Inputs + 1], pointers[Inputs + 2],
          reinterpret_cast<const Dim*>(pointers[Inputs + 3])};
}

// Each takes a private copy: the compiler must assume that a store through char* changes the
// original.
template <class Jobs>
DPREDUCE_NOINLINE void reduce_job(char* const* pointers, const char*, const char* packed, i64 job) {
  const auto work = load<Work<simd::Schedule>>(packed);
  Jobs::run(buffers_of<1>(pointers), work.problem, work.schedule, job);
}

template <class Jobs>
DPREDUCE_NOINLINE void normalise_job(char* const* pointers, const char*, const char* packed,
                                     i64 job) {
  const auto work = load<Work<simd::Schedule>>(packed);
  Jobs::run(RowBuffers{buffers_of<3>(pointers), pointers[1], pointers[2]}, work.problem,
            work.schedule, job);
}

template <class Op>
DPREDUCE_NOINLINE void merge_job(char* const* pointers, const char* scalars, const char* packed,
                                 i64 job) {
  merge_states<Op>(pointers[0], pointers[1], pointers[2], load<i64>(scalars),
                   load<StateWork>(packed), job);
}

template <class Op>
DPREDUCE_NOINLINE void finish_job(char* const* pointers, const char*, const char* packed, i64 job) {
  finish_states<Op>(pointers[0], pointers[1], load<StateWork>(packed), job);
}

}  // namespace dpreduce

#define DPREDUCE_LOOP(name, ...) \
  static const catalog::AddLoop name(DPREDUCE_ISA "/" #name, __VA_ARGS__);

#define DPREDUCE_CPU_KERNEL(name, ...) DPREDUCE_LOOP(name, dpreduce::reduce_job<__VA_ARGS__>)
#define DPREDUCE_CPU_ROWS_KERNEL(name, ...) \
  DPREDUCE_LOOP(name, dpreduce::normalise_job<__VA_ARGS__>)
#define DPREDUCE_MERGE_KERNEL(name, Op) \
  DPREDUCE_LOOP(name, dpreduce::merge_job<Op>, sizeof(dpreduce::StateOf<Op>))
#define DPREDUCE_FINISH_KERNEL(name, Op) DPREDUCE_LOOP(name, dpreduce::finish_job<Op>)
