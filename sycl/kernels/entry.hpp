// What the entry points share. Each buffer is an argument of its own: Level Zero may not make a
// pointer resident if it sits inside a struct. dpctl passes whole allocations, hence the shifts.
//
// The entry point of a kernel with a loader is therefore generated too, for its number of arrays.
#pragma once

#include <dpreduce/problem.hpp>
#include <dpreduce/target/sycl.hpp>

namespace sx = sycl::ext::oneapi::experimental;

namespace dpreduce {

// Bytes from the pointer that a kernel is given to where it starts, for each array.
template <int Arrays>
struct Shifts {
  i64 bytes[Arrays];
};

}  // namespace dpreduce

#define DPREDUCE_WORKSPACE char *partials, char *zeroed, const dpreduce::Dim *table

#define DPREDUCE_PARAMETERS(Schedule)                                        \
  const char *in, char *out, DPREDUCE_WORKSPACE, dpreduce::Shifts<2> shifts, \
      dpreduce::Work<Schedule> work
#define DPREDUCE_BUFFERS \
  dpreduce::Buffers { in + shifts.bytes[0], out + shifts.bytes[1], partials, zeroed, table }

#define DPREDUCE_ROW_PARAMETERS(Schedule)                                              \
  const char *in, const char *weight, const char *bias, char *out, DPREDUCE_WORKSPACE, \
      dpreduce::Shifts<4> shifts, dpreduce::Work<Schedule> work
#define DPREDUCE_ROW_BUFFERS                                                \
  dpreduce::RowBuffers {                                                    \
    {in + shifts.bytes[0], out + shifts.bytes[3], partials, zeroed, table}, \
        weight + shifts.bytes[1], bias + shifts.bytes[2]                    \
  }

// The body of a kernel that is linked at first use. Its entry point is generated with its loader,
// as it has an argument for each array. A constant `named` drops the code of the other barrier.
#define DPREDUCE_BODY(name, Work)                                    \
  extern "C" SYCL_EXTERNAL __attribute__((always_inline)) void name( \
      const char* inputs, char* out, DPREDUCE_WORKSPACE, Work work,  \
      [[maybe_unused]] dpreduce::u32 named)
#define DPREDUCE_BODY_BUFFERS \
  dpreduce::Buffers { inputs, out, partials, zeroed, table }

// A size property must come first: after nd_range_kernel it is silently dropped. Unless the
// body is inlined into the generated kernel, its structs are copied to private memory.
#define DPREDUCE_ENTRY(size_property)                             \
  extern "C" SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((size_property))   \
      SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((sx::nd_range_kernel<1>)) \
          __attribute__((always_inline)) void
