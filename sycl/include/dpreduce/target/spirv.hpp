// The target layer in standard SYCL.
#pragma once

#include <dpreduce/lanes.hpp>
#include <dpreduce/target/sycl.hpp>

namespace dpreduce::target {

// Every Intel GPU has this width, and at 32 an item would have half the registers.
constexpr u32 kSubGroupSize = 16;

namespace here = sycl::ext::oneapi::this_work_item;

// Unlike item() / kSubGroupSize, the compiler knows it to be uniform, which saves registers.
DPREDUCE_INLINE u32 sub_group() { return here::get_sub_group().get_group_linear_id(); }
// Numbered by sub-group, since SYCL does not promise that local ids are.
DPREDUCE_INLINE u32 item() {
  return sub_group() * kSubGroupSize + here::get_sub_group().get_local_linear_id();
}
DPREDUCE_INLINE u32 items() { return here::get_nd_item<1>().get_local_range(0); }
DPREDUCE_INLINE u32 group() { return here::get_nd_item<1>().get_group(0); }
DPREDUCE_INLINE u32 groups() { return here::get_nd_item<1>().get_group_range(0); }

DPREDUCE_INLINE u32 shuffle_xor(u32 word, u32 mask) {
  return sycl::permute_group_by_xor(here::get_sub_group(), word, mask);
}

DPREDUCE_INLINE u32 shuffle(u32 word, u32 lane) {
  return sycl::select_from_group(here::get_sub_group(), word, lane);
}

DPREDUCE_INLINE void barrier() { sycl::group_barrier(here::get_work_group<1>()); }

// Every work-group is a cluster of its own.
constexpr bool kHasClusters = false;

DPREDUCE_INLINE void cluster_arrive() {}
DPREDUCE_INLINE void cluster_wait() { barrier(); }
DPREDUCE_INLINE void prefetch_block(const char*, u32) {}

template <class Words>
DPREDUCE_INLINE Words load_last(const char* address) {
  return *reinterpret_cast<const Words*>(address);
}

template <class T>
DPREDUCE_INLINE const T* in_peer(const T* local, u32) {
  return local;
}

DPREDUCE_INLINE void device_fence() {
  sycl::atomic_fence(sycl::memory_order::acq_rel, sycl::memory_scope::device);
}

template <class T>
DPREDUCE_INLINE void need_now(T) {}

// Relaxed, device-wide, on global memory. `add` returns the value that it replaced.
struct Atomics {
  template <class T>
  using Ref = sycl::atomic_ref<T, sycl::memory_order::relaxed, sycl::memory_scope::device,
                               sycl::access::address_space::global_space>;

  template <class T>
  static DPREDUCE_INLINE T add(T* cell, T value) {
    if constexpr (std::is_integral_v<T>) {
      return Ref<T>(*cell).fetch_add(value);
    } else {
      // A native float atomic is an extension, and a device without it rejects the whole module.
      using Word = Unsigned<sizeof(T)>;
      const Ref<Word> word(*reinterpret_cast<Word*>(cell));
      Word seen = word.load();
      while (!word.compare_exchange_strong(seen, bit_cast<Word>(bit_cast<T>(seen) + value))) {
      }
      return bit_cast<T>(seen);
    }
  }

  // Returns what the cell held.
  static DPREDUCE_INLINE u64 compare_exchange(u64* cell, u64 expected, u64 value) {
    Ref<u64>(*cell).compare_exchange_strong(expected, value);
    return expected;
  }

  static DPREDUCE_INLINE void max(u64* cell, u64 value) { Ref<u64>(*cell).fetch_max(value); }
};

}  // namespace dpreduce::target
