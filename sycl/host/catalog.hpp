// What this build holds, by name: host loops and compressed kernel images.
#pragma once

#include <cstdint>
#include <string_view>

namespace catalog {

// A gemm loop takes its buffers, call and problem.
using Loop = void (*)(const void* buffers, const void* problem, const void* schedule,
                      std::int64_t job);

// Runs when the extension loads, on any processor, so it must stay a plain call.
struct AddLoop {
  AddLoop(const char* name, Loop loop, std::size_t state_bytes = 0);
};

struct Entry {
  Loop loop;
  std::size_t state_bytes;
};

// Null if there is none.
const Entry* find_loop(std::string_view name);

struct Image {
  const char* name;
  std::size_t offset, size;
};

// Both are generated. The list ends with a null name.
extern const Image kImages[];
const char* image_bytes();

}  // namespace catalog
