// The weight and bias of a normalisation: dense arrays as long as a row.
#pragma once

#include <dpreduce/problem.hpp>

namespace dpreduce {

struct Terms {
  enum Present : u32 { kWeight = 1, kBias = 2 };
  const char *weight, *bias;
  u32 present;
};

// They travel as a call's other array and its mask.
DPREDUCE_INLINE Terms terms_of(const Buffers& buffers, const Problem& problem) {
  return {buffers.start.other, buffers.start.mask, problem.scaling.variant};
}

}  // namespace dpreduce
