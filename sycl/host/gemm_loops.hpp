// The entry point of a gemm loop on the host, built for each instruction set as loops.hpp is.
#pragma once

#include <dpreduce/gemm/simd_generated.hpp>
#include <dpreduce/gemm/simd_nearest.hpp>
#include <dpreduce/gemm/simd_product.hpp>
#include <dpreduce/gemm/simd_stored.hpp>
#include <memory>

#include "catalog.hpp"
#include "threads.hpp"

template <class Kernel>
DPREDUCE_NOINLINE void run_gemm_job(char* const* pointers, const char* scalars, const char* packed,
                                    std::int64_t job) {
  using namespace dpreduce;
  using Memory = typename Kernel::Memory;
  static thread_local const std::unique_ptr<Memory> memory(new Memory);
  // The host's pointers are already shifted.
  const gemm::Call call{0, 0, 0, 0, 0, load<u64>(scalars), load<u64>(scalars + sizeof(u64))};
  Kernel::run({pointers[0], pointers[1], pointers[2], pointers[3], pointers[4]}, call,
              load<gemm::Problem>(packed), job, *memory, threads::should_stop);
}

// Its arguments are those of a framed kernel.
template <class Kernel>
DPREDUCE_NOINLINE void run_generated_gemm_job(char* const* pointers, const char*,
                                              const char* packed, std::int64_t job) {
  using namespace dpreduce;
  using Memory = typename Kernel::Memory;
  static thread_local const std::unique_ptr<Memory> memory(new Memory);
  const auto own = const_cast<char* const*>(reinterpret_cast<HostInputs*>(pointers[0])->arrays);
  Kernel::run({pointers[0], pointers[1], own[0], own[1], own[2]},
              load<typename Kernel::Work>(packed), job, *memory, threads::should_stop);
}

#define DPREDUCE_GENERATED_GEMM_KERNEL(name, ...) \
  static const catalog::AddLoop name(DPREDUCE_ISA "/" #name, run_generated_gemm_job<__VA_ARGS__>);
#define DPREDUCE_GEMM_KERNEL(name, ...) \
  static const catalog::AddLoop name(DPREDUCE_ISA "/" #name, run_gemm_job<__VA_ARGS__>);
