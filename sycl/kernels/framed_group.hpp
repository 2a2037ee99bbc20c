// The entry point of a framed kernel on a GPU.
#pragma once

#include <dpreduce/group_frame.hpp>
#include <sycl/ext/oneapi/work_group_static.hpp>

#include "framed.hpp"

#define DPREDUCE_FRAMED_KERNEL(name, ...)                     \
  using name##_kernel = __VA_ARGS__;                          \
  sx::work_group_static<name##_kernel::Memory> name##_memory; \
  DPREDUCE_FRAMED_BODY(name) { name##_kernel::run(DPREDUCE_FRAME, work, *&name##_memory); }

// Its variants differ in their local memory, and a link drops the one that is not used.
#define DPREDUCE_SELECT_KERNEL(name, ...)                                       \
  using name##_kernel = __VA_ARGS__;                                            \
  sx::work_group_static<name##_kernel::Memory> name##_memory;                   \
  sx::work_group_static<name##_kernel::Counts> name##_counts;                   \
  DPREDUCE_FRAMED_BODY(name) {                                                  \
    name##_kernel::run(DPREDUCE_FRAME, work, *&name##_memory, *&name##_counts); \
  }
