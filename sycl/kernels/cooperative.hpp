// The entry point of strategy="cooperative".
#pragma once

#include <dpreduce/reduce/cooperative_columns.hpp>
#include <sycl/ext/oneapi/work_group_static.hpp>

#include "entry.hpp"

#define DPREDUCE_COOPERATIVE_KERNEL(name, Op, Element)                                    \
  sx::work_group_static<dpreduce::CooperativeColumns<Op, Element>::Memory> name##_memory; \
  DPREDUCE_ENTRY(sx::sub_group_size<dpreduce::target::kSubGroupSize>)                     \
  name(DPREDUCE_PARAMETERS(dpreduce::GroupSchedule)) {                                    \
    dpreduce::CooperativeColumns<Op, Element>::run(DPREDUCE_BUFFERS, problem, schedule,   \
                                                   *&name##_memory);                      \
  }
