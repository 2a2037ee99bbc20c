// How array elements become an operator's values, and its results become array elements.
#pragma once

#include <dpreduce/lanes.hpp>
#include <dpreduce/target/math.hpp>

namespace dpreduce {

// Element types without a C++ type that behaves like them.
struct Half {};    // IEEE binary16
struct BFloat {};  // the high half of a float
struct Bool {};    // one byte; any value but zero is true
struct Mixed {
};  // a product's operand: a float of any alignment and byte order, as its Format says

struct Format {
  enum Kind : u8 { kBool, kSigned, kUnsigned, kFloat, kBFloat };
  Kind kind;
  u8 bytes;
  u8 swapped;
  u8 unused;
};

// The bits of an element in memory.
template <class Element>
using Stored =
    std::conditional_t<std::is_same_v<Element, Half> || std::is_same_v<Element, BFloat>, u16,
                       std::conditional_t<std::is_same_v<Element, Bool>, u8, Element>>;

// Turns stored bits into values, for a scalar or for each lane of a vector.
template <class Element, class V, class S>
DPREDUCE_INLINE V decode(S stored) {
  if constexpr (std::is_same_v<Element, Half>) {
    return convert<V>(target::half_to_float(stored));
  } else if constexpr (std::is_same_v<Element, BFloat>) {
    return bit_cast<V>(target::widen<Vec<u32, kLanes<V>>>(stored) << 16);
  } else if constexpr (std::is_same_v<Element, Bool> && sizeof(Lane<V>) == 2) {
    return lesser(target::widen<V>(stored), splat<V>(1));
  } else if constexpr (std::is_same_v<Element, Bool>) {
    return target::widen<std::conditional_t<kLanes<V> == 1, u32, Bits<V>>>(stored) != 0
               ? splat<V>(1)
               : V{};
  } else {
    return target::widen<V>(stored);
  }
}

// Rounds floats to an element's bits, for a scalar or for each lane of a vector.
template <class Element, class V>
DPREDUCE_INLINE Vec<Stored<Element>, kLanes<V>> encode(V x) {
  if constexpr (std::is_same_v<Element, Half>) {
    return target::float_to_half(x);
  } else if constexpr (std::is_same_v<Element, BFloat>) {
    using Word = Vec<u32, kLanes<V>>;
    const Word bits = bit_cast<Word>(x), rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return convert<Vec<u16, kLanes<V>>>(x != x ? splat<Word>(0x7fc0) : rounded);
  } else {
    return x;
  }
}

// In a product's operands, Half stands for both floats of two bytes.
template <class Element, class T>
DPREDUCE_INLINE T decode_operand(Stored<Element> stored, Format format) {
  if constexpr (std::is_same_v<Element, Half>) {
    if (format.kind == Format::kBFloat) return decode<BFloat, float>(stored);
  }
  return decode<Element, T>(stored);
}

// A float64 element is only read as a double, so a float kernel holds no fp64.
template <class T>
DPREDUCE_NOINLINE T load_mixed(const char* address, Format format) {
  u64 bits = 0;
  DPREDUCE_ROLLED
  for (int b = 0; b < format.bytes; ++b) {
    bits = bits << 8 | static_cast<u8>(address[format.swapped ? b : format.bytes - 1 - b]);
  }
  if constexpr (sizeof(T) == 8) {
    if (format.bytes == 8) return bit_cast<double>(bits);
  }
  return format.bytes == 2 ? decode_operand<Half, float>(bits, format)
                           : bit_cast<float>(static_cast<u32>(bits));
}

// CPUs access any address at full speed. A GPU told to expect that would go byte by byte.
#if defined(__SYCL_DEVICE_ONLY__) && !defined(DPREDUCE_CPU_DEVICE)
template <class T>
struct __attribute__((may_alias)) InMemory {
  T value;
};
#else
template <class T>
struct __attribute__((may_alias, packed)) InMemory {
  T value;
};
#endif

template <class T>
DPREDUCE_INLINE T load(const char* address) {
  return reinterpret_cast<const InMemory<T>*>(address)->value;
}

template <class T>
DPREDUCE_INLINE void store(char* address, T value) {
  reinterpret_cast<InMemory<T>*>(address)->value = value;
}

template <class Element, class T>
DPREDUCE_INLINE T load_value(const char* address, Format format) {
  if constexpr (std::is_same_v<Element, Mixed>) {
    return load_mixed<T>(address, format);
  } else {
    return decode<Element, T>(load<Stored<Element>>(address));
  }
}

// Integers wrap to the width. A float may be stored as a half, and a double as a float.
template <class R>
DPREDUCE_INLINE void store_result(char* address, int bytes, R result) {
  if constexpr (std::is_same_v<R, double>) {
    bytes == 8 ? store(address, result) : store(address, static_cast<float>(result));
  } else if constexpr (std::is_same_v<R, float>) {
    bytes == 4 ? store(address, result) : store(address, target::float_to_half(result));
  } else if (bytes >= 4) {
    bytes == 8 ? store(address, static_cast<u64>(result))
               : store(address, static_cast<u32>(result));
  } else {
    bytes == 2 ? store(address, static_cast<u16>(result)) : store(address, static_cast<u8>(result));
  }
}

template <class R>
DPREDUCE_INLINE void store_result(char* address, Format format, R result) {
  if constexpr (std::is_floating_point_v<R>) {
    if (format.kind == Format::kBFloat) {
      return store(address, encode<BFloat>(static_cast<float>(result)));
    }
  }
  store_result(address, format.bytes, result);
}

}  // namespace dpreduce
