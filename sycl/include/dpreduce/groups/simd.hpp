// Grouped reductions on a CPU.
#pragma once

#include <dpreduce/groups/segments.hpp>
#include <dpreduce/groups/simd_tables.hpp>

namespace dpreduce::groups {

// The Row of segments.hpp. It loads samples ahead, as most segments are shorter than a plane.
template <class Op, class V, bool OneColumn>
class SimdRow {
  using Own = Rows<Op, V>;
  using T = typename Op::Value;

 public:
  using State = typename Own::State;
  static constexpr i64 kMostVectors = OneColumn ? 1 : kMostStripColumns / kLanes<V>;

  DPREDUCE_INLINE SimdRow(const Frame& frame, const Work& work, Strip strip, State* states,
                          char* planes)
      : strip_(strip),
        columns_(OneColumn ? 1 : strip.columns),
        vectors_(Own::vectors_for(columns_)),
        frame_(frame),
        work_(work),
        states_(states),
        planes_(planes) {}

  DPREDUCE_INLINE void clear() { Own::clear(states_, vectors_); }

  DPREDUCE_INLINE void absorb(i64 begin, i64 end) {
    DPREDUCE_ROLLED
    while (begin < end) {
      if (begin >= loaded_end_) {
        loaded_begin_ = begin;
        loaded_end_ = lesser(begin + Own::kPlaneSamples / columns_, work_.length);
        simd::load_block<T>(frame_.inputs, strip_.first_sample + begin * work_.inner, work_.inner,
                            loaded_end_ - begin, columns_, columns_, planes_);
      }
      char* const samples = planes_ + (begin - loaded_begin_) * columns_ * sizeof(T);
      const i64 rows = lesser(end, loaded_end_) - begin;
      if constexpr (OneColumn && Fold<Op>::kExists) {
        absorb_folded(samples, rows);
      } else {
        DPREDUCE_ROLLED
        for (i64 row = 0; row < rows; ++row) {
          Own::absorb(states_, vectors_, samples + row * columns_ * sizeof(T));
        }
      }
      begin += rows;
    }
  }

  DPREDUCE_INLINE void write(i64 segment) const {
    const i64 result = strip_.first_result + segment * work_.inner;
    if constexpr (OneColumn) {
      write_result<Op>(frame_.out, result * work_.step, *states_, work_.problem);
    } else {
      Own::write(frame_.out, result, states_, columns_, &work_);
    }
  }

  DPREDUCE_INLINE void save(char* slot) const {
    DPREDUCE_ROLLED
    for (i64 v = 0; v < vectors_; ++v) simd::copy_state(array_at<State>(slot)[v], states_[v]);
  }

  DPREDUCE_INLINE void merge(char* slot) {
    if constexpr (OneColumn) return Op::merge(*states_, *array_at<State>(slot));
    Own::merge(states_, array_at<State>(slot), vectors_);
  }

 private:
  // It reads on past the end, which spares most of the branches that no processor could predict.
  DPREDUCE_INLINE void absorb_folded(const char* samples, i64 count) {
    using Lines = simd::StripStates<Op, simd::Native<T>>;
    using Line = simd::Native<T>;
    constexpr int kBatch = 128 / sizeof(T);
    DPREDUCE_ROLLED
    for (i64 i = 0; i < count; i += kBatch) {
      const auto line = [&](int j) DPREDUCE_LAMBDA {
        const i64 first = i + j * kLanes<Line>;
        return Lines::first_of(samples + first * sizeof(T), count - first);
      };
      const auto folded = [&](Line part) DPREDUCE_LAMBDA -> T {
        return simd::across_lanes(part, Folding<Op>{})[0];
      };
      Own::take(*states_, by_parts(folded, pairwise<kBatch / kLanes<Line>>(line, Folding<Op>{})));
    }
  }

  const Strip strip_;
  const i64 columns_, vectors_;
  i64 loaded_begin_ = 0, loaded_end_ = 0;
  const Frame& frame_;
  const Work& work_;
  State* const states_;
  char* const planes_;
};

// There are vectors across columns, and loops for one column.
template <class Op>
class Simd {
  using T = typename Op::Value;
  using V = simd::Native<T>;
  static_assert(!kIndexed<Op>);

 public:
  using Work = groups::Work;

  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, i64 job) {
    const auto variant = variant_of<Variant>(work.pass);
    if (variant == Variant::kTables) return SimdTables<Op, T, true>::run(frame, work, job);
    if (variant == Variant::kSegments) return walk<T, true>(frame, work, job);
    if (variant == Variant::kColumnTables) return SimdTables<Op, V, false>::run(frame, work, job);
    walk<V, false>(frame, work, job);
  }

 private:
  template <class Lanes, bool OneColumn>
  static DPREDUCE_INLINE void walk(const Frame& frame, const Work& work, i64 job) {
    using Row = SimdRow<Op, Lanes, OneColumn>;
    typename Row::State states[Row::kMostVectors];
    alignas(64) char planes[kParts<SampleOf<Op>> * kPlanePitch];
    each_chunk(frame, work, simd::line_aligned(frame.scratch), job,
               [&](Strip strip)
                   DPREDUCE_LAMBDA { return Row(frame, work, strip, states, planes); });
  }
};

}  // namespace dpreduce::groups
