// The k least keys on a CPU. A list is a heap with its worst entry on top.
#pragma once

#include <dpreduce/order/top_work.hpp>
#include <dpreduce/simd/frame.hpp>

namespace dpreduce::order {

// The functions take a list as it lies in the scratch, so entry i has the children 2i and 2i + 1.
struct Heap {
  static DPREDUCE_INLINE void replace_top(Entry* list, i64 count, Entry entry) {
    i64 at = 1;
    DPREDUCE_ROLLED
    for (i64 child = 2; child <= count; child = 2 * at) {
      child += list[child] < list[lesser(child + 1, count)];
      if (list[child] < entry) break;
      list[at] = list[child];
      at = child;
    }
    list[at] = entry;
  }

  static DPREDUCE_INLINE void offer(Entry* list, i64 k, Entry entry) {
    if (list->key == k) {
      if (entry < list[1]) replace_top(list, k, entry);
      return;
    }
    i64 at = ++list->key;
    for (; at > 1 && list[at / 2] < entry; at /= 2) list[at] = list[at / 2];
    list[at] = entry;
  }

  // The largest key that can still get in. A later index loses a tie.
  template <class Key>
  static DPREDUCE_INLINE Key limit(const Entry* list, i64 k) {
    return list->key < k ? kLastKey<Key> : greater<Key>(list[1].key, kFirstKey<Key> + 1) - 1;
  }
};

template <class Key>
class SimdTop {
  using V = simd::Native<Key>;
  static constexpr i64 kWidth = kLanes<V>, kBlock = kPlaneBytes / sizeof(Key);
  static constexpr i64 kLine = 64 / sizeof(Key);  // a loader is slow with fewer slices across
  // A step of the search looks at so many keys, and k of their minima make a first bound.
  static constexpr i64 kRun = 32, kRunVectors = kRun / kWidth;

 public:
  using Work = TopWork;

  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, i64 job) {
    if (work.stage() == TopStage::kMerge) return merge(frame, work, job);
    const auto [part, piece] = divide(job, work.pieces);
    const bool across = variant_of<TopVariant>(work.pass) == TopVariant::kAcross;
    const i64 end = lesser((part + 1) * work.per_job, work.slices), step = across ? kLine : 1;
    const i64 begin = piece * work.piece, size = lesser(work.piece, work.length - begin);
    const i64 pitch = (work.keeps ? work.pieces : 1) * work.pitch;
    DPREDUCE_ROLLED
    for (i64 first = part * work.per_job; first < end; first += step) {
      const i64 slices = lesser(step, end - first);
      Entry* const lists =
          work.list(frame.scratch, work.keeps ? first * work.pieces + piece : job * step);
      for (i64 s = 0; s < slices && !work.resumes; ++s) lists[s * pitch] = {0, 0};
      if (across) {
        search_across(frame.inputs, lists, pitch, slices, work.k, begin * work.slices + first,
                      work.slices, size, lists->index + begin);
      } else {
        search(frame.inputs, lists, work.k, first * work.length + begin, size,
               lists->index + begin);
      }
      DPREDUCE_ROLLED
      for (i64 s = 0; s < slices; ++s) {
        lists[s * pitch].index += work.length;
        if (work.finishes) finish(frame, work, lists + s * pitch, first + s);
      }
    }
  }

 private:
  static DPREDUCE_NOINLINE void search(const char* inputs, Entry* list, i64 k, i64 position,
                                       i64 size, i64 origin) {
    alignas(64) Key keys[kBlock], found[kBlock];
    i64 hits = list->key < k ? kBlock : 0;
    DPREDUCE_ROLLED
    for (i64 first = 0; first < size; first += kBlock) {
      const i64 count = lesser(kBlock, size - first), padded = (count + kRun - 1) & -kRun;
      DPREDUCE_ROLLED
      for (i64 i = count; i < padded; ++i) keys[i] = kLastKey<Key>;
      simd::load_line<Key>(inputs, position + first, count, keys);
      Key limit = Heap::limit<Key>(list, k);
      if (hits > k / 2 && k <= kRun) limit = lesser(limit, bound(keys, padded, k));
      hits = 0;
      DPREDUCE_ROLLED
      for (i64 run = 0; run < padded; run += kRun) {
        u32 bits = within<kRun>(keys + run, [=](int) DPREDUCE_LAMBDA { return splat<V>(limit); });
        DPREDUCE_ROLLED
        for (; bits; bits &= bits - 1) found[hits++] = run + __builtin_ctz(bits);
      }
      for (i64 hit = 0; hit < hits && found[hit] < count; ++hit) {
        Heap::offer(list, k, {keys[found[hit]], origin + first + found[hit]});
      }
    }
  }

  static DPREDUCE_INLINE V vector(const Key* keys, i64 number) {
    return load<V>(reinterpret_cast<const char*>(keys + number * kWidth));
  }

  // At least k of the keys are at most this.
  static DPREDUCE_INLINE Key bound(const Key* keys, i64 count, i64 k) {
    V minima[kRunVectors], ranks[kRunVectors] = {};
    DPREDUCE_UNROLL
    for (int v = 0; v < kRunVectors; ++v) minima[v] = vector(keys, v);
    DPREDUCE_ROLLED
    for (i64 run = kRun; run < count; run += kRun) {
      DPREDUCE_UNROLL
      for (int v = 0; v < kRunVectors; ++v) minima[v] = lesser(minima[v], vector(keys + run, v));
    }
    alignas(64) Key each[kRun];
    DPREDUCE_UNROLL
    for (int v = 0; v < kRunVectors; ++v)
      store(reinterpret_cast<char*>(each + v * kWidth), minima[v]);
    DPREDUCE_ROLLED
    for (Key other : each) {
      DPREDUCE_UNROLL
      for (int v = 0; v < kRunVectors; ++v) ranks[v] -= convert<V>(minima[v] > other);
    }
    V most = splat<V>(kFirstKey<Key>);
    DPREDUCE_UNROLL
    for (int v = 0; v < kRunVectors; ++v)
      most = ranks[v] < Key(k) ? greater(most, minima[v]) : most;
    return simd::across_lanes(most, [](V a, V b) DPREDUCE_LAMBDA { return greater(a, b); })[0];
  }

  static DPREDUCE_NOINLINE void search_across(const char* inputs, Entry* lists, i64 pitch,
                                              i64 slices, i64 k, i64 position, i64 down, i64 size,
                                              i64 origin) {
    alignas(64) Key keys[kBlock], limits[kLine];
    DPREDUCE_ROLLED
    for (i64 s = 0; s < kLine; ++s) {
      limits[s] = Heap::limit<Key>(lists + lesser(s, slices - 1) * pitch, k);
    }
    DPREDUCE_ROLLED
    for (i64 first = 0; first < size; first += kBlock / kLine) {
      const i64 rows = lesser(kBlock / kLine, size - first);
      simd::load_block<Key>(inputs, position + first * down, down, rows, slices, kLine, keys);
      DPREDUCE_ROLLED
      for (i64 row = 0; row < rows; ++row) {
        const auto limit = [&](int v) DPREDUCE_LAMBDA { return vector(limits, v); };
        u32 bits = within<kLine>(keys + row * kLine, limit) & ((1u << slices) - 1);
        DPREDUCE_ROLLED
        for (; bits; bits &= bits - 1) {
          const int s = __builtin_ctz(bits);
          Heap::offer(lists + s * pitch, k, {keys[row * kLine + s], origin + first + row});
          limits[s] = Heap::limit<Key>(lists + s * pitch, k);
        }
      }
    }
  }

  // A bit for each key that is at most its limit.
  template <int Count, class Limit>
  static DPREDUCE_INLINE u32 within(const Key* keys, Limit limit) {
    V found{};
    DPREDUCE_UNROLL
    for (int v = 0; v < Count / kWidth; ++v) {
      const V bits = splat<V>(1) << (simd::lane_numbers<V>() + Key(v * kWidth));
      found |= vector(keys, v) > limit(v) ? V{} : bits;
    }
    return simd::across_lanes(found, [](V a, V b) DPREDUCE_LAMBDA { return a | b; })[0];
  }

  static DPREDUCE_INLINE void merge(const Frame& frame, const Work& work, i64 job) {
    const auto [block, slice] = divide(job, work.slices);
    const i64 first = block * work.level * kListsInMerge;
    const i64 end = lesser(first + work.level * kListsInMerge, work.pieces);
    Entry* const list = work.list(frame.scratch, slice * work.pieces + first);
    DPREDUCE_ROLLED
    for (i64 piece = first + work.level; piece < end; piece += work.level) {
      const Entry* const other = work.list(frame.scratch, slice * work.pieces + piece);
      DPREDUCE_ROLLED
      for (i64 i = 1; i <= other->key; ++i) Heap::offer(list, work.k, other[i]);
    }
    if (work.finishes) finish(frame, work, list, slice);
  }

  static DPREDUCE_INLINE void finish(const Frame& frame, const Work& work, Entry* list, i64 slice) {
    DPREDUCE_ROLLED
    for (i64 count = work.k; count; --count) {
      work.write<Key>(frame, slice, count - 1, list[1]);
      Heap::replace_top(list, count - 1, list[count]);
    }
  }
};

}  // namespace dpreduce::order
