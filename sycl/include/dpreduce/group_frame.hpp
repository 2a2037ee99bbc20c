// What framed kernels share on a GPU.
#pragma once

#include <dpreduce/frame.hpp>
#include <dpreduce/sub_group.hpp>
#include <dpreduce/target/votes.hpp>

namespace dpreduce {

// Unlike a reduction's, these positions count samples and not bytes.
template <class Sample>
DPREDUCE_INLINE Sample sample_at(const Frame& frame, i64 position) {
  Sample one[1];
  Cursor(frame.inputs, position).load(one, 0, 0);
  return one[0];
}

// The numbers of this work-group, sub-group and item among all those of the pass.
DPREDUCE_INLINE i64 group_job(const Pass& pass) { return pass.first_group + target::group(); }

DPREDUCE_INLINE i64 sub_group_job(const Pass& pass) {
  return group_job(pass) * (target::items() / target::kSubGroupSize) + target::sub_group();
}

DPREDUCE_INLINE i64 item_job(const Pass& pass) {
  return group_job(pass) * target::items() + target::item();
}

template <class T>
struct LaneSums {
  T before, total;  // of the earlier lanes, and of all
};

template <class T>
DPREDUCE_INLINE LaneSums<T> sum_lanes(T own) {
  LaneSums<T> sums{0, own};
  DPREDUCE_UNROLL
  for (u32 mask = 1; mask < target::kSubGroupSize; mask *= 2) {
    const T other = exchange(sums.total, mask);
    sums = {target::lane() & mask ? sums.before + other : sums.before, sums.total + other};
  }
  return sums;
}

}  // namespace dpreduce
