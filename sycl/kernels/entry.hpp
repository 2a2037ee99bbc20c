// What the entry points share. Each buffer is an argument of its own: Level Zero may not make a
// pointer resident if it sits inside a struct. dpctl passes whole allocations, hence the shifts.
#pragma once

#include <dpreduce/problem.hpp>
#include <dpreduce/target/sycl.hpp>

namespace sx = sycl::ext::oneapi::experimental;

#define DPREDUCE_PARAMETERS(Schedule)                                                           \
  const char *in, const char *other, const char *mask, char *out, char *partials, char *zeroed, \
      const dpreduce::Dim *table, dpreduce::Shifts shifts, dpreduce::Problem problem,           \
      Schedule schedule

#define DPREDUCE_BUFFERS                                                                    \
  dpreduce::Buffers {                                                                       \
    {in + shifts.in, other + shifts.other, mask + shifts.mask}, out + shifts.out, partials, \
        zeroed, table                                                                       \
  }

// A size property must come first: after nd_range_kernel it is silently dropped. Unless the
// body is inlined into the generated kernel, its structs are copied to private memory.
#define DPREDUCE_ENTRY(size_property)                             \
  extern "C" SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((size_property))   \
      SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((sx::nd_range_kernel<1>)) \
          __attribute__((always_inline)) void
