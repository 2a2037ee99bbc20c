// The arguments of every gemm kernel.
#pragma once

#include <dpreduce/gemm/problem.hpp>

#include "entry.hpp"

#define DPREDUCE_GEMM_PARAMETERS                                            \
  const char *a, const char *b, const char *c, const char *bias, char *out, \
      dpreduce::gemm::Call call, dpreduce::gemm::Problem problem
