// The entry points of the GPU kernels. The build instantiates them for each row of the registry.
#pragma once

#include <dpreduce/reduce/group.hpp>
#include <dpreduce/reduce/short_rows.hpp>
#include <sycl/ext/oneapi/work_group_static.hpp>

#include "entry.hpp"

#define DPREDUCE_KERNEL(name, Op, Element, direction)                                          \
  sx::work_group_static<dpreduce::GroupMemory<Op>> name##_memory;                              \
  DPREDUCE_ENTRY(sx::sub_group_size<dpreduce::target::kSubGroupSize>)                          \
  name(DPREDUCE_PARAMETERS(dpreduce::GroupSchedule)) {                                         \
    dpreduce::GroupReduction<Op, Element, direction>::run(DPREDUCE_BUFFERS, problem, schedule, \
                                                          *&name##_memory);                    \
  }

#define DPREDUCE_SHORT_ROWS_KERNEL(name, Op, Element)                             \
  sx::work_group_static<dpreduce::RowTile<Element>> name##_memory;                \
  DPREDUCE_ENTRY(sx::sub_group_size<dpreduce::target::kSubGroupSize>)             \
  name(DPREDUCE_PARAMETERS(dpreduce::ShortRowSchedule)) {                         \
    dpreduce::reduce_short_rows<Op, Element>(DPREDUCE_BUFFERS, problem, schedule, \
                                             *&name##_memory);                    \
  }
