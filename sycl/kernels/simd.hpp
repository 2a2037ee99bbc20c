// The entry point of a kernel for SYCL CPU devices: each work-item runs whole jobs with explicit
// vectors. Work-groups of one also spare the device's compiler from vectorising across items.
#pragma once

#define DPREDUCE_CPU_DEVICE

#include <dpreduce/simd/reduce.hpp>
#include <dpreduce/target/group.hpp>

#include "entry.hpp"

#define DPREDUCE_KERNEL(name, Op, Element, direction)                                             \
  DPREDUCE_ENTRY(sx::work_group_size<1>)                                                          \
  name(DPREDUCE_PARAMETERS(dpreduce::simd::Schedule)) {                                           \
    for (dpreduce::i64 job = dpreduce::target::group(); job < schedule.jobs(problem);             \
         job += dpreduce::target::groups()) {                                                     \
      dpreduce::simd::Reduction<Op, Element, direction>::run(DPREDUCE_BUFFERS, problem, schedule, \
                                                             job);                                \
    }                                                                                             \
  }
