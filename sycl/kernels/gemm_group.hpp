// The entry point of a gemm kernel for GPUs.
#pragma once

#include <dpreduce/gemm/group_product.hpp>
#include <dpreduce/gemm/group_stored.hpp>
#include <sycl/ext/oneapi/work_group_static.hpp>

#include "gemm_entry.hpp"

#define DPREDUCE_GEMM_KERNEL(name, ...)                                     \
  sx::work_group_static<__VA_ARGS__::Memory> name##_memory;                 \
  DPREDUCE_ENTRY(sx::sub_group_size<dpreduce::target::kSubGroupSize>)       \
  name(DPREDUCE_GEMM_PARAMETERS) {                                          \
    __VA_ARGS__::run({a, b, c, bias, out}, call, problem, *&name##_memory); \
  }
