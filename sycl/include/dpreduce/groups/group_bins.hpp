// The labels of a histogram on a GPU.
#pragma once

#include <dpreduce/group_frame.hpp>
#include <dpreduce/groups/bins.hpp>

namespace dpreduce::groups {

template <class T>
struct GroupBins {
  using Work = BinWork;
  using Memory = u32;

  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, Memory&) {
    const Bins<T> bins(frame, work);
    const i64 first = group_job(work.pass) * work.piece,
              end = lesser(first + work.piece, work.length);
    DPREDUCE_ROLLED
    for (i64 i = first + target::item(); i < end; i += target::items()) {
      array_at<i32>(frame.out)[i] = bins.label(sample_at<T>(frame, i));
    }
  }
};

}  // namespace dpreduce::groups
