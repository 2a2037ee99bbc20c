// Launches a planned call on an NVIDIA GPU. From Python, marshalling the arguments would take
// longer than a small reduction. The driver is not linked: cuda-bindings supplies its functions.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "arguments.hpp"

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

class Call {
 public:
  static constexpr int kOtherContext = -1, kCapturing = -2, kFailed = -3;

  // `words` are a loader's, and empty without one.
  Call(const nb::bytes& driver, Handle context, Handle kernel, unsigned group_size,
       unsigned local_bytes, bool starts_early, const nb::bytes& shifts, const nb::tuple& passes,
       const nb::bytes& words)
      : context_(context),
        kernel_(kernel),
        group_size_(group_size),
        local_bytes_(local_bytes),
        starts_early_(starts_early),
        shifts_(own(shifts)),
        words_(own(words)),
        passes_(passes_of(passes)) {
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

  // A CUresult, kOtherContext, or kCapturing once it is in a graph. The pointers are the kernel's
  // arrays, then any workspace. Without `may_capture`, a graph gets nothing.
  int run(Handle stream, const Addresses& arrays, const Addresses& workspace,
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
    for (const Addresses* some : {&arrays, &workspace}) {
      for (int i = 0; i < some->count; ++i) arguments[count++] = &some->values[i];
    }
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
  bool starts_early_;
  std::string shifts_, words_;
  std::vector<Pass> passes_;
};

}  // namespace dpreduce::cuda
