// Launches a planned call on an NVIDIA GPU. From Python, marshalling the arguments would take
// longer than a small reduction. The driver is not linked: cuda-bindings supplies its functions.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "arguments.hpp"
#include "python_calls.hpp"

namespace dpreduce::cuda {

using Handle = std::uintptr_t;

// CUlaunchAttribute.
struct Attribute {
  int id;
  alignas(8) int value[16];
};
// CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION: see _kernels/ptx.py.
constexpr Attribute kStartEarly{6, {1}};

// CUlaunchConfig.
struct Configuration {
  unsigned groups[3], group_size[3], local_bytes;
  Handle stream;
  const Attribute* attributes;
  unsigned attribute_count;
};

// In the order of DRIVER_FUNCTIONS in dpreduce/_backends/cuda.py. Each returns a CUresult.
struct Driver {
  int (*current_context)(Handle*);
  int (*is_capturing)(Handle stream, int*);
  int (*stream_id)(Handle stream, unsigned long long*);
  int (*launch)(const Configuration*, Handle kernel, const void** arguments, void**);
};

// Memory for partial states, and memory that kernels leave at zero. `memory` keeps both alive.
struct Workspace {
  Workspace(i64 partials, i64 zeroed, nb::object memory)
      : partials(partials), zeroed(zeroed), memory(std::move(memory)) {}

  i64 partials, zeroed;
  nb::object memory;
  std::mutex in_use;  // keeps one call's passes together; taken only without the GIL
};

class Call {
 public:
  static constexpr int kOtherContext = -1, kCapturing = -2, kFailed = -3;

  // `words` are a loader's, and empty without one. `check` raises the error for a CUresult.
  Call(const nb::bytes& driver, Handle context, Handle kernel, unsigned group_size,
       unsigned local_bytes, bool starts_early, const nb::bytes& shifts, const nb::tuple& passes,
       const nb::bytes& words, bool takes_workspace, nb::object check)
      : context_(context),
        kernel_(kernel),
        group_size_(group_size),
        local_bytes_(local_bytes),
        starts_early_(starts_early),
        takes_workspace_(takes_workspace),
        shifts_(own(shifts)),
        words_(own(words)),
        passes_(passes_of(passes)),
        check_(std::move(check)) {
    if (driver.size() != sizeof driver_)
      throw std::invalid_argument("the driver has other functions");
    std::copy_n(driver.c_str(), sizeof driver_, reinterpret_cast<char*>(&driver_));
  }

  // The stream's id, or one of the constants above.
  long long identify(Handle stream) const {
    if (!in_context()) return kOtherContext;
    int capturing = 0;
    unsigned long long id = 0;
    if (driver_.is_capturing(stream, &capturing)) return kFailed;
    if (capturing) return kCapturing;
    return driver_.stream_id(stream, &id) ? kFailed : static_cast<long long>(id);
  }

  void raise(int status) const { call(check_, nb::int_(status)); }

  // A CUresult, kOtherContext, or kCapturing once it is in a graph. Without `may_capture`, a graph
  // gets nothing. The workspace and the table may be null.
  int run(Handle stream, const Addresses& arrays, Workspace* workspace, i64 table,
          std::string_view scalars, bool may_capture = true) const {
    if (!in_context()) return kOtherContext;
    int capturing = 0;
    if (const int status = driver_.is_capturing(stream, &capturing)) return status;
    if (capturing && !may_capture) return kCapturing;
    // Graphs take such launches only from CUDA 12.3 on.
    const bool early = starts_early_ && !capturing;
    Configuration launch{{0, 1, 1}, {group_size_, 1, 1}, local_bytes_, stream, &kStartEarly, early};
    const void* arguments[Addresses::kMost + 6];
    int count = 0;
    for (; count < arrays.count; ++count) arguments[count] = &arrays.values[count];
    const i64 memory[] = {workspace ? workspace->partials : 0, workspace ? workspace->zeroed : 0,
                          table};
    if (takes_workspace_) {
      for (const i64& pointer : memory) arguments[count++] = &pointer;
    }
    std::unique_lock<std::mutex> lock;
    if (workspace) lock = std::unique_lock(workspace->in_use);
    const std::string call = scalars.empty() ? std::string() : shifts_ + std::string(scalars);
    arguments[count] = scalars.empty() ? shifts_.data() : call.data();
    arguments[count + 2] = words_.data();
    for (const Pass& pass : passes_) {
      arguments[count + 1] = pass.work.data();
      launch.groups[0] = pass.groups;
      if (const int status = driver_.launch(&launch, kernel_, arguments, nullptr)) return status;
    }
    return capturing ? kCapturing : 0;
  }

 private:
  bool in_context() const {
    Handle current = 0;
    return !driver_.current_context(&current) && current == context_;
  }

  Driver driver_;
  Handle context_, kernel_;
  unsigned group_size_, local_bytes_;
  bool starts_early_, takes_workspace_;
  std::string shifts_, words_;
  std::vector<Pass> passes_;
  nb::object check_;
};

}  // namespace dpreduce::cuda
