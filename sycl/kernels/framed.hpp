// The body of a framed kernel on a device. Its entry point is generated with its loader.
#pragma once

#include <dpreduce/frame.hpp>

#include "entry.hpp"

#define DPREDUCE_FRAMED_BODY(name)                                                 \
  extern "C" SYCL_EXTERNAL __attribute__((always_inline)) void name(               \
      const char* inputs, char* out, DPREDUCE_WORKSPACE, name##_kernel::Work work, \
      [[maybe_unused]] dpreduce::u32 named, char* given, char* scratch, char* extra)
#define DPREDUCE_FRAME \
  dpreduce::Frame { inputs, out, given, scratch, extra }
