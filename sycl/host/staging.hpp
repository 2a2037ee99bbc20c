// Staging does not depend on the operator, so the host compiles it once for each instruction set.
#pragma once

#include <dpreduce/simd/source.hpp>

#ifndef DPREDUCE_STAGING
#define DPREDUCE_STAGING extern
#endif

namespace dpreduce::simd::detail {

DPREDUCE_STAGING template void gather_words<u8>(char*, i64, const Block&);
DPREDUCE_STAGING template void gather_words<u16>(char*, i64, const Block&);
DPREDUCE_STAGING template void gather_words<u32>(char*, i64, const Block&);
DPREDUCE_STAGING template void gather_words<u64>(char*, i64, const Block&);
DPREDUCE_STAGING template void load_columns<u8>(char*, i64, int, const char*, const Patch&, i64);
DPREDUCE_STAGING template void load_columns<u16>(char*, i64, int, const char*, const Patch&, i64);
DPREDUCE_STAGING template void load_columns<u32>(char*, i64, int, const char*, const Patch&, i64);
DPREDUCE_STAGING template void load_columns<u64>(char*, i64, int, const char*, const Patch&, i64);

}  // namespace dpreduce::simd::detail
