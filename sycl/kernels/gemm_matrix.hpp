// The entry point of a product on matrix units. The module for the "spirv" target has the stand-in.
#pragma once

#if defined(DPREDUCE_XE_NAMED_BARRIERS)
#define DPREDUCE_XE_MATRIX
#endif

#include <dpreduce/gemm/matrix_product.hpp>

#include "gemm_group.hpp"
