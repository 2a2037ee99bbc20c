// A map on a CPU. All its positions are one row, and a job is a piece of that.
#pragma once

#include <dpreduce/map/work.hpp>
#include <dpreduce/simd/source.hpp>

namespace dpreduce::map {

DPREDUCE_INLINE void run_piece(const char* inputs, const Work& work, i64 job) {
  const i64 first = job * work.piece, count = lesser(work.piece, work.length - first);
  simd::detail::load_rows(inputs, first * kUnit, 0, 1, count, nullptr, 0, 0);
}

}  // namespace dpreduce::map
