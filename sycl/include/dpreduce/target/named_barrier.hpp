// A barrier for some of a work-group's sub-groups, with separate arrive and wait.
//
// NVIDIA GPUs have them in hardware. So do Xe-HPC, Xe2 and Xe3, in a module compiled with
// -DDPREDUCE_XE_NAMED_BARRIERS. Never run that module elsewhere: the OpenCL CPU device builds it,
// and then computes wrong results. On other devices a work-group barrier stands in.
#pragma once

#include <dpreduce/target/group.hpp>

#if defined(__SYCL_DEVICE_ONLY__) && defined(__NVPTX__)
#define DPREDUCE_PTX_BARRIERS
#elif defined(__SYCL_DEVICE_ONLY__) && defined(DPREDUCE_XE_NAMED_BARRIERS)
#define DPREDUCE_VISA_BARRIERS
#endif

namespace dpreduce {

// Id 0 is the work-group barrier. NVIDIA has 16 ids and Xe 32.
constexpr u32 kFirstBarrierId = 1;
constexpr u32 kBarrierIds = target::kSubGroupSize == 32 ? 16 : 32;

// After wait(), a sub-group sees all that the barrier's sub-groups wrote to local memory before
// they arrived. So that the stand-in works, every item of the work-group calls arrive() and then
// wait(), on some barrier, at the same place in the code.
struct NamedBarrier {
  u32 id;
  u32 sub_groups;
  bool in_hardware = true;  // false asks for the stand-in, and must be so for the whole work-group

  DPREDUCE_INLINE void arrive() const {
    // On NVIDIA a warp that will wait must arrive in that same instruction.
#if defined(DPREDUCE_VISA_BARRIERS)
    if (!in_hardware) return;
    asm volatile(
        "{\n"
        ".decl BARRIER v_type=G type=ub num_elts=1 align=dword\n"
        ".decl MEMBERS v_type=G type=ub num_elts=1 align=dword\n"
        "mov (M1_NM,1) BARRIER(0,0)<1> %0(0,0)<0;1,0>\n"
        "mov (M1_NM,1) MEMBERS(0,0)<1> %1(0,0)<0;1,0>\n"
        "lsc_fence.slm.none.group\n"
        "nbarrier.signal BARRIER(0,0)<0;1,0> MEMBERS(0,0)<0;1,0>\n"
        "}\n" ::"rw"(id),
        "rw"(sub_groups)
        : "memory");
#endif
  }

  DPREDUCE_INLINE void wait() const {
#if defined(DPREDUCE_PTX_BARRIERS)
    if (!in_hardware) return target::barrier();
    asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(sub_groups * 32) : "memory");
#elif defined(DPREDUCE_VISA_BARRIERS)
    if (!in_hardware) return target::barrier();
    asm volatile(
        "{\n"
        ".decl BARRIER v_type=G type=ub num_elts=1 align=dword\n"
        "mov (M1_NM,1) BARRIER(0,0)<1> %0(0,0)<0;1,0>\n"
        "nbarrier.wait BARRIER(0,0)<0;1,0>\n"
        "}\n" ::"rw"(id)
        : "memory");
#else
    target::barrier();
#endif
  }
};

}  // namespace dpreduce
