// Launches a planned call on an NVIDIA GPU. From Python, marshalling the arguments would take
// longer than a small reduction. The driver is not linked: cuda-bindings supplies its functions.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace cuda {

using Handle = std::uintptr_t;

// CUlaunchAttribute.
struct Attribute {
  int id;
  alignas(8) int value[16];
};
// CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION: see _backends/hopper.py.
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
  using Pass = std::pair<std::string, unsigned>;  // a Problem, and its work-groups
  static constexpr int kOtherContext = -1, kCapturing = -2, kFailed = -3;

  Call(const Driver& driver, Handle context, Handle kernel, unsigned group_size, bool starts_early,
       std::string shifts, std::string schedule, std::vector<Pass> passes)
      : driver_(driver),
        context_(context),
        kernel_(kernel),
        group_size_(group_size),
        starts_early_(starts_early),
        shifts_(std::move(shifts)),
        schedule_(std::move(schedule)),
        passes_(std::move(passes)) {}

  // The stream's id, or one of the constants above.
  long long identify(Handle stream) const {
    if (!in_context()) return kOtherContext;
    int capturing = 0;
    unsigned long long id = 0;
    if (driver_.is_capturing(stream, &capturing)) return kFailed;
    if (capturing) return kCapturing;
    return driver_.stream_id(stream, &id) ? kFailed : static_cast<long long>(id);
  }

  // A CUresult, or kOtherContext. The pointers are those of DPREDUCE_PARAMETERS.
  int run(Handle stream, Handle in, Handle other, Handle mask, Handle out, Handle partials,
          Handle zeroed, Handle table) const {
    if (!in_context()) return kOtherContext;
    // Graphs take such launches only from CUDA 12.3 on.
    int capturing = 0;
    const bool early = starts_early_ && !driver_.is_capturing(stream, &capturing) && !capturing;
    Configuration launch{{0, 1, 1}, {group_size_, 1, 1}, 0, stream, &kStartEarly, early};
    for (const auto& [problem, groups] : passes_) {
      const void* arguments[] = {&in,     &other, &mask,          &out,           &partials,
                                 &zeroed, &table, shifts_.data(), problem.data(), schedule_.data()};
      launch.groups[0] = groups;
      if (const int status = driver_.launch(&launch, kernel_, arguments, nullptr)) return status;
    }
    return 0;
  }

 private:
  bool in_context() const {
    Handle current = 0;
    return !driver_.current_context(&current) && current == context_;
  }

  Driver driver_;
  Handle context_, kernel_;
  unsigned group_size_;
  bool starts_early_;
  std::string shifts_, schedule_;
  std::vector<Pass> passes_;
};

}  // namespace cuda
