// The target layer in PTX: DPC++ ships no libspirv for NVIDIA, so SYCL's built-ins do not link.
#pragma once

#include <dpreduce/lanes.hpp>

namespace dpreduce::target {

constexpr u32 kSubGroupSize = 32;

DPREDUCE_INLINE u32 item() { return __nvvm_read_ptx_sreg_tid_x(); }
DPREDUCE_INLINE u32 sub_group() { return item() / kSubGroupSize; }
DPREDUCE_INLINE u32 items() { return __nvvm_read_ptx_sreg_ntid_x(); }
DPREDUCE_INLINE u32 group() { return __nvvm_read_ptx_sreg_ctaid_x(); }
DPREDUCE_INLINE u32 groups() { return __nvvm_read_ptx_sreg_nctaid_x(); }

DPREDUCE_INLINE u32 shuffle(u32 word, u32 lane) {
  return __nvvm_shfl_sync_idx_i32(~0u, word, lane, kSubGroupSize - 1);
}

DPREDUCE_INLINE u32 shuffle_xor(u32 word, u32 mask) {
  return __nvvm_shfl_sync_bfly_i32(~0u, word, mask, kSubGroupSize - 1);
}

// The built-in has another name in the LLVM of older llvmlites.
DPREDUCE_INLINE void barrier() { asm volatile("bar.sync 0;" ::: "memory"); }

// The module is built for any GPU, so what needs sm_90 is in comments that the loader opens.
constexpr bool kHasClusters = true;

DPREDUCE_INLINE void cluster_arrive() {
  asm volatile("// sm_90: barrier.cluster.arrive;" ::: "memory");
}
DPREDUCE_INLINE void cluster_wait() {
  asm volatile("// sm_90: barrier.cluster.wait;" ::: "memory");
}

// Starts to bring whole 16-byte lines into the second-level cache. Only in a cluster.
DPREDUCE_INLINE void prefetch_block(const char* address, u32 bytes) {
  asm volatile("// sm_90: cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
}

// Loads 16 bytes that nothing reads again, so that they are the first to leave the cache.
template <class Words>
DPREDUCE_INLINE Words load_last(const char* address) {
  u32 a, b, c, d;
  asm volatile(
      "{ .reg .b64 at; cvta.to.global.u64 at, %4; ld.global.cs.v4.b32 {%0, %1, %2, %3}, [at]; }"
      : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
      : "l"(address)
      : "memory");
  return bit_cast<Words>(Vec<u32, 4>{a, b, c, d});
}

// The same local variable in another work-group of the cluster.
template <class T>
DPREDUCE_INLINE const T* in_peer(const T* local, u32 rank) {
  const T* remote;
  asm volatile("mov.u64 %0, %1; // sm_90: mapa.u64 %0, %0, %2;"
               : "=l"(remote)
               : "l"(local), "r"(rank));
  return remote;
}

DPREDUCE_INLINE void device_fence() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

// Keeps the load of a value here. The compiler would move it past the branches before its first
// use, so that fewer loads are in flight.
template <class T>
DPREDUCE_INLINE void need_now(T value) {
  if constexpr (sizeof(T) == 8) {
    asm volatile("" ::"l"(bit_cast<u64>(value)));
  } else if constexpr (sizeof(T) == 4) {
    asm volatile("" ::"r"(bit_cast<u32>(value)));
  }
}

// Relaxed, device-wide, on global memory. `add` returns the value that it replaced.
struct Atomics {
  template <class T>
  static DPREDUCE_INLINE T add(T* cell, T value) {
    T old;
    if constexpr (std::is_same_v<T, u32>) {
      asm volatile("atom.global.add.u32 %0, [%1], %2;"
                   : "=r"(old)
                   : "l"(in_global(cell)), "r"(value)
                   : "memory");
    } else if constexpr (std::is_same_v<T, u64>) {
      asm volatile("atom.global.add.u64 %0, [%1], %2;"
                   : "=l"(old)
                   : "l"(in_global(cell)), "l"(value)
                   : "memory");
    } else if constexpr (std::is_same_v<T, double>) {
      asm volatile("atom.global.add.f64 %0, [%1], %2;"
                   : "=d"(old)
                   : "l"(in_global(cell)), "d"(value)
                   : "memory");
    } else if (value > -0x1p-100f && value < 0x1p-100f) {
      old = add_tiny(cell, value);
    } else {
      asm volatile("atom.global.add.f32 %0, [%1], %2;"
                   : "=f"(old)
                   : "l"(in_global(cell)), "f"(value)
                   : "memory");
    }
    return old;
  }

  // Returns what the cell held.
  static DPREDUCE_INLINE u64 compare_exchange(u64* cell, u64 expected, u64 value) {
    asm volatile("atom.global.cas.b64 %0, [%1], %0, %2;"
                 : "+l"(expected)
                 : "l"(in_global(cell)), "l"(value)
                 : "memory");
    return expected;
  }

  static DPREDUCE_INLINE void max(u64* cell, u64 value) {
    asm volatile("red.global.max.u64 [%0], %1;" ::"l"(in_global(cell)), "l"(value) : "memory");
  }

 private:
  // With an address that might be in local memory, a 64-bit atomic waits to hear whether it was,
  // even if nothing uses its result.
  static DPREDUCE_INLINE u64 in_global(const void* cell) {
    u64 address;
    asm("cvta.to.global.u64 %0, %1;" : "=l"(address) : "l"(cell));
    return address;
  }

  // atom.add.f32 flushes subnormals to zero.
  static DPREDUCE_INLINE float add_tiny(float* cell, float value) {
    u32 expected, seen = 0;
    do {
      expected = seen;
      asm volatile("atom.global.cas.b32 %0, [%1], %2, %3;"
                   : "=r"(seen)
                   : "l"(in_global(cell)), "r"(expected),
                     "r"(bit_cast<u32>(bit_cast<float>(expected) + value))
                   : "memory");
    } while (seen != expected);
    return bit_cast<float>(seen);
  }
};

}  // namespace dpreduce::target
