// Hopper's wgmma. Four sub-groups multiply whole blocks, straight from local memory and in the
// background. Their sums lie as those of mma.sync do.
#pragma once

// An instruction has to name each of its 64 or 128 sums.
// clang-format off
#define DPREDUCE_FIRST_NAMES \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, " \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define DPREDUCE_LATER_NAMES \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, " \
  "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define DPREDUCE_SUMS_1(t) \
  "+f"(sums[t].values[0]), "+f"(sums[t].values[1]), "+f"(sums[t].values[2]), "+f"(sums[t].values[3])
#define DPREDUCE_SUMS_4(t) \
  DPREDUCE_SUMS_1(t), DPREDUCE_SUMS_1(t + 1), DPREDUCE_SUMS_1(t + 2), DPREDUCE_SUMS_1(t + 3)
#define DPREDUCE_SUMS_16(t) \
  DPREDUCE_SUMS_4(t), DPREDUCE_SUMS_4(t + 4), DPREDUCE_SUMS_4(t + 8), DPREDUCE_SUMS_4(t + 12)
#define DPREDUCE_WGMMA(width, type, names, ...)                                             \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" width "k16.f32." type "." type           \
               " {" names "}, %[a], %[b], 1, 1, 1, %[turns_a], %[turns_b];"                 \
               : __VA_ARGS__                                                                \
               : [a] "l"(a), [b] "l"(b), [turns_a] "n"(int{!A}), [turns_b] "n"(int{!B}))
#define DPREDUCE_WGMMA_OF(type)                                                             \
  if constexpr (Tiles == 16) {                                                              \
    DPREDUCE_WGMMA("128", type, DPREDUCE_FIRST_NAMES, DPREDUCE_SUMS_16(0));                 \
  } else {                                                                                  \
    DPREDUCE_WGMMA("256", type, DPREDUCE_FIRST_NAMES ", " DPREDUCE_LATER_NAMES,             \
                   DPREDUCE_SUMS_16(0), DPREDUCE_SUMS_16(16));                              \
  }
// clang-format on

namespace dpreduce::matrix {

// As SubGroupUnit, for one team. So many calls of `start` may still be at work when the next
// begins.
template <u32 InFlight>
struct WarpgroupUnit {
  static constexpr u32 kInFlight = InFlight;

  template <class Element, u32 Tiles, class A, class B>
  static DPREDUCE_INLINE void start(Sums (&sums)[Tiles], Local a, Local b, u32 row, u32, u32, A,
                                    B) {
    static_assert(Tiles == 16 || Tiles == 32);
    const Local left = a + row / kBlockSide * kBlockBytes;
    // It takes a block's padding too: after a branch, each instruction would wait for the last.
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    DPREDUCE_UNROLL
    for (u32 k = 0; k < kBlockSide / kDepth; ++k) {
      multiply<Element, A::value, B::value>(sums, described<A::value>(left, k),
                                            described<B::value>(b, k));
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  template <int Left, u32 Tiles>
  static DPREDUCE_INLINE void await(Sums (&sums)[Tiles]) {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Left) : "memory");
    // No use of a sum may move above the wait.
    DPREDUCE_UNROLL
    for (u32 t = 0; t < Tiles; ++t) asm volatile("" : DPREDUCE_SUMS_1(t));
  }

  // What this item has copied becomes visible to the instruction, after the next barrier.
  static DPREDUCE_INLINE void publish_blocks() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

 private:
  // A descriptor counts in chunks.
  template <bool AlongDepth>
  static constexpr u32 kStride = (AlongDepth ? 2 * kDepth : kDepth * kLineBytes) / 16;

  // The address, the distances between blocks and between eight lines, and the 128-byte swizzle.
  template <bool AlongDepth>
  static DPREDUCE_INLINE u64 described(Local blocks, u32 instruction) {
    const u32 address =
        blocks / 16 + (instruction * kStride<AlongDepth> + (kBlockBytes / 16 << 16));
    return address | u64{kBlockAlignment / 16} << 32 | u64{1} << 62;
  }

  template <class Element, bool A, bool B, u32 Tiles>
  static DPREDUCE_INLINE void multiply(Sums (&sums)[Tiles], u64 a, u64 b) {
    if constexpr (std::is_same_v<Element, Half>) {
      DPREDUCE_WGMMA_OF("f16")
    } else {
      DPREDUCE_WGMMA_OF("bf16")
    }
  }
};

}  // namespace dpreduce::matrix
