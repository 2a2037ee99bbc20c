// SYCL's headers. The package's own build takes only those that it needs, which parse sooner.
// They are not standard, so other programs and compilers get the whole.
#pragma once

#if defined(DPREDUCE_OWN_BUILD) && __INTEL_LLVM_COMPILER / 100 == 202503
#include <sycl/atomic_fence.hpp>
#include <sycl/atomic_ref.hpp>
#include <sycl/builtins.hpp>
#include <sycl/ext/oneapi/free_function_queries.hpp>
#include <sycl/ext/oneapi/kernel_properties/properties.hpp>
#include <sycl/group_algorithm.hpp>
#include <sycl/group_barrier.hpp>
#else
#include <sycl/sycl.hpp>
#endif
