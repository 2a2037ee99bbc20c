// Reduces segments, whatever their lengths, with the same work for each job.
//
// Each element is a step, and so is the end of each segment. A chunk is a fixed number of steps. It
// writes the segments that lie wholly inside it. Of the others it leaves a head, for the one that
// ends in it, and a tail, for the one that goes on. Runs of tails are joined in a tree, and the
// chunk with a segment's head then finishes it.
#pragma once

#include <dpreduce/groups/work.hpp>

namespace dpreduce::groups {

// A Row holds one strip's states. It has clear(), absorb(begin, end), write(segment), and
// save(slot) and merge(slot) for states in the scratch.
template <class Row>
class Chunk {
 public:
  DPREDUCE_INLINE Chunk(const Work& work, const char* offsets, char* scratch, i64 strip, i64 number)
      : strip_(strip), number_(number), work_(work), offsets_(offsets), scratch_(scratch) {}

  DPREDUCE_INLINE void run(Row& row) const {
    if (work_.stage() == Stage::kRead) return read(row);
    if (work_.stage() == Stage::kJoin) return join(row);
    finish(row);
  }

 private:
  DPREDUCE_INLINE void read(Row& row) const {
    const i64 first = number_ * work_.piece, end = first + work_.piece;
    i64 segment = first_to_end_from(first), unfinished = -1;
    for (i64 from = offset(segment), to; segment < work_.groups && from + segment < end;
         from = to, ++segment) {
      to = offset(segment + 1);
      if (from == to && work_.skips_empty) continue;
      row.clear();
      row.absorb(greater(from, first - segment), lesser(to, end - segment));
      const bool goes_on = to + segment >= end;
      if (goes_on || from + segment < first) {
        row.save(slot(number_, goes_on));
        if (goes_on) unfinished = segment;
      } else {
        row.write(segment);
      }
    }
    if (strip_ == 0 && work_.pieces > 1) owners()[number_] = unfinished;
  }

  // A block of chunks that one segment goes through keeps all their tails in its first.
  DPREDUCE_INLINE void join(Row& row) const {
    const i64 size = work_.level * kFanIn, first = number_ * size;
    if (owners()[first] < 0 || owners()[first] != owners()[first + size - 1]) return;
    row.clear();
    DPREDUCE_ROLLED
    for (i64 k = 0; k < kFanIn; ++k) row.merge(slot(first + k * work_.level, true));
    row.save(slot(first, true));
  }

  DPREDUCE_INLINE void finish(Row& row) const {
    const i64 segment = number_ ? owners()[number_ - 1] : -1;
    if (segment < 0 || owners()[number_] == segment) return;
    row.clear();
    DPREDUCE_ROLLED
    for (i64 chunk = divide(offset(segment) + segment, work_.piece).whole, size; chunk <= number_;
         chunk += size) {
      row.merge(slot(chunk, chunk < number_));
      size = 1;
      while (!(chunk & (size * kFanIn - 1)) && chunk + size * kFanIn <= number_) size *= kFanIn;
    }
    row.write(segment);
  }

  DPREDUCE_INLINE i64 first_to_end_from(i64 step) const {
    i64 low = 0, high = work_.groups;
    DPREDUCE_ROLLED
    while (low < high) {
      const i64 middle = (low + high) >> 1;
      const bool reaches = offset(middle + 1) + middle >= step;
      low = reaches ? low : middle + 1;
      high = reaches ? middle : high;
    }
    return low;
  }

  DPREDUCE_INLINE i64 offset(i64 segment) const { return work_.index(offsets_, segment); }
  DPREDUCE_INLINE i64* owners() const { return array_at<i64>(scratch_, work_.marks_at); }

  DPREDUCE_INLINE char* slot(i64 chunk, bool tail) const {
    return scratch_ + ((2 * chunk + tail) * work_.strips() + strip_) * work_.slot_bytes;
  }

  const i64 strip_, number_;
  const Work& work_;
  const char* const offsets_;
  char* const scratch_;
};

// Runs the chunks of one of a CPU's jobs. row_of(strip) gives a Row.
template <class RowOf>
DPREDUCE_INLINE void each_chunk(const Frame& frame, const Work& work, char* scratch, i64 job,
                                RowOf row_of) {
  const bool joins = work.stage() == Stage::kJoin;
  const i64 units = (joins ? work.pieces / (work.level * kFanIn) : work.pieces) * work.strips();
  for (i64 unit = job * work.per_job; unit < lesser((job + 1) * work.per_job, units); ++unit) {
    const auto [chunk, strip] = divide(unit, work.strips());
    auto row = row_of(Strip::numbered(strip, work));
    Chunk<decltype(row)>(work, frame.given, scratch, strip, chunk).run(row);
  }
}

}  // namespace dpreduce::groups
