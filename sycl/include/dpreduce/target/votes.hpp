// What the lanes of a sub-group can ask of each other. The whole sub-group must make each call.
#pragma once

#include <dpreduce/target/group.hpp>

namespace dpreduce::target {

DPREDUCE_INLINE u32 lane() { return item() % kSubGroupSize; }

#if defined(__NVPTX__)

// A bit for each lane that says yes.
DPREDUCE_INLINE u32 ballot(bool yes) { return __nvvm_vote_ballot_sync(~0u, yes); }

// A bit for each lane that has this one's word.
DPREDUCE_INLINE u32 lanes_with(u32 word) {
  u32 lanes;
  asm volatile("match.any.sync.b32 %0, %1, 0xffffffff;" : "=r"(lanes) : "r"(word));
  return lanes;
}

// Each lane then sees what the others wrote before.
DPREDUCE_INLINE void sub_group_barrier() { asm volatile("bar.warp.sync 0xffffffff;" ::: "memory"); }

// Atomically, in local memory. Any lanes may call it.
DPREDUCE_INLINE void count_locally(u32* counter) {
  using Local = __attribute__((address_space(3))) u32;
  asm volatile("red.shared.add.u32 [%0], 1;" ::"l"((u64)(Local*)counter) : "memory");
}

#else

DPREDUCE_INLINE u32 ballot(bool yes) {
  u32 lanes = u32{yes} << lane();
  DPREDUCE_UNROLL
  for (u32 mask = 1; mask < kSubGroupSize; mask *= 2) lanes |= shuffle_xor(lanes, mask);
  return lanes;
}

DPREDUCE_INLINE u32 lanes_with(u32 word) {
  u32 lanes = 0;
  DPREDUCE_UNROLL
  for (u32 other = 0; other < kSubGroupSize; ++other) {
    lanes |= u32{shuffle(word, other) == word} << other;
  }
  return lanes;
}

DPREDUCE_INLINE void sub_group_barrier() { sycl::group_barrier(here::get_sub_group()); }

DPREDUCE_INLINE void count_locally(u32* counter) {
  sycl::atomic_ref<u32, sycl::memory_order::relaxed, sycl::memory_scope::work_group,
                   sycl::access::address_space::local_space>(*counter)
      .fetch_add(1);
}

#endif

// How many of a ballot's lanes come before this one.
DPREDUCE_INLINE u32 earlier_among(u32 lanes) {
  return __builtin_popcount(lanes & ((1u << lane()) - 1));
}

}  // namespace dpreduce::target
