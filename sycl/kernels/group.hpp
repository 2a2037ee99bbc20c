// The entry points of the GPU's reductions. The build instantiates them from the catalogue.
#pragma once

// A link keeps the code of named barriers only for the GPUs that have them.
#define DPREDUCE_XE_NAMED_BARRIERS

#include <dpreduce/reduce/cooperative_columns.hpp>
#include <dpreduce/reduce/group.hpp>
#include <dpreduce/reduce/short_rows.hpp>
#include <sycl/ext/oneapi/work_group_static.hpp>

#include "entry.hpp"

#define DPREDUCE_KERNEL(name, Op, Element, direction)                                      \
  sx::work_group_static<dpreduce::GroupMemory<Op>> name##_memory;                          \
  DPREDUCE_ENTRY(sx::sub_group_size<dpreduce::target::kSubGroupSize>)                      \
  name(DPREDUCE_PARAMETERS(dpreduce::GroupSchedule)) {                                     \
    dpreduce::GroupReduction<Op, Element, direction>::run(DPREDUCE_BUFFERS, work.problem,  \
                                                          work.schedule, *&name##_memory); \
  }

#define DPREDUCE_SHORT_ROWS_KERNEL(name, Op, Element)                                       \
  sx::work_group_static<dpreduce::RowTile<Element>> name##_memory;                          \
  DPREDUCE_ENTRY(sx::sub_group_size<dpreduce::target::kSubGroupSize>)                       \
  name(DPREDUCE_PARAMETERS(dpreduce::ShortRowSchedule)) {                                   \
    dpreduce::reduce_short_rows<Op, Element>(DPREDUCE_BUFFERS, work.problem, work.schedule, \
                                             *&name##_memory);                              \
  }

#define DPREDUCE_LINKED_KERNEL(name, Op, Element, direction)                                   \
  sx::work_group_static<dpreduce::GroupMemory<Op>> name##_memory;                              \
  DPREDUCE_BODY(name, dpreduce::Work<dpreduce::GroupSchedule>) {                               \
    dpreduce::GroupReduction<Op, Element, direction>::run(DPREDUCE_BODY_BUFFERS, work.problem, \
                                                          work.schedule, *&name##_memory);     \
  }

#define DPREDUCE_COOPERATIVE_KERNEL(name, Op, Element)                                     \
  sx::work_group_static<dpreduce::CooperativeColumns<Op, Element>::Memory> name##_memory;  \
  DPREDUCE_BODY(name, dpreduce::Work<dpreduce::GroupSchedule>) {                           \
    dpreduce::CooperativeColumns<Op, Element>::run(DPREDUCE_BODY_BUFFERS, work.problem,    \
                                                   work.schedule, named, *&name##_memory); \
  }
