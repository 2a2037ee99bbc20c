// The weight and bias of a normalisation: dense arrays as long as a row.
#pragma once

#include <dpreduce/problem.hpp>

namespace dpreduce {

struct Terms {
  enum Present : u32 { kWeight = 1, kBias = 2 };
  const char *weight, *bias;
  u32 present;
};

struct RowBuffers : Buffers {
  const char *weight, *bias;
};

DPREDUCE_INLINE Terms terms_of(const RowBuffers& buffers, const Problem& problem) {
  return {buffers.weight, buffers.bias, problem.scaling.variant};
}

}  // namespace dpreduce
