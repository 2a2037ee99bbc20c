// Ids, shuffles, barriers and atomics for the device being compiled for.
#pragma once

#if defined(__SYCL_DEVICE_ONLY__) && defined(__NVPTX__)
#include <dpreduce/target/ptx.hpp>
#else
#include <dpreduce/target/spirv.hpp>
#endif

namespace dpreduce {

// Local memory is sized for work-groups up to this.
constexpr u32 kMaxGroupSize = 256;

}  // namespace dpreduce
