// Where a CPU's loop gets its elements: from one array, or from a loader.
#pragma once

#include <dpreduce/loader.hpp>
#include <dpreduce/problem.hpp>
#include <dpreduce/simd/staging.hpp>

namespace dpreduce::simd {

// The most that a loop stages at once.
constexpr int kStagedBytes = 32 << 10;
// Of a sample or a result: the 16 numbers of a state, and whether the element counts.
constexpr int kMostPlanes = 17;

// Its positions and strides count bytes from the source's start. Each step across it is to the next
// `cell` neighbouring elements.
struct Patch {
  i64 corner, down, across;
  int rows, columns, cell;
};

namespace detail {

DPREDUCE_INLINE void load_rows(const char* inputs, i64 position, i64 down, i64 rows, i64 count,
                               char* planes, i64 pitch, i64 ahead) {
#if defined(__SYCL_DEVICE_ONLY__)
  dpreduce_load_rows(inputs, position, down, rows, count, planes, pitch, ahead);
#else
  reinterpret_cast<const HostInputs*>(inputs)->load_rows(inputs, position, down, rows, count,
                                                         planes, pitch, ahead);
#endif
}

template <class Word>
DPREDUCE_INLINE void gather(char* buffer, i64 pitch, const Block& block, int cell) {
  cell == 1 ? gather_words<Word>(buffer, pitch, block)
            : gather_cells(buffer, pitch, block, cell * sizeof(Word));
}

// A loader is quick only along memory. So columns that lie that way are loaded whole, and then
// transposed in the cache.
template <class Word>
DPREDUCE_NOINLINE void load_columns(char* planes, i64 pitch, int parts, const char* inputs,
                                    const Patch& patch, i64 ahead) {
  const i64 cell_bytes = patch.cell * sizeof(Word), count = patch.rows * patch.cell;
  if (patch.rows == 1 || patch.down != cell_bytes) {
    DPREDUCE_ROLLED
    for (int row = 0; row < patch.rows; ++row) {
      load_rows(inputs, patch.corner + row * patch.down, patch.across, patch.columns, patch.cell,
                planes + row * pitch, cell_bytes, ahead);
    }
    return;
  }
  alignas(64) char columns[kMostPlanes * kPlanePitch];
  const i64 length = count * sizeof(Word);
  const bool packed = patch.across == length;
  load_rows(inputs, patch.corner, patch.across, packed ? 1 : patch.columns,
            packed ? count * patch.columns : count, columns, length, ahead);
  DPREDUCE_ROLLED
  for (i64 plane = 0; plane < parts * kPlanePitch; plane += kPlanePitch) {
    const Block block{columns + plane, cell_bytes, length, patch.rows, patch.columns};
    gather<Word>(planes + plane, pitch, block, patch.cell);
  }
}

// Loads a patch into rows `pitch` bytes apart, in each plane, and prefetches `ahead`.
template <class Word>
DPREDUCE_INLINE void load_patch(char* planes, i64 pitch, int parts, const char* inputs,
                                const Patch& patch, i64 ahead) {
  constexpr i64 kSize = sizeof(Word);
  if (patch.across != kSize || patch.cell != 1) {
    return load_columns<Word>(planes, pitch, parts, inputs, patch, ahead);
  }
  const bool one_line = patch.down == pitch && pitch == patch.columns * kSize;
  load_rows(inputs, patch.corner, patch.down, one_line ? 1 : patch.rows,
            one_line ? patch.rows * patch.columns : patch.columns, planes, pitch, ahead);
}

}  // namespace detail

// A second type of element that one of the host's loops can read, as a branch in each batch costs
// less than a loader or than building another loop. Without one, it is the element's own type.
#if defined(__SYCL_DEVICE_ONLY__)
template <class Element, class Value>
using Twin = Element;
#else
template <class Element, class Value>
using Twin = std::conditional_t<
    std::is_same_v<Element, Half>, BFloat,
    std::conditional_t<std::is_same_v<Element, i32> && std::is_same_v<Value, double>, u32,
                       Element>>;
#endif

// Samples of several parts can come only from a loader. Each of the host's loops takes one if it is
// given one, and on a device the kernels that are linked do.
template <class Op, class Element>
class Source {
 public:
  static constexpr int kPlanes = kParts<SampleOf<Op>>;
  static constexpr i64 kSize = sizeof(Stored<Element>);

  DPREDUCE_INLINE Source(const Buffers& buffers, const Problem& problem)
      : in_(buffers.in), loaded_(problem.loaded), twin_(problem.twin) {}

  DPREDUCE_INLINE bool twin() const {
    return !std::is_same_v<Twin<Element, typename Op::Value>, Element> && twin_;
  }

  DPREDUCE_INLINE bool loaded() const {
#if defined(DPREDUCE_LINKED)
    return true;
#elif defined(__SYCL_DEVICE_ONLY__)
    return false;
#else
    return kPlanes > 1 || loaded_;
#endif
  }

  // Unless it is loaded.
  DPREDUCE_INLINE const char* at(i64 position) const { return in_ + position; }

  // Copies a patch into rows `pitch` bytes apart, in each plane. A loader or a transposition
  // prefetches `ahead`.
  DPREDUCE_INLINE void stage(char* planes, i64 pitch, const Patch& patch, i64 ahead) const {
    using Word = Unsigned<kSize>;
    if (loaded()) return detail::load_patch<Word>(planes, pitch, kPlanes, in_, patch, ahead);
    const Block block{
        at(patch.corner), patch.down,
        patch.across,     patch.rows,
        patch.columns,    kStagingPrefetches && ahead ? at(patch.corner + ahead) : nullptr};
    detail::gather<Word>(planes, pitch, block, patch.cell);
  }

  // Absorbs a few elements one by one. They fit the planes.
  DPREDUCE_INLINE void absorb_singly(StateOf<Op>& state, i64 position, const Dim& along, i64 count,
                                     i64 first_index, i64 index_step, char* planes) const {
    using T = typename Op::Value;
    if (count <= 0) return;
    if (loaded()) stage(planes, 0, {position, 0, along.stride, 1, static_cast<int>(count), 1}, 0);
    const char* from = loaded() ? planes : at(position);
    const i64 stride = loaded() ? kSize : along.stride;
    DPREDUCE_ROLLED
    for (i64 i = 0; i < count; ++i, from += stride) {
      SampleOf<Op> sample;
      each_part(sample, [&](T& part, int plane) DPREDUCE_LAMBDA {
        const auto stored = load<Stored<Element>>(from + plane * kPlanePitch);
        using Other = Twin<Element, T>;
        part = twin() ? decode<Other, T>(Stored<Other>(stored)) : decode<Element, T>(stored);
      });
      absorb_one<Op>(state, sample, first_index + i * index_step);
    }
  }

 private:
  const char* in_;
  [[maybe_unused]] bool loaded_;
  bool twin_;
};

}  // namespace dpreduce::simd
