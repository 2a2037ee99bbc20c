// The entry point of a gemm kernel for SYCL CPU devices, whose work-items each run whole jobs.
#pragma once

#define DPREDUCE_CPU_DEVICE

#include <dpreduce/gemm/simd_nearest.hpp>
#include <dpreduce/gemm/simd_product.hpp>
#include <dpreduce/gemm/simd_stored.hpp>
#include <dpreduce/target/group.hpp>

#include "gemm_entry.hpp"

#define DPREDUCE_GEMM_KERNEL(name, ...)                                     \
  DPREDUCE_ENTRY(sx::work_group_size<1>)                                    \
  name(DPREDUCE_GEMM_PARAMETERS) {                                          \
    __VA_ARGS__::Memory memory;                                             \
    for (dpreduce::i64 job = dpreduce::target::group(); job < problem.jobs; \
         job += dpreduce::target::groups()) {                               \
      __VA_ARGS__::run({a, b, c, bias, out}, call, problem, job, memory);   \
    }                                                                       \
  }
