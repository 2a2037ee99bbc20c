// The entry point of a map on a GPU.
#pragma once

#include <dpreduce/map/group.hpp>
#include <sycl/ext/oneapi/work_group_static.hpp>

#include "entry.hpp"

#define DPREDUCE_MAP_KERNEL(name, T)                                    \
  sx::work_group_static<dpreduce::map::Group<T>::Memory> name##_memory; \
  DPREDUCE_BODY(name, dpreduce::map::Work) {                            \
    dpreduce::map::Group<T>::run(inputs, work, *&name##_memory);        \
  }
