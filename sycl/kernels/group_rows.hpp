// The entry point of a GPU kernel that normalises rows.
#pragma once

#include <dpreduce/normalise/group_rows.hpp>
#include <sycl/ext/oneapi/work_group_static.hpp>

#include "entry.hpp"

#define DPREDUCE_ROWS_KERNEL(name, ...)                                                      \
  sx::work_group_static<dpreduce::GroupRows<__VA_ARGS__>::Memory> name##_memory;             \
  DPREDUCE_ENTRY(sx::sub_group_size<dpreduce::target::kSubGroupSize>)                        \
  name(DPREDUCE_ROW_PARAMETERS(dpreduce::RowSchedule)) {                                     \
    dpreduce::GroupRows<__VA_ARGS__>::run(DPREDUCE_ROW_BUFFERS, work.problem, work.schedule, \
                                          *&name##_memory);                                  \
  }
