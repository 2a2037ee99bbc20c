// The body of a product with a generated epilogue, on a SYCL CPU device. Unlike the other framed
// kernels it keeps the processor's own vectors, for which its tiles are made.
#pragma once

#define DPREDUCE_CPU_DEVICE

#include <dpreduce/gemm/simd_generated.hpp>
#include <dpreduce/target/group.hpp>

#include "framed.hpp"

#define DPREDUCE_GENERATED_GEMM_KERNEL(name, ...)                                    \
  using name##_kernel = __VA_ARGS__;                                                 \
  DPREDUCE_FRAMED_BODY(name) {                                                       \
    name##_kernel::Memory memory;                                                    \
    for (i64 job = target::group(); job < work.pass.jobs; job += target::groups()) { \
      name##_kernel::run(DPREDUCE_FRAME, work, job, memory);                         \
    }                                                                                \
  }
