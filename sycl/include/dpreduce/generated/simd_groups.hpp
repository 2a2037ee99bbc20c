// A generated operator's groups on a CPU. Tables and segments both keep the elements' order.
#pragma once

#include <dpreduce/generated/steps.hpp>
#include <dpreduce/groups/segments.hpp>

namespace dpreduce::generated {

// The Row of groups/segments.hpp. It loads samples ahead, as most segments are shorter than a
// plane.
template <class Word>
class SimdRow {
 public:
  DPREDUCE_INLINE SimdRow(const Frame& frame, const groups::Work& work, groups::Strip strip,
                          char* states, char* planes)
      : strip_(strip),
        steps_{frame.inputs},
        out_(frame.out),
        work_(work),
        states_(states),
        planes_(planes) {}

  DPREDUCE_INLINE void clear() { steps_.clear(states_, strip_.columns); }
  DPREDUCE_INLINE void merge(char* slot) { steps_.merge(states_, slot, strip_.columns); }
  DPREDUCE_INLINE void save(char* slot) const {
    steps_.move(slot, states_, 0, 0, steps_.padded(strip_.columns));
  }

  DPREDUCE_INLINE void absorb(i64 begin, i64 end) {
    DPREDUCE_ROLLED
    for (i64 rows; begin < end; begin += rows) {
      if (begin >= loaded_end_) load(begin, work_.length);
      rows = lesser(end, loaded_end_) - begin;
      steps_.absorb(states_, planes_ + (begin - loaded_begin_) * pitch(), rows, strip_.columns,
                    pitch());
    }
  }

  DPREDUCE_INLINE void write(i64 group) const { write(states_, group); }

  // The states are then a table, with a row for each group. Its marks say which have elements.
  DPREDUCE_INLINE void fill(const Frame& frame, i64 piece) {
    char* const seen = states_ + work_.marks_at;
    steps_.clear(states_, work_.groups * steps_.padded(strip_.columns));
    for (i64 group = 0; work_.skips_empty && group < work_.groups; ++group) seen[group] = 0;
    i64 places[kPlaneBytes / sizeof(Word)];
    const i64 end = lesser((piece + 1) * work_.piece, work_.length), bytes = row_bytes();
    DPREDUCE_ROLLED
    for (i64 first = piece * work_.piece; first < end; first = loaded_end_) {
      load(first, end);
      DPREDUCE_ROLLED
      for (i64 i = first; i < loaded_end_; ++i) {
        const i64 label = work_.index(frame.given, i);
        const bool counts = groups::is_group(label, work_.groups, frame.extra);
        places[i - first] = counts ? label * bytes : -1;
        if (counts && work_.skips_empty) seen[label] = 1;
      }
      steps_.scatter(states_, planes_, places + 0, loaded_end_ - first, strip_.columns, pitch());
    }
  }

  // Merges these groups' rows of the pieces' tables, which follow the first, and writes them.
  DPREDUCE_INLINE void finish(i64 first, i64 end) const {
    char *const rows = states_ + first * row_bytes(), *const seen = states_ + work_.marks_at;
    DPREDUCE_ROLLED
    for (i64 at = work_.slot_bytes; at < work_.pieces * work_.slot_bytes; at += work_.slot_bytes) {
      steps_.merge(rows, rows + at, (end - first) * steps_.padded(strip_.columns));
      for (i64 k = first; work_.skips_empty && k < end; ++k) seen[k] |= seen[at + k];
    }
    DPREDUCE_ROLLED
    for (i64 group = first; group < end; ++group) {
      if (!work_.skips_empty || seen[group]) write(states_ + group * row_bytes(), group);
    }
  }

 private:
  DPREDUCE_INLINE i64 pitch() const { return strip_.columns * sizeof(Word); }
  DPREDUCE_INLINE i64 row_bytes() const {
    return steps_.padded(strip_.columns) * steps_.state_bytes();
  }

  DPREDUCE_INLINE void load(i64 begin, i64 end) {
    loaded_begin_ = begin;
    loaded_end_ = lesser(begin + kPlaneBytes / pitch(), end);
    simd::load_block<Word>(steps_.inputs, strip_.first_sample + begin * work_.inner, work_.inner,
                           loaded_end_ - begin, strip_.columns, strip_.columns, planes_);
  }

  DPREDUCE_INLINE void write(const char* states, i64 group) const {
    const i64 result = strip_.first_result + group * work_.inner;
    steps_.write(states, out_, strip_.columns, result * work_.step, work_.step);
  }

  const groups::Strip strip_;
  i64 loaded_begin_ = 0, loaded_end_ = 0;
  const Steps steps_;
  char* const out_;
  const groups::Work& work_;
  char *const states_, *const planes_;
};

template <class Word>
class SimdGroups {
  using Row = SimdRow<Word>;
  using Strip = groups::Strip;

 public:
  using Work = groups::Work;

  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, i64 job) {
    alignas(64) Planes planes;
    char* const scratch = simd::line_aligned(frame.scratch);
    const auto variant = variant_of<groups::Variant>(work.pass);
    if (variant == groups::Variant::kSegments || variant == groups::Variant::kColumnSegments) {
      alignas(64) char states[groups::kMostStripColumns * kMostStateBytes];
      return groups::each_chunk(frame, work, scratch, job, [&](Strip strip) DPREDUCE_LAMBDA {
        return Row(frame, work, strip, states, planes);
      });
    }
    if (work.stage() == groups::Stage::kFinish) {
      const auto [strip, part] = divide(job, (work.groups + work.per_job - 1) / work.per_job);
      char* const tables = scratch + strip * work.pieces * work.slot_bytes;
      return Row(frame, work, Strip::numbered(strip, work), tables, planes)
          .finish(part * work.per_job, lesser((part + 1) * work.per_job, work.groups));
    }
    const i64 end = lesser((job + 1) * work.per_job, work.strips() * work.pieces);
    DPREDUCE_ROLLED
    for (i64 unit = job * work.per_job; unit < end; ++unit) {
      const auto [strip, piece] = divide(unit, work.pieces);
      Row row(frame, work, Strip::numbered(strip, work), scratch + job * work.slot_bytes, planes);
      row.fill(frame, piece);
      if (work.pieces == 1) row.finish(0, work.groups);
    }
  }
};

}  // namespace dpreduce::generated
