// The epilogue on a GPU: it takes tiles from registers, and stores them or reduces their rows.
#pragma once

#include <dpreduce/gemm/job_memory.hpp>
#include <dpreduce/gemm/reducers.hpp>
#include <dpreduce/gemm/row_reduction.hpp>
#include <dpreduce/registers.hpp>
#include <dpreduce/work_group.hpp>

namespace dpreduce::gemm {

template <class T>
struct EpilogueMemory : JobMemory<T> {
  PerReducer<T, LocalStates> states;

  // Every item must call it.
  template <bool Product>
  DPREDUCE_INLINE void start(const Call& call, const Problem& problem) {
    if (target::item() == 0) {
      this->hold(find_job<T, Product>(call, problem, problem.first_job + target::group()));
    }
    with_reducer(problem.reducer, states, [](auto op, auto& held) DPREDUCE_LAMBDA {
      held.put(target::item(), identity_of<decltype(op)>());
    });
    target::barrier();
  }
};

// Make one for each use, so that nothing of it stays in registers in between.
template <class Element, class T, class Grid, u32 Teams>
class GroupEpilogue {
  static constexpr u32 kSide = Grid::kSide;

 public:
  static constexpr u32 kRows = kSide / Teams;
  using ItemRow = Row<T, kSide>;

  DPREDUCE_INLINE GroupEpilogue(const Buffers& buffers, const Problem& problem,
                                EpilogueMemory<T>& memory)
      : buffers_(buffers), problem_(problem), memory_(memory), grid_{memory.fresh_item()} {}

  // Takes the tile that starts at this column of the job.
  DPREDUCE_INLINE void take(ItemRow (&rows)[kRows], i64 first) const {
    const Job<T>& job = memory_.job;
    const Span span{first, static_cast<u32>(lesser<i64>(job.columns - first, Grid::kColumns))};
    const bool bias_by_column = problem_.bias.present() && problem_.bias.strides.row == 0;
    const bool bias_by_row = problem_.bias.present() && !bias_by_column;
    const bool stores = problem_.reducer == Reducer::kNone;
    scale(rows, span, bias_by_column);

    // Unrolled for every row, these would make the kernel several times larger. If the negation
    // followed both ways, ptxas would spill in the product's loop.
    if (stores || bias_by_row || problem_.c.present()) {
      each_in_turn(rows, [&](ItemRow& row, int i) DPREDUCE_LAMBDA {
        GroupEpilogue(buffers_, problem_, memory_).take_row(row, i, span, bias_by_row);
      });
    } else if (problem_.negated) {
      each_value(rows, [](T& value, u32) DPREDUCE_LAMBDA { value = -value; });
    }
    if (!stores) reduce(rows, span);
  }

  DPREDUCE_INLINE void finish() const {
    const Job<T>& job = memory_.job;
    const u32 row = row_of(grid_.seat_across() % kRows);
    const bool leads = grid_.seat_across() < kRows && row < job.rows;
    with_reducer(problem_.reducer, memory_.states, [&](auto op, auto& states) DPREDUCE_LAMBDA {
      using Op = decltype(op);
      StateOf<Op> state = states.get(grid_.item);
      place<Op>(state, job, row, problem_);
      if (!leads) state = identity_of<Op>();
      if (problem_.whole) work_group_reduce<Op>(state, Team{kMaxGroupSize, 1}, states);
      if (problem_.whole ? grid_.item == 0 : leads) {
        deliver<Op>(buffers_.out + job.out + row * problem_.out.strides.row, state, problem_);
      }
    });
  }

 private:
  // The columns of the job that a tile covers.
  struct Span {
    i64 first;
    u32 count;
  };

  DPREDUCE_INLINE u32 row_of(u32 i) const { return grid_.template shared_row<Teams>(i); }

  DPREDUCE_INLINE void take_row(ItemRow& row, u32 i, Span span, bool with_bias) const {
    const Job<T>& job = memory_.job;
    const u32 number = row_of(i);
    if (number >= job.rows) return;
    if (problem_.c.present()) add(row, job.beta, buffers_.c + job.c, problem_.c, number, span);
    if (with_bias) add(row, 1, buffers_.bias + job.bias, problem_.bias, number, span);
    if (problem_.reducer == Reducer::kNone) write(row, number, span);
    if (problem_.negated) each_column(row, [](T& value, int) DPREDUCE_LAMBDA { value = -value; });
  }

  template <class Body>
  static DPREDUCE_INLINE void each_value(ItemRow (&rows)[kRows], Body body) {
    DPREDUCE_UNROLL
    for (u32 c = 0; c < kSide; ++c) {
      DPREDUCE_UNROLL
      for (ItemRow& row : rows) body(row.values[c], c);
    }
  }

  DPREDUCE_INLINE void scale(ItemRow (&rows)[kRows], Span span, bool with_bias) const {
    const T alpha = memory_.job.alpha;
    if (alpha == 1 && !with_bias) return;
    ItemRow bias{};
    if (with_bias) add(bias, 1, buffers_.bias + memory_.job.bias, problem_.bias, 0, span);
    each_value(rows,
               [&](T& value, u32 c) DPREDUCE_LAMBDA { value = value * alpha + bias.values[c]; });
  }

  template <class Body>
  static DPREDUCE_INLINE void each_column(ItemRow& row, Body body) {
    if constexpr (kFewRegisters) {
      each_in_turn(row.values, body);
    } else {
      DPREDUCE_UNROLL
      for (u32 c = 0; c < kSide; ++c) body(row.values[c], c);
    }
  }

  DPREDUCE_INLINE i64 offset_of(const Operand& operand, u32 row, Span span) const {
    return row * operand.strides.row + (span.first + grid_.column(0)) * operand.strides.column;
  }

  static DPREDUCE_INLINE bool in_fours(const Operand& operand, Span span) {
    return operand.dense && !operand.rows_are_closer && operand.format.bytes == sizeof(T) &&
           span.count == Grid::kColumns;
  }

  DPREDUCE_INLINE void add(ItemRow& to, T weight, const char* start, const Operand& term, u32 row,
                           Span span) const {
    start += offset_of(term, row, span);
    if (!kFewRegisters && in_fours(term, span)) {
      DPREDUCE_UNROLL
      for (u32 c = 0; c < kSide; c += 4) {
        const auto four = Line<T, 4>::load(start + Grid::distance(c) * sizeof(T));
        DPREDUCE_UNROLL
        for (u32 i = 0; i < 4; ++i) to.values[c + i] += weight * four[i];
      }
    } else {
      each_in_turn(to.values, [&](T& value, int c) DPREDUCE_LAMBDA {
        if (grid_.column(c) >= span.count) return;
        const char* const address = start + Grid::distance(c) * term.strides.column;
        value += weight * load_term<Element, T>(address, term.format);
      });
    }
  }

  DPREDUCE_INLINE void write(ItemRow& from, u32 row, Span span) const {
    const Operand& out = problem_.out;
    char* const start = buffers_.out + memory_.job.out + offset_of(out, row, span);
    const T* const values = from.values;
    if (in_fours(out, span)) {
      DPREDUCE_UNROLL
      for (u32 c = 0; c < kSide; c += 4) {
        store(start + Grid::distance(c) * sizeof(T),
              Vec<T, 4>{values[c], values[c + 1], values[c + 2], values[c + 3]});
      }
    } else {
      each_column(from, [&](T& value, int c) DPREDUCE_LAMBDA {
        if (grid_.column(c) >= span.count) return;
        store_result(start + Grid::distance(c) * out.strides.column, out.format, value);
      });
    }
  }

  DPREDUCE_INLINE void reduce(ItemRow (&rows)[kRows], Span span) const {
    if (span.count < Grid::kColumns) {
      const T neutral = problem_.reducer == Reducer::kSum ? 0 : Order<true>::worst<T>();
      each_value(rows, [&](T& value, u32 c) DPREDUCE_LAMBDA {
        if (grid_.column(c) >= span.count) value = neutral;
      });
    }
    with_reducer(problem_.reducer, memory_.states, [&](auto op, auto& states) DPREDUCE_LAMBDA {
      using Op = decltype(op);
      StateOf<Op> of_tile = reduce_rows<Op>(rows, grid_);
      if constexpr (kIndexed<Op>) Op::relocate(of_tile, span.first, 1);
      StateOf<Op> state = states.get(grid_.item);
      Op::merge(state, of_tile);
      states.put(grid_.item, state);
    });
  }

  const Buffers& buffers_;
  const Problem& problem_;
  EpilogueMemory<T>& memory_;
  const Grid grid_;
};

}  // namespace dpreduce::gemm
