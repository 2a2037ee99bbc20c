// What this build holds, by name: host loops and compressed kernel images.
#pragma once

#include <cstdint>
#include <string_view>

namespace catalog {

// It takes a device kernel's pointers, the call's scalars and the pass's constants.
using Loop = void (*)(char* const* pointers, const char* scalars, const char* work,
                      std::int64_t job);

// Runs when a library loads, on any processor, so it must stay a plain call.
struct __attribute__((visibility("default"))) AddLoop {
  AddLoop(const char* name, Loop loop, std::size_t state_bytes = 0);
};

struct Entry {
  Loop loop;
  std::size_t state_bytes;
};

// Null if there is none.
const Entry* find_loop(std::string_view name);

// Kindred images are compressed together, in one block.
struct Image {
  const char* name;
  std::size_t block_start, block_size, start, size;
};

// Both are generated. The list ends with a null name.
extern const Image kImages[];
const char* image_bytes();

}  // namespace catalog
