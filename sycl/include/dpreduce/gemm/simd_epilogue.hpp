// The epilogue on a CPU. Vectors run down the columns, so each lane reduces a row of its own.
#pragma once

#include <dpreduce/gemm/reducers.hpp>
#include <dpreduce/gemm/simd_packing.hpp>
#include <dpreduce/simd/scatter.hpp>

namespace dpreduce::gemm {

// A job can take minutes, so a long one asks this between its blocks whether to give up.
struct NeverStop {
  DPREDUCE_INLINE bool operator()() const { return false; }
};

template <class T>
class SimdEpilogue {
  using V = simd::Native<T>;
  static constexpr int kWidth = kLanes<V>;

 public:
  // A job has at most kRows rows. Its columns lie kPitch apart, which keeps them in different
  // cache sets, and come kBatch at a time.
  static constexpr int kRows = 1024 / sizeof(T), kPitch = kRows + 64 / sizeof(T), kBatch = 16;

  DPREDUCE_INLINE SimdEpilogue(const Buffers& buffers, const Job<T>& job, const Problem& problem)
      : buffers_(buffers), job_(job), problem_(problem), rows_(job.rows) {
    with_reducer(problem.reducer, states_, [&](auto op, auto& states) DPREDUCE_LAMBDA {
      for (int row = 0; row < rows_; row += kWidth) {
        states.of[row / kWidth] = identity_of<decltype(op), V>();
      }
    });
  }

  // Takes `count` columns, from column `first` of the job on, and overwrites them.
  DPREDUCE_NOINLINE void take(T* columns, i64 first, int count) {
    const Operand& bias = problem_.bias;
    const bool bias_by_row = bias.present() && bias.strides.row != 0;
    Affine affine{job_.alpha, {}};
    if (bias.present() && !bias_by_row) {
      const char* const start = buffers_.bias + job_.bias + first * bias.strides.column;
      pack<T>({affine.offsets, 0}, {start, 0, bias.strides.column, 1, count}, bias.format);
    }

    // If nothing else comes first, the reduction applies it, which saves a pass.
    if (problem_.reducer == Reducer::kNone || problem_.c.present() || bias_by_row) {
      if (affine.factor != 1 || bias.present() != bias_by_row) apply(affine, columns, count);
      affine = {1, {}};
      if (problem_.c.present())
        add(columns, job_.beta, buffers_.c + job_.c, problem_.c, first, count);
      if (bias_by_row) add(columns, 1, buffers_.bias + job_.bias, bias, first, count);
    }
    if (problem_.reducer == Reducer::kNone) return write(columns, first, count);

    if (problem_.negated) {
      affine.factor = -affine.factor;
      for (T& offset : affine.offsets) offset = -offset;
    }
    with_reducer(problem_.reducer, states_, [&](auto op, auto& states) DPREDUCE_LAMBDA {
      using Op = decltype(op);
      int done = 0;
      for (; done + 8 <= count; done += 8) absorb<Op, 8>(states.of, columns, first, done, affine);
      for (; done < count; ++done) absorb<Op, 1>(states.of, columns, first, done, affine);
    });
  }

  // Copies columns of a stored operand, whose first row and column are at `start`.
  DPREDUCE_INLINE void read(T* columns, const char* start, const Operand& operand, i64 first,
                            int count) const {
    const Strides& strides = operand.strides;
    pack<T>({columns, kPitch},
            {start + first * strides.column, strides.column, strides.row, count, rows_},
            operand.format);
  }

  DPREDUCE_NOINLINE void add(T* columns, T weight, const char* start, const Operand& term,
                             i64 first, int count) {
    const bool repeats = term.strides.column == 0;
    read(terms_, start, term, first, repeats ? 1 : count);
    for (int c = 0; c < count; ++c) {
      const T* const from = terms_ + (repeats ? 0 : c * kPitch);
      transform(columns + c * kPitch, 1,
                [=](V x, int row) DPREDUCE_LAMBDA { return get<V>(from + row) * weight + x; });
    }
  }

  DPREDUCE_NOINLINE void finish() {
    with_reducer(problem_.reducer, states_, [&](auto op, auto& states) DPREDUCE_LAMBDA {
      using Op = decltype(op);
      StateOf<Op> total = identity_of<Op>();
      for (int row = 0; row < rows_; ++row) {
        StateOf<Op> state = simd::lane_of<Op>(states.of[row / kWidth], row % kWidth);
        place<Op>(state, job_, row, problem_);
        if (problem_.whole) {
          Op::merge(total, state);
        } else {
          deliver<Op>(buffers_.out + job_.out + row * problem_.out.strides.row, state, problem_);
        }
      }
      if (problem_.whole) deliver<Op>(buffers_.out + job_.out, total, problem_);
    });
  }

 private:
  template <class Op>
  struct LaneStates {
    StateOf<Op, V> of[kRows / kWidth];
  };

  // Alpha, and a bias that has one value for each column.
  struct Affine {
    T factor;
    T offsets[kStrip<T> < kBatch ? kBatch : kStrip<T>];
  };

  template <class Function>
  DPREDUCE_INLINE void transform(T* columns, int count, Function function) const {
    const int rows = rows_;
    for (T* column = columns; column != columns + count * kPitch; column += kPitch) {
      for (int row = 0; row < rows; row += kStrip<T>) {
        const V low = function(get<V>(column + row), row);
        const V high = function(get<V>(column + row + kWidth), row + kWidth);
        put(column + row, low);
        put(column + row + kWidth, high);
      }
    }
  }

  DPREDUCE_INLINE void apply(const Affine& affine, T* columns, int count) const {
    for (int c = 0; c < count; ++c) {
      const T factor = affine.factor, offset = affine.offsets[c];
      transform(columns + c * kPitch, 1,
                [=](V x, int) DPREDUCE_LAMBDA { return x * factor + offset; });
    }
  }

  DPREDUCE_INLINE void write(const T* columns, i64 first, int count) const {
    const Operand& out = problem_.out;
    for (int c = 0; c < count; ++c) {
      simd::scatter<T>(buffers_.out + job_.out + (first + c) * out.strides.column, out.strides.row,
                       out.format, reinterpret_cast<const char*>(columns + c * kPitch), rows_);
    }
  }

  template <class Op, int Count, class State>
  DPREDUCE_INLINE void absorb(State* states, const T* columns, i64 first, int done,
                              const Affine& affine) const {
    columns += done * kPitch;
    const auto origin = splat<Bits<V>>(kIndexed<Op> ? first + done : 0);
    for (int row = 0, rows = rows_; row < rows; row += kWidth, ++states) {
      V values[Count];
      DPREDUCE_UNROLL
      for (int c = 0; c < Count; ++c) {
        values[c] = get<V>(columns + c * kPitch + row) * affine.factor + affine.offsets[done + c];
      }
      Op::absorb(*states, values, [&](auto slot) DPREDUCE_LAMBDA { return origin + slot; });
    }
  }

  const Buffers buffers_;
  const Job<T> job_;
  const Problem& problem_;
  const int rows_;
  PerReducer<T, LaneStates> states_;
  alignas(64) T terms_[kBatch * kPitch];
};

}  // namespace dpreduce::gemm
