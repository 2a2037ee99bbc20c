// The entry point of a GPU kernel that normalises rows.
#pragma once

#include <dpreduce/rows/group_rows.hpp>
#include <sycl/ext/oneapi/work_group_static.hpp>

#include "entry.hpp"

#define DPREDUCE_ROWS_KERNEL(name, Norm, Element)                                                  \
  sx::work_group_static<dpreduce::GroupRows<Norm, Element>::Memory> name##_memory;                 \
  DPREDUCE_ENTRY(sx::sub_group_size<dpreduce::target::kSubGroupSize>)                              \
  name(DPREDUCE_PARAMETERS(dpreduce::RowSchedule)) {                                               \
    dpreduce::GroupRows<Norm, Element>::run(DPREDUCE_BUFFERS, problem, schedule, *&name##_memory); \
  }
