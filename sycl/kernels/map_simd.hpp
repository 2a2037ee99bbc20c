// The entry point of a map on a SYCL CPU device.
#pragma once

#define DPREDUCE_LINKED
#include "simd.hpp"
// It follows the settings for a CPU device.
#include <dpreduce/map/simd.hpp>

#define DPREDUCE_MAP_KERNEL(name, T)                                              \
  DPREDUCE_BODY(name, dpreduce::map::Work) {                                      \
    using namespace dpreduce;                                                     \
    for (i64 job = target::group(); job < work.pieces; job += target::groups()) { \
      map::run_piece(inputs, work, job);                                          \
    }                                                                             \
  }
