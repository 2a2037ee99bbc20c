// The entry point of a kernel for SYCL CPU devices: each work-item runs whole jobs with explicit
// vectors.
#pragma once

#define DPREDUCE_CPU_DEVICE
// The device's compiler halves them if the processor has none so wide. That costs these loops
// little, but the products' tiles would no longer fit the registers.
#define DPREDUCE_WIDE_VECTORS

#include <dpreduce/simd/schedule.hpp>
#include <dpreduce/target/group.hpp>

#include "entry.hpp"

#define DPREDUCE_CPU_KERNEL(name, ...)                                                \
  DPREDUCE_ENTRY(sx::work_group_size<1>)                                              \
  name(DPREDUCE_PARAMETERS(dpreduce::simd::Schedule)) {                               \
    for (dpreduce::i64 job = dpreduce::target::group(); job < schedule.jobs(problem); \
         job += dpreduce::target::groups()) {                                         \
      __VA_ARGS__::run(DPREDUCE_BUFFERS, problem, schedule, job);                     \
    }                                                                                 \
  }
