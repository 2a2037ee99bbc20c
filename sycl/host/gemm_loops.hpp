// The entry point of a gemm loop on the host, built for each instruction set as loops.hpp is.
#pragma once

#include <dpreduce/gemm/simd_product.hpp>
#include <dpreduce/gemm/simd_stored.hpp>
#include <memory>

#include "catalog.hpp"

template <class Kernel>
void run_gemm_job(const void* buffers, const void* call, const void* problem, std::int64_t job) {
  using Memory = typename Kernel::Memory;
  static thread_local const std::unique_ptr<Memory> memory(new Memory);
  Kernel::run(*static_cast<const dpreduce::gemm::Buffers*>(buffers),
              *static_cast<const dpreduce::gemm::Call*>(call),
              *static_cast<const dpreduce::gemm::Problem*>(problem), job, *memory);
}

#define DPREDUCE_GEMM_KERNEL(name, ...) \
  static const catalog::AddLoop name(DPREDUCE_ISA "/" #name, run_gemm_job<__VA_ARGS__>);
