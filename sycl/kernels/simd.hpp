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

template <class Jobs, class Buffers>
DPREDUCE_INLINE void run_jobs(const Buffers& buffers,
                              const dpreduce::Work<dpreduce::simd::Schedule>& work) {
  using namespace dpreduce;
  for (i64 job = target::group(); job < work.schedule.jobs(work.problem); job += target::groups()) {
    Jobs::run(buffers, work.problem, work.schedule, job);
  }
}

#if defined(DPREDUCE_LINKED)
#define DPREDUCE_CPU_KERNEL(name, ...)                            \
  DPREDUCE_BODY(name, dpreduce::Work<dpreduce::simd::Schedule>) { \
    run_jobs<__VA_ARGS__>(DPREDUCE_BODY_BUFFERS, work);           \
  }
#else
#define DPREDUCE_CPU_KERNEL(name, ...)                  \
  DPREDUCE_ENTRY(sx::work_group_size<1>)                \
  name(DPREDUCE_PARAMETERS(dpreduce::simd::Schedule)) { \
    run_jobs<__VA_ARGS__>(DPREDUCE_BUFFERS, work);      \
  }
#endif

#define DPREDUCE_CPU_ROWS_KERNEL(name, ...)                 \
  DPREDUCE_ENTRY(sx::work_group_size<1>)                    \
  name(DPREDUCE_ROW_PARAMETERS(dpreduce::simd::Schedule)) { \
    run_jobs<__VA_ARGS__>(DPREDUCE_ROW_BUFFERS, work);      \
  }
