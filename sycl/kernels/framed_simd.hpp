// The entry point of a framed kernel on a SYCL CPU device.
#pragma once

#define DPREDUCE_LINKED
#include "simd.hpp"
// It follows the settings for a CPU device.
#include "framed.hpp"

#define DPREDUCE_FRAMED_KERNEL(name, ...)                                            \
  using name##_kernel = __VA_ARGS__;                                                 \
  DPREDUCE_FRAMED_BODY(name) {                                                       \
    for (i64 job = target::group(); job < work.pass.jobs; job += target::groups()) { \
      name##_kernel::run(DPREDUCE_FRAME, work, job);                                 \
    }                                                                                \
  }
