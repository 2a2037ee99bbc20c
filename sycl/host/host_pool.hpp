// Reuses the memory of large NumPy results that have died.
//
// Fresh memory costs more in page faults than most kernels take to fill it. So these arrays get an
// allocator of ours. They own their data like any other, and NumPy hands it back when they die.
// The GIL guards the pool.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "numpy_api.hpp"
#include "python_calls.hpp"

namespace dpreduce::host_pool {

constexpr size_t kHugePage = 2 << 20, kLarge = 2 * kHugePage;
constexpr size_t kMostBlocks = 8, kMostBytes = 512 << 20;

// Advises the system about the huge pages that lie inside this memory.
inline void advise(std::uintptr_t start, size_t bytes, int advice) {
  const std::uintptr_t first = (start + kHugePage - 1) & -kHugePage;
  const std::uintptr_t end = (start + bytes) & -kHugePage;
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, advice);
}

// A large result is written once, and faulting it in 4 KB at a time takes longer than computing it.
inline void prefer_huge_pages([[maybe_unused]] std::uintptr_t start,
                              [[maybe_unused]] size_t bytes) {
#if defined(MADV_HUGEPAGE)
  advise(start, bytes, MADV_HUGEPAGE);
#endif
}

// The data follow it. NumPy does not promise to give their true size when it frees them.
struct alignas(64) Block {
  size_t bytes;

  static Block* before(void* data) { return static_cast<Block*>(data) - 1; }
  std::uintptr_t data() const { return reinterpret_cast<std::uintptr_t>(this + 1); }
};

// The oldest comes first.
inline Block* dead[kMostBlocks];
inline size_t dead_count, dead_bytes;

inline Block* take_out(size_t place) {
  Block* const block = dead[place];
  std::copy(dead + place + 1, dead + dead_count--, dead + place);
  dead_bytes -= block->bytes;
  return block;
}

inline void* allocate(void*, size_t bytes) {
  // The latest is the most likely to be in a cache.
  for (size_t place = dead_count; place--;) {
    if (dead[place]->bytes == bytes) return take_out(place) + 1;
  }
  void* memory;
  while (posix_memalign(&memory, sizeof(Block), sizeof(Block) + bytes)) {
    if (!dead_count) return nullptr;
    std::free(take_out(0));
  }
  Block* const block = new (memory) Block{bytes};
  if (bytes >= kLarge) prefer_huge_pages(block->data(), bytes);
  return block + 1;
}

inline void release(void*, void* data, size_t) {
  if (!data) return;
  Block* const block = Block::before(data);
  if (block->bytes > kMostBytes) return std::free(block);
  while (dead_count == kMostBlocks || dead_bytes + block->bytes > kMostBytes)
    std::free(take_out(0));
  // The system may take such pages back whenever it is short of memory.
  if (block->bytes >= kLarge) advise(block->data(), block->bytes, MADV_FREE);
  dead[dead_count++] = block;
  dead_bytes += block->bytes;
}

inline void* allocate_zeros(void*, size_t count, size_t size) {
  void* const data = allocate(nullptr, count * size);
  return data ? std::memset(data, 0, count * size) : nullptr;
}

inline void* resize(void*, void* old, size_t bytes) {
  void* const data = allocate(nullptr, bytes);
  if (!data || !old) return data;
  std::memcpy(data, old, std::min(bytes, Block::before(old)->bytes));
  std::free(Block::before(old));
  return data;
}

// Calls make(shape, dtype), such as numpy.empty, while NumPy allocates from the pool.
inline nb::object pooled(nb::handle make, nb::handle shape, nb::handle dtype) {
  static PyDataMem_Handler handler{
      "dpreduce", 1, {nullptr, allocate, allocate_zeros, resize, release}};
  static PyObject* const ours =
      checked(PyCapsule_New(&handler, "mem_handler", nullptr)).release().ptr();
  const nb::object usual = checked(PyDataMem_SetHandler(ours));
  nb::object array =
      nb::steal(PyObject_CallFunctionObjArgs(make.ptr(), shape.ptr(), dtype.ptr(), nullptr));
  {
    const nb::error_scope failure;  // which waits while the usual allocator is put back
    nb::steal(PyDataMem_SetHandler(usual.ptr()));
  }
  return checked(array.release().ptr());
}

}  // namespace dpreduce::host_pool
