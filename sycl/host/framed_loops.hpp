// The entry point of a framed kernel on the host.
#pragma once

#include <dpreduce/frame.hpp>

#include "loops.hpp"

namespace dpreduce {

// The frame's buffers come before the loader's arrays.
template <class Kernel>
DPREDUCE_NOINLINE void framed_job(char* const* pointers, const char*, const char* packed, i64 job) {
  const auto work = load<typename Kernel::Work>(packed);
  const auto own = const_cast<char* const*>(reinterpret_cast<HostInputs*>(pointers[0])->arrays);
  Kernel::run(Frame{pointers[0], pointers[1], own[0], own[1], own[2]}, work, job);
}

}  // namespace dpreduce

#define DPREDUCE_FRAMED_KERNEL(name, ...) DPREDUCE_LOOP(name, dpreduce::framed_job<__VA_ARGS__>)
