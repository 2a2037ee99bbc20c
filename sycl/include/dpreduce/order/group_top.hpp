// The k least keys on a GPU. A sub-group appends to its list, and when that is full, sorts it and
// keeps the first k.
#pragma once

#include <dpreduce/group_frame.hpp>
#include <dpreduce/order/top_work.hpp>
#include <dpreduce/registers.hpp>

namespace dpreduce::order {

constexpr u32 kTopGroupSize = 128, kShortList = 128;

// All the lanes make each call, and agree on the count and the worst entry.
class SubGroupList {
  static constexpr u32 kLanes = target::kSubGroupSize;

 public:
  DPREDUCE_INLINE SubGroupList(Entry* entries, const TopWork& work)
      : k_(work.k), capacity_(work.capacity), entries_(entries) {}

  DPREDUCE_INLINE void resume(const Entry* saved) {
    count_ = saved->key;
    DPREDUCE_ROLLED
    for (u32 i = target::lane(); i < count_; i += kLanes) entries_[i] = saved[1 + i];
    if (count_ == k_) worst = saved[k_];
  }

  DPREDUCE_INLINE void offer(Entry entry, bool exists) {
    const bool enters = exists & (entry < worst);
    const u32 lanes = target::ballot(enters);
    if (enters) entries_[count_ + target::earlier_among(lanes)] = entry;
    count_ += __builtin_popcount(lanes);
    if (count_ + kLanes > capacity_) prune();
  }

  // A bitonic sort.
  DPREDUCE_INLINE void prune() {
    u32 size = 2 * kLanes;
    DPREDUCE_ROLLED
    while (size < count_) size *= 2;
    DPREDUCE_ROLLED
    for (u32 i = count_ + target::lane(); i < size; i += kLanes) entries_[i] = none();
    DPREDUCE_ROLLED
    for (u32 run = 2; run <= size; run *= 2) {
      DPREDUCE_ROLLED
      for (u32 gap = run / 2; gap; gap /= 2) {
        target::sub_group_barrier();
        DPREDUCE_ROLLED
        for (u32 first = 0; first < size / 2; first += kLanes) {
          const u32 pair = first + target::lane(), i = 2 * pair - (pair & (gap - 1));
          const Entry a = entries_[i], b = entries_[i + gap];
          if ((b < a) == !(i & run)) {
            entries_[i] = b;
            entries_[i + gap] = a;
          }
        }
      }
    }
    target::sub_group_barrier();
    count_ = lesser(count_, k_);
    if (count_ == k_) worst = entries_[k_ - 1];
    target::sub_group_barrier();
  }

  template <class Key>
  DPREDUCE_INLINE void leave(const Frame& frame, const TopWork& work, Entry* saved, i64 slice,
                             i64 seen) {
    prune();
    DPREDUCE_ROLLED
    for (u32 i = target::lane(); i < count_; i += kLanes) {
      if (work.finishes) {
        work.write<Key>(frame, slice, i, entries_[i]);
      } else {
        saved[1 + i] = entries_[i];
      }
    }
    if (!work.finishes && target::lane() == 0) *saved = {count_, seen};
    target::sub_group_barrier();
  }

  Entry worst = none();

 private:
  static DPREDUCE_INLINE Entry none() { return {kLastKey<i64>, kLastKey<i64>}; }

  u32 count_ = 0;
  const u32 k_, capacity_;
  Entry* const entries_;
};

template <class Key>
class GroupTop {
  static constexpr int kBatch = kFewRegisters ? 4 : 8;

 public:
  using Work = TopWork;
  struct Memory {
    Entry lists[kTopGroupSize / target::kSubGroupSize][kShortList];
  };

  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, Memory& memory) {
    const i64 job = sub_group_job(work.pass);
    if (job >= work.pass.jobs) return;
    const bool merges = work.stage() == TopStage::kMerge;
    const auto [block, part] = divide(job, (work.slices + work.per_job - 1) / work.per_job);
    const i64 piece = merges ? block * work.level * kListsInMerge : block;
    DPREDUCE_ROLLED
    for (i64 slice = part * work.per_job; slice < lesser((part + 1) * work.per_job, work.slices);
         ++slice) {
      Entry* const saved = work.list(frame.scratch, work.keeps ? slice * work.pieces + piece : job);
      const bool is_short = variant_of<TopVariant>(work.pass) == TopVariant::kShortLists;
      SubGroupList list(is_short ? memory.lists[target::sub_group()] : saved + 1, work);
      const i64 seen = work.resumes ? saved->index : 0;
      if (work.resumes) list.resume(saved);
      if (merges) {
        merge(work, list, saved, piece);
      } else {
        search(frame, work, list, slice, piece, seen);
      }
      list.template leave<Key>(frame, work, saved, slice, seen + work.length);
    }
  }

 private:
  static DPREDUCE_INLINE void search(const Frame& frame, const Work& work, SubGroupList& list,
                                     i64 slice, i64 piece, i64 seen) {
    const i64 end = lesser((piece + 1) * work.piece, work.length);
    DPREDUCE_ROLLED
    for (i64 first = piece * work.piece; first < end; first += kBatch * target::kSubGroupSize) {
      // Places within the batch take half the registers of whole indices.
      const u32 last = lesser<i64>(end - first, kBatch * target::kSubGroupSize) - 1;
      const auto place = [&](int j) DPREDUCE_LAMBDA {
        return u32(j * target::kSubGroupSize + target::lane());
      };
      Key keys[kBatch];
      DPREDUCE_UNROLL
      for (int j = 0; j < kBatch; ++j) {
        keys[j] = sample_at<Key>(frame, slice * work.length + first + lesser(place(j), last));
      }
      const Key least = pairwise(keys, [](Key a, Key b) DPREDUCE_LAMBDA { return lesser(a, b); });
      if (!target::ballot(Entry{least, seen + first} < list.worst)) continue;
      each_in_turn(keys, [&](Key key, int j) DPREDUCE_LAMBDA {
        list.offer({key, seen + first + place(j)}, place(j) <= last);
      });
    }
  }

  static DPREDUCE_INLINE void merge(const Work& work, SubGroupList& list, const Entry* other,
                                    i64 piece) {
    DPREDUCE_ROLLED
    for (i64 taken = 1; taken < kListsInMerge && piece + taken * work.level < work.pieces;
         ++taken) {
      other += work.level * work.pitch;
      const i64 count = other->key;
      DPREDUCE_ROLLED
      for (i64 first = 1; first <= count; first += target::kSubGroupSize) {
        const i64 i = first + target::lane();
        list.offer(other[lesser(i, count)], i <= count);
      }
    }
  }
};

}  // namespace dpreduce::order
