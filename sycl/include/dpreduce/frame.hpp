// A framed kernel has buffers of its own beside its loader's arrays, and reads samples by position.
//
// It is a class with a `Work` and a `run`. On a CPU that takes a job's number, and on a GPU the
// class's `Memory`. One class may hold several variants, of which a link keeps one.
//
// Groups, quantiles, top-k, scans and windows use framed kernels, with the reductions' operators.
// On an Intel GPU no work-group ever waits for another, as it promises no progress between them.
#pragma once

#include <dpreduce/loader.hpp>
#include <dpreduce/problem.hpp>

namespace dpreduce {

constexpr int kFrameBuffers = 3;

struct Frame {
  const char* inputs;
  char* out;
  char *given, *scratch, *extra;  // a further input, working memory and a further output
};

// The first member of a Work.
struct Pass {
  i64 first_group;  // a GPU gets very many work-groups in several launches
  i64 jobs;
  u32 variant, stage;
};

DPREDUCE_GENERATED __attribute__((const)) u32 dpreduce_variant();

template <class Variant>
DPREDUCE_INLINE Variant variant_of([[maybe_unused]] const Pass& pass) {
#if defined(__SYCL_DEVICE_ONLY__)
  return Variant(dpreduce_variant());
#else
  return Variant(pass.variant);
#endif
}

template <class T>
DPREDUCE_INLINE T* array_at(char* buffer, i64 offset = 0) {
  return reinterpret_cast<T*>(buffer + offset);
}

}  // namespace dpreduce
