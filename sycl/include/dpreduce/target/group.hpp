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

// An item has up to 255 words of registers on NVIDIA GPUs, and 64 on Intel GPUs before Xe-HPC.
constexpr bool kFewRegisters = target::kSubGroupSize == 16;

}  // namespace dpreduce
