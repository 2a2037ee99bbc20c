// What a search for the k least keys of each slice is told. For the largest, the keys are inverted.
//
// Each piece of a slice keeps a list of its best entries so far, and lets in only a key that beats
// the worst of them. Lists can outlast a launch: to be merged, or to take more of their slices.
// `out` gets the values and `extra` their indices, with a row for each slice.
#pragma once

#include <dpreduce/frame.hpp>
#include <dpreduce/order/keys.hpp>

namespace dpreduce::order {

// A CPU's vectors lie along a slice or across several. A GPU's list is short and in local memory,
// or long and in the scratch.
enum class TopVariant : u32 { kAlong, kAcross, kShortLists, kLongLists };
enum class TopStage : u32 { kRead, kMerge };
constexpr i64 kListsInMerge = 64;

// In the scratch a list starts with one more: its count, and the elements of its slice so far.
struct Entry {
  i64 key, index;

  DPREDUCE_INLINE bool operator<(const Entry& other) const {
    return (key < other.key) | ((key == other.key) & (index < other.index));
  }
};

struct TopWork {
  Pass pass;
  i64 slices, length, k, capacity;
  i64 pitch;  // the entries from one list in the scratch to the next
  i64 piece, pieces;
  i64 per_job;
  i64 level;  // from one of the lists that are merged to the next
  u32 resumes, finishes;
  u32 keeps;  // each piece has a list of its own. Otherwise a job uses one for all
  u32 inverted;
  Keys keys;
  Format format;

  DPREDUCE_INLINE TopStage stage() const { return TopStage(pass.stage); }

  DPREDUCE_INLINE Entry* list(char* scratch, i64 number) const {
    return array_at<Entry>(scratch) + number * pitch;
  }

  template <class Key>
  DPREDUCE_INLINE void write(const Frame& frame, i64 slice, i64 place, Entry entry) const {
    const i64 at = slice * k + place;
    write_element(frame.out + at * format.bytes, format, Key(inverted ? ~entry.key : entry.key),
                  keys);
    array_at<i64>(frame.extra)[at] = entry.index;
  }
};

}  // namespace dpreduce::order
