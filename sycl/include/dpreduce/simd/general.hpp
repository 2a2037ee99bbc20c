// Stages samples for the general kernels. Each array is first brought to dense values of the
// operator's type, a plane for each part, and the recipe then runs on whole vectors.
#pragma once

#include <dpreduce/general.hpp>
#include <dpreduce/simd/staging.hpp>

namespace dpreduce::simd {

constexpr i64 kPlaneBytes = 4096;
// Loads from one plane would wait for stores to another exactly 4 KB away.
constexpr i64 kPlanePitch = kPlaneBytes + 192;
// The five planes of a recipe, then room for elements twice as wide before they are converted.
constexpr i64 kRawPlane = 5, kPlanes = 7;

namespace detail {

struct Rows {
  const char* start;
  i64 pitch;
};

template <class Word>
DPREDUCE_INLINE Word swapped(Word word) {
  return static_cast<Word>(__builtin_bswap64(word) >> (64 - 8 * sizeof word));
}

// The block's elements, dense and in native order, in rows of `width`. They stay where they are if
// they can.
template <class Word>
DPREDUCE_NOINLINE Rows dense_rows(char* buffer, Block block, int width, bool swap) {
  constexpr i64 kSize = sizeof(Word);
  if (block.column_stride == kSize && block.columns == width && !swap) {
    return {block.start, block.row_stride};
  }
  if (block.row_stride == 0) block.rows = 1;
  const i64 pitch = width * kSize;
  // Spare lanes are computed and dropped; junk in them could be a slow subnormal.
  DPREDUCE_ROLLED
  for (int column = block.columns; column < width; ++column) {
    for (int row = 0; row < block.rows; ++row) store(buffer + row * pitch + column * kSize, Word{});
  }
  gather_words<Word>(buffer, pitch, block);
  if (swap) {
    for (char* at = buffer; at < buffer + block.rows * pitch; at += kSize) {
      store(at, swapped(load<Word>(at)));
    }
  }
  return {buffer, block.row_stride ? pitch : 0};
}

template <class T, class Body>
DPREDUCE_INLINE bool with_vector_element(Format format, Body body) {
  if constexpr (std::is_same_v<T, float>) {
    return with_element<Bool, Half, BFloat>(format, body);
  } else if constexpr (std::is_same_v<T, double>) {
    return with_element<Bool, float, i64, i32, u32, i16, u16, i8, u8>(format, body);
  } else {
    return with_element<Bool, i32, u32, i16, u16, i8, u8>(format, body);
  }
}

// The block as rows of `width` values of T, in `plane` unless its own memory will do.
template <class T>
DPREDUCE_NOINLINE Rows load_plane(char* plane, char* raw, Block block, int width, Format format,
                                  T integer_nan) {
  using V = Native<T>;
  const bool same_bits =
      format.bytes == sizeof(T) && (format.kind == Format::kFloat) == std::is_floating_point_v<T>;
  char* const to = same_bits ? plane : raw;
  const Rows stored = format.bytes == 8   ? dense_rows<u64>(to, block, width, format.swapped)
                      : format.bytes == 4 ? dense_rows<u32>(to, block, width, format.swapped)
                      : format.bytes == 2 ? dense_rows<u16>(to, block, width, format.swapped)
                                          : dense_rows<u8>(to, block, width, false);
  if (same_bits) return stored;

  format.swapped = false;
  const i64 pitch = width * sizeof(T);
  if (!stored.pitch) block.rows = 1;
  DPREDUCE_ROLLED
  for (int row = 0; row < block.rows; ++row) {
    const char* from = stored.start + row * stored.pitch;
    char *at = plane + row * pitch, *const end = at + pitch;
    with_vector_element<T>(format, [&](auto element) DPREDUCE_LAMBDA {
      using Packed = Vec<Stored<decltype(element)>, kLanes<V>>;
      DPREDUCE_ROLLED
      for (; at < end; at += sizeof(V), from += sizeof(Packed)) {
        store(at, decode<decltype(element), V>(load<Packed>(from)));
      }
    });
    DPREDUCE_ROLLED
    for (; at < end; at += sizeof(T), from += format.bytes) {
      store(at, load_mixed<T>(from, format, integer_nan));
    }
  }
  return {plane, stored.pitch ? pitch : 0};
}

// Complex numbers of the operator's own type need only be taken apart.
template <class T>
DPREDUCE_NOINLINE void split_complex(char* planes, Block block, int width, bool weighted,
                                     T weight) {
  using V = Native<T>;
  constexpr i64 kSize = 2 * sizeof(T);
  const i64 pitch = width * kSize;
  Rows pairs{block.start, block.row_stride};
  if (block.column_stride != kSize || block.columns != width) {
    char* const raw = planes + kRawPlane * kPlanePitch;
    DPREDUCE_ROLLED
    for (int row = 1; row <= block.rows; ++row) {
      store(raw + row * pitch - sizeof(V), V{});
      store(raw + row * pitch - 2 * sizeof(V), V{});
    }
    kSize == 8 ? gather_words<u64>(raw, pitch, block) : gather_cells(raw, pitch, block, kSize);
    pairs = {raw, pitch};
  }
  DPREDUCE_ROLLED
  for (int row = 0; row < block.rows; ++row) {
    const char* from = pairs.start + row * pairs.pitch;
    DPREDUCE_ROLLED
    for (int column = 0; column < width; column += kLanes<V>, from += 2 * sizeof(V)) {
      V parts[] = {load<V>(from), load<V>(from + sizeof(V))};
      target::prefetch(from + pitch);  // memory would idle between patches
      deal(parts);
      store(planes, parts[0]);
      store(planes + kPlanePitch, parts[1]);
      if (weighted) store(planes + 2 * kPlanePitch, splat<V>(weight));
      if (weighted) store(planes + 3 * kPlanePitch, V{});
      planes += sizeof(V);
    }
  }
}

}  // namespace detail

// Position (row, column) is `row` steps down from the corner, and `column` across.
struct Patch {
  Cursor corner;
  Dim down, across;
  int rows, columns;
};

// Leaves part k of each sample in plane k, in rows of whole vectors that lie end to end.
template <class Sample, bool TakesPairs>
DPREDUCE_NOINLINE void stage_samples(char* planes, const Patch& patch, Recipe recipe) {
  using V = Part<Sample>;
  using T = Lane<V>;
  const int width = (patch.columns + kLanes<V> - 1) & -kLanes<V>;
  if constexpr (PartsOf<Sample>::kComplex) {
    const Operand& x = recipe.first;
    if (x.complex && x.format.bytes == sizeof(T) && !x.format.swapped && !x.conjugate &&
        recipe.term == Term::kValue && !recipe.masked && !recipe.skips_nan) {
      const Block block{patch.corner.in, patch.down.stride, patch.across.stride, patch.rows,
                        patch.columns};
      return detail::split_complex<T>(planes, block, width, PartsOf<Sample>::kWeighted,
                                      from_bits<T>(recipe.weight_bits));
    }
  }
  const bool paired = TakesPairs && recipe.term >= Term::kProduct;
  const bool wanted[kRawPlane] = {true, recipe.first.complex != 0, paired,
                                  paired && recipe.other.complex, recipe.masked != 0};
  detail::Rows sources[kRawPlane] = {};
  DPREDUCE_ROLLED
  for (int p = 0; p < kRawPlane; ++p) {
    if (!wanted[p]) continue;
    const PlaneSource source = source_of(Plane(p), patch.corner, recipe);
    const Block block{source.start, patch.down.*source.stride, patch.across.*source.stride,
                      patch.rows, patch.columns};
    sources[p] =
        detail::load_plane<T>(planes + p * kPlanePitch, planes + kRawPlane * kPlanePitch, block,
                              width, source.operand.format, recipe.integer_nan<T>());
  }
  // Backwards, as a broadcast array keeps its only row where the first row's samples go.
  const i64 pitch = width * sizeof(T);
  DPREDUCE_ROLLED
  for (int row = patch.rows - 1; row >= 0; --row) {
    const char* starts[kRawPlane];
    DPREDUCE_UNROLL
    for (int p = 0; p < kRawPlane; ++p) starts[p] = sources[p].start + row * sources[p].pitch;
    DPREDUCE_ROLLED
    for (i64 offset = 0; offset < pitch; offset += sizeof(V)) {
      Sample sample[1];
      make_samples<Sample, TakesPairs>(sample, recipe, [&](Plane p, V(&value)[1]) DPREDUCE_LAMBDA {
        value[0] = load<V>(starts[int(p)] + offset);
        target::prefetch(starts[int(p)] + offset + pitch);  // memory would idle between patches
      });
      each_part(sample[0], [&](V part, int k) DPREDUCE_LAMBDA {
        store(planes + k * kPlanePitch + row * pitch + offset, part);
      });
    }
  }
}

}  // namespace dpreduce::simd
