// The bodies of the products with a generated epilogue, on a GPU.
#pragma once

#if defined(DPREDUCE_XE_NAMED_BARRIERS)
#define DPREDUCE_XE_MATRIX
#else
// A link keeps the code of named barriers only for the GPUs that have them.
#define DPREDUCE_XE_NAMED_BARRIERS
#endif

#include <dpreduce/gemm/group_generated.hpp>
#include <dpreduce/gemm/matrix_generated.hpp>

#include "framed.hpp"

#define DPREDUCE_GENERATED_GEMM_KERNEL(name, ...)                                     \
  using name##_kernel = __VA_ARGS__;                                                  \
  sx::work_group_static<name##_kernel::Memory> name##_memory;                         \
  sx::work_group_static<name##_kernel::States> name##_states;                         \
  sx::work_group_static<name##_kernel::Lists> name##_lists;                           \
  DPREDUCE_FRAMED_BODY(name) {                                                        \
    name##_kernel::run(DPREDUCE_FRAME, work, named, *&name##_memory, *&name##_states, \
                       *&name##_lists);                                               \
  }

#define DPREDUCE_GENERATED_MATRIX_KERNEL(name, ...)           \
  using name##_kernel = __VA_ARGS__;                          \
  sx::work_group_static<name##_kernel::Memory> name##_memory; \
  DPREDUCE_FRAMED_BODY(name) { name##_kernel::run(DPREDUCE_FRAME, work, named, *&name##_memory); }
