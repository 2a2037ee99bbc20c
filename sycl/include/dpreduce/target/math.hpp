// The arithmetic that each target spells differently: square root, extremes and conversions.
#pragma once

#include <dpreduce/lanes.hpp>

#if defined(__SYCL_DEVICE_ONLY__) && !defined(__NVPTX__)
#include <dpreduce/target/sycl.hpp>
#elif !defined(__SYCL_DEVICE_ONLY__) && defined(__AVX2__) && defined(__F16C__)
#define DPREDUCE_X86_INTRINSICS
#include <immintrin.h>
#endif

namespace dpreduce::target {

// Hides from the compiler of PTX where a word came from.
DPREDUCE_INLINE u32 opaque(u32 word) {
#if defined(__SYCL_DEVICE_ONLY__) && defined(__NVPTX__)
  asm("" : "+r"(word));
#endif
  return word;
}

#if defined(__SYCL_DEVICE_ONLY__) && defined(__NVPTX__)

DPREDUCE_INLINE float sqrt(float x) { return __nvvm_sqrt_rn_f(x); }
DPREDUCE_INLINE double sqrt(double x) { return __nvvm_sqrt_rn_d(x); }

#elif defined(__SYCL_DEVICE_ONLY__)

DPREDUCE_INLINE float sqrt(float x) { return sycl::sqrt(x); }
DPREDUCE_INLINE double sqrt(double x) { return sycl::sqrt(x); }

#else

DPREDUCE_INLINE float sqrt(float x) { return __builtin_sqrtf(x); }
DPREDUCE_INLINE double sqrt(double x) { return __builtin_sqrt(x); }

#endif

#if defined(__SYCL_DEVICE_ONLY__)

template <class H>
DPREDUCE_INLINE Vec<float, kLanes<H>> half_to_float(H bits) {
  if constexpr (kLanes<H> == 1) {
    return bit_cast<_Float16>(bits);
  } else {
    return __builtin_convertvector(bit_cast<Vec<_Float16, kLanes<H>>>(bits), Vec<float, kLanes<H>>);
  }
}

template <class F>
DPREDUCE_INLINE Vec<u16, kLanes<F>> float_to_half(F x) {
  if constexpr (kLanes<F> == 1) {
    return bit_cast<u16>(static_cast<_Float16>(x));
  } else {
    return bit_cast<Vec<u16, kLanes<F>>>(__builtin_convertvector(x, Vec<_Float16, kLanes<F>>));
  }
}

#elif defined(DPREDUCE_X86_INTRINSICS)

DPREDUCE_INLINE float half_to_float(u16 bits) { return _cvtsh_ss(bits); }
DPREDUCE_INLINE Vec<float, 8> half_to_float(Vec<u16, 8> bits) {
  return _mm256_cvtph_ps(bit_cast<__m128i>(bits));
}
#if defined(__AVX512F__)
DPREDUCE_INLINE Vec<float, 16> half_to_float(Vec<u16, 16> bits) {
  return _mm512_maskz_cvtph_ps(0xffff, bit_cast<__m256i>(bits));
}
#endif
DPREDUCE_INLINE u16 float_to_half(float x) { return _cvtss_sh(x, _MM_FROUND_TO_NEAREST_INT); }
DPREDUCE_INLINE Vec<u16, 8> float_to_half(Vec<float, 8> x) {
  return bit_cast<Vec<u16, 8>>(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
#if defined(__AVX512F__)
DPREDUCE_INLINE Vec<u16, 16> float_to_half(Vec<float, 16> x) {
  return bit_cast<Vec<u16, 16>>(_mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT));
}
#endif

#else

template <class H>
DPREDUCE_INLINE Vec<float, kLanes<H>> half_to_float(H bits) {
  using F = Vec<float, kLanes<H>>;
  using I = Vec<i32, kLanes<H>>;
  const I wide = convert<I>(bits), magnitude = wide & 0x7fff;
  const I rebias = magnitude >= 0x7c00 ? splat<I>(224 << 23) : splat<I>(112 << 23);
  const F normal = bit_cast<F>((magnitude << 13) + rebias);
  const F value = magnitude < 0x400 ? convert<F>(magnitude) * 0x1p-24f : normal;
  return wide >= 0x8000 ? -value : value;
}

DPREDUCE_INLINE u16 float_to_half(float x) {
  const u32 sign = bit_cast<u32>(x) >> 16 & 0x8000;
  const float magnitude = __builtin_fabsf(x);
  if (x != x) return static_cast<u16>(sign | 0x7e00);
  if (magnitude >= 65520.0f) return static_cast<u16>(sign | 0x7c00);
  // Floats next to 0.5 are spaced like subnormal halves, so this addition does the rounding.
  if (magnitude < 0x1p-14f)
    return static_cast<u16>(sign | (bit_cast<u32>(magnitude + 0.5f) & 0x7ff));
  const u32 rebiased = bit_cast<u32>(magnitude) - (112u << 23);
  return static_cast<u16>(sign | (rebiased + 0xfff + (rebiased >> 13 & 1)) >> 13);
}

DPREDUCE_INLINE Vec<u16, 4> float_to_half(Vec<float, 4> x) {
  return Vec<u16, 4>{float_to_half(x[0]), float_to_half(x[1]), float_to_half(x[2]),
                     float_to_half(x[3])};
}

#endif

// The larger or smaller, in one instruction. If `rival` is NaN it is `best`.
template <bool Largest, class V>
DPREDUCE_INLINE V better(V best, V rival) {
#if defined(__SYCL_DEVICE_ONLY__) && defined(__NVPTX__)
  if constexpr (std::is_same_v<V, float>) {
    return Largest ? __nvvm_fmax_f(best, rival) : __nvvm_fmin_f(best, rival);
  }
#endif
  return Largest ? (rival > best ? rival : best) : (rival < best ? rival : best);
}

// The same for floats, except that it is NaN if either is. GCC would compare twice and blend.
template <bool Largest, class V>
DPREDUCE_INLINE V better_or_nan(V a, V b) {
#if defined(DPREDUCE_X86_INTRINSICS) && defined(__AVX512F__)
  if constexpr (std::is_same_v<V, Vec<float, 16>>) {
    const auto numbers = _mm512_cmp_ps_mask(a, a, _CMP_ORD_Q);
    return Largest ? _mm512_mask_max_ps(a, numbers, a, b) : _mm512_mask_min_ps(a, numbers, a, b);
  } else if constexpr (std::is_same_v<V, Vec<double, 8>>) {
    const auto numbers = _mm512_cmp_pd_mask(a, a, _CMP_ORD_Q);
    return Largest ? _mm512_mask_max_pd(a, numbers, a, b) : _mm512_mask_min_pd(a, numbers, a, b);
  }
#elif defined(DPREDUCE_X86_INTRINSICS)
  if constexpr (std::is_same_v<V, Vec<float, 8>>) {
    return a != a ? a : V(Largest ? _mm256_max_ps(a, b) : _mm256_min_ps(a, b));
  } else if constexpr (std::is_same_v<V, Vec<double, 4>>) {
    return a != a ? a : V(Largest ? _mm256_max_pd(a, b) : _mm256_min_pd(a, b));
  }
#elif defined(__SYCL_DEVICE_ONLY__) && defined(__NVPTX__) && defined(DPREDUCE_OWN_BUILD)
  // _kernels/ptx.py writes it out for a GPU before compute capability 8.0.
  if constexpr (std::is_same_v<V, float> && Largest) {
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
    return a;
  } else if constexpr (std::is_same_v<V, float>) {
    asm("min.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
    return a;
  }
#endif
  const V best = Largest ? (a > b ? a : b) : (a < b ? a : b);
  return a != a ? a : best;
}

// SPIR-V's own prefetch is a call on a CPU device, and costs more than it gains. LLVM's passes
// through the module by name, and that device's compiler is LLVM. The line goes only as far as the
// second-level cache: a Zen 4 reads a third slower if it is asked for in the first. A linked
// kernel leaves prefetching to its loader.
DPREDUCE_INLINE void prefetch([[maybe_unused]] const char* address) {
#if !defined(__SYCL_DEVICE_ONLY__) || (defined(DPREDUCE_CPU_DEVICE) && !defined(DPREDUCE_LINKED))
  __builtin_prefetch(address, 0, 2);
#endif
#if defined(DPREDUCE_FLATTENED)
  asm volatile("");  // or GCC drops the call of a function that only prefetches
#endif
}

// Keeps the loads of such vectors in their order. GCC shuffles them, which misleads prefetchers.
template <class V>
DPREDUCE_INLINE void keep_in_order([[maybe_unused]] V& loaded) {
#if defined(DPREDUCE_X86_INTRINSICS)
  asm volatile("" : "+v"(loaded));
#endif
}

// Two vectors end to end. GCC would go through memory.
DPREDUCE_INLINE auto joined(Vec<u64, 2> low, Vec<u64, 2> high) {
#if defined(DPREDUCE_X86_INTRINSICS)
  return _mm256_set_m128i(bit_cast<__m128i>(high), bit_cast<__m128i>(low));
#else
  return Vec<u64, 4>{low[0], low[1], high[0], high[1]};
#endif
}

#if defined(DPREDUCE_X86_INTRINSICS) && defined(__AVX512F__)
DPREDUCE_INLINE auto joined(Vec<u64, 4> low, Vec<u64, 4> high) {
  return _mm512_maskz_inserti64x4(0xff, _mm512_castsi256_si512(bit_cast<__m256i>(low)),
                                  bit_cast<__m256i>(high), 1);
}
#endif

// A number of elements. A CPU device would call a library to convert it, in the innermost loop.
template <class Float>
DPREDUCE_INLINE Float count_as(i64 count) {
#if defined(DPREDUCE_CPU_DEVICE)
  return Float(static_cast<i32>(count >> 24)) * Float(0x1p24) +
         Float(static_cast<i32>(count & 0xffffff));
#else
  return static_cast<Float>(count);
#endif
}

// convert<To>, for a To with wider lanes. GCC would go through memory or lane by lane, and a CPU
// device through a library.
template <class To, class From>
DPREDUCE_INLINE To widen(From from) {
#if defined(DPREDUCE_X86_INTRINSICS) && !defined(__clang__)
  using Narrow = Lane<From>;
  using Wide = Lane<To>;
  if constexpr (kLanes<To> > 1 && sizeof(Wide) > sizeof(Narrow)) {
    using Register = Vec<Narrow, (sizeof(From) < 16 ? 16 : sizeof(From)) / sizeof(Narrow)>;
    Register source;
    if constexpr (sizeof(From) < 16) {
      using Word = Unsigned<sizeof(From)>;
      source = bit_cast<Register>(Vec<Word, 16 / sizeof(Word)>{bit_cast<Word>(from)});
    } else {
      source = from;
    }
    To to;
    if constexpr (std::is_same_v<Narrow, float>) {
      asm("vcvtps2pd %1, %0" : "=v"(to) : "v"(source));
    } else if constexpr (std::is_same_v<Wide, double> && std::is_same_v<Narrow, i32>) {
      asm("vcvtdq2pd %1, %0" : "=v"(to) : "v"(source));
    } else if constexpr (std::is_same_v<Wide, double>) {
      to = small_integer<To>(widen<Bits<To>>(from));
    } else {
#define DPREDUCE_EXTEND(narrow, wide, suffix)                       \
  if constexpr (sizeof(Narrow) == narrow && sizeof(Wide) == wide) { \
    if constexpr (std::is_signed_v<Narrow>) {                       \
      asm("vpmovsx" suffix " %1, %0" : "=v"(to) : "v"(source));     \
    } else {                                                        \
      asm("vpmovzx" suffix " %1, %0" : "=v"(to) : "v"(source));     \
    }                                                               \
  }
      static_assert(std::is_integral_v<Wide>);
      DPREDUCE_EXTEND(1, 2, "bw")
      DPREDUCE_EXTEND(1, 4, "bd")
      DPREDUCE_EXTEND(2, 4, "wd")
      DPREDUCE_EXTEND(1, 8, "bq")
      DPREDUCE_EXTEND(2, 8, "wq")
      DPREDUCE_EXTEND(4, 8, "dq")
#undef DPREDUCE_EXTEND
    }
    return to;
  }
#elif defined(DPREDUCE_CPU_DEVICE)
  if constexpr (kLanes<To> > 1 && std::is_same_v<Lane<To>, double>) {
    if constexpr (std::is_same_v<Lane<From>, u32>) {
      return small_integer<To>(convert<Bits<To>>(from));
    } else if constexpr (std::is_same_v<Lane<From>, i64> || std::is_same_v<Lane<From>, u64>) {
      return small_integer<To>(from >> 32) * 0x1p32 + small_integer<To>(from & 0xffffffff);
    }
  }
#endif
  return convert<To>(from);
}

}  // namespace dpreduce::target
