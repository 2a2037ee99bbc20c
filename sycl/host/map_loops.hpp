// The entry point of a map on the host. Its loader does all the work, so one loop serves all.
#pragma once

#include <dpreduce/map/simd.hpp>

#include "loops.hpp"

namespace dpreduce {

inline void map_job(char* const* pointers, const char*, const char* packed, i64 job) {
  map::run_piece(pointers[0], load<map::Work>(packed), job);
}

}  // namespace dpreduce

#define DPREDUCE_MAP_KERNEL(name, T) \
  using namespace dpreduce;          \
  DPREDUCE_LOOP(name, map_job)
