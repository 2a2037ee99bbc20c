// Staging does not depend on the operator, so the host compiles it once for each instruction set.
#pragma once

#include <dpreduce/simd/general.hpp>

#ifndef DPREDUCE_STAGING
#define DPREDUCE_STAGING extern
#endif

namespace dpreduce::simd::detail {

DPREDUCE_STAGING template void gather_words<u8>(char*, i64, Block);
DPREDUCE_STAGING template void gather_words<u16>(char*, i64, Block);
DPREDUCE_STAGING template void gather_words<u32>(char*, i64, Block);
DPREDUCE_STAGING template void gather_words<u64>(char*, i64, Block);
DPREDUCE_STAGING template Rows load_plane(char*, char*, Block, int, Format, float);
DPREDUCE_STAGING template Rows load_plane(char*, char*, Block, int, Format, double);
DPREDUCE_STAGING template Rows load_plane(char*, char*, Block, int, Format, i64);
DPREDUCE_STAGING template Rows load_plane(char*, char*, Block, int, Format, u64);

}  // namespace dpreduce::simd::detail
