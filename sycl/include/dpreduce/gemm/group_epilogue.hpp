// The epilogue on a GPU: it takes tiles from registers, and stores them or reduces their rows.
#pragma once

#include <dpreduce/gemm/item_grid.hpp>
#include <dpreduce/gemm/reducers.hpp>
#include <dpreduce/registers.hpp>
#include <dpreduce/work_group.hpp>

namespace dpreduce::gemm {

// What outlives a tile is kept in local memory, which leaves the registers to the product.
template <class T>
struct JobMemory {
  Job<T> job;
  PerReducer<T, LocalStates> states;
};

// Each of the Teams teams takes its share of every four rows of an item.
template <class Element, class T, class Grid, u32 Teams>
class GroupEpilogue {
  static constexpr u32 kSide = Grid::kSide, kPerFour = 4 / Teams;

 public:
  static constexpr u32 kRows = kSide / Teams;
  using ItemRow = Row<T, kSide>;

  template <bool Product>
  static DPREDUCE_INLINE void start(const Call& call, const Problem& problem,
                                    JobMemory<T>& memory) {
    if (target::item() == 0) {
      memory.job = find_job<T, Product>(call, problem, problem.first_job + target::group());
    }
    with_reducer(problem.reducer, memory.states, [](auto op, auto& states) DPREDUCE_LAMBDA {
      states.put(target::item(), identity_of<decltype(op)>());
    });
    target::barrier();
  }

  // Takes the tile that starts at this column of the job.
  static DPREDUCE_INLINE void take(ItemRow (&rows)[kRows], i64 first, const Buffers& buffers,
                                   const Problem& problem, JobMemory<T>& memory) {
    const Job<T>& job = memory.job;
    const u32 columns = lesser<i64>(job.columns - first, Grid::kColumns);
    const bool bias_by_column = problem.bias.present() && problem.bias.strides.row == 0;
    scale(rows, first, columns, bias_by_column, buffers, job, problem);

    // Unrolled for every row, these would make the kernel several times larger.
    if (problem.reducer == Reducer::kNone || problem.activation > Activation::kRelu ||
        problem.c.present() || problem.bias.present() != bias_by_column) {
      each_in_turn(rows, [&](ItemRow& row, int i) DPREDUCE_LAMBDA {
        if (row_of(i) >= job.rows) return;
        if (problem.c.present())
          add(row, job.beta, buffers.c + job.c, problem.c, row_of(i), first, columns);
        if (problem.bias.present() != bias_by_column) {
          add(row, 1, buffers.bias + job.bias, problem.bias, row_of(i), first, columns);
        }
        with_activation<T>(problem.activation, [&](auto function) DPREDUCE_LAMBDA {
          DPREDUCE_UNROLL
          for (T& value : row.values) value = function(value);
        });
        if (problem.reducer == Reducer::kNone)
          write(row, buffers.out + job.out, problem.out, row_of(i), first, columns);
      });
    } else if (problem.activation == Activation::kRelu) {
      each_value(rows, [](T& value, u32) DPREDUCE_LAMBDA { value = relu(value); });
    }
    if (problem.reducer == Reducer::kNone) return;

    if (problem.negated) each_value(rows, [](T& value, u32) DPREDUCE_LAMBDA { value = -value; });
    if (columns < Grid::kColumns) {
      const T neutral = problem.reducer == Reducer::kSum ? 0 : Order<true>::worst<T>();
      each_value(rows, [&](T& value, u32 c) DPREDUCE_LAMBDA {
        if (Grid::column(c) >= columns) value = neutral;
      });
    }
    with_reducer(problem.reducer, memory.states, [&](auto op, auto& states) DPREDUCE_LAMBDA {
      using Op = decltype(op);
      StateOf<Op> of_tile = reduce_rows<Op, kRows>(rows);
      if constexpr (kIndexed<Op>) Op::relocate(of_tile, first, 1);
      StateOf<Op> state = states.get(target::item());
      Op::merge(state, of_tile);
      states.put(target::item(), state);
    });
  }

  static DPREDUCE_INLINE void finish(const Buffers& buffers, const Problem& problem,
                                     JobMemory<T>& memory) {
    const Job<T>& job = memory.job;
    const u32 row = row_of(Grid::seat_across() % kRows);
    const bool leads = Grid::seat_across() < kRows && row < job.rows;
    with_reducer(problem.reducer, memory.states, [&](auto op, auto& states) DPREDUCE_LAMBDA {
      using Op = decltype(op);
      StateOf<Op> state = states.get(target::item());
      place<Op>(state, job, row, problem);
      if (!leads) state = identity_of<Op>();
      if (problem.whole) work_group_reduce<Op>(state, Team{kMaxGroupSize, 1}, states);
      if (problem.whole ? target::item() == 0 : leads) {
        deliver<Op>(buffers.out + job.out + row * problem.out.strides.row, state, problem);
      }
    });
  }

 private:
  static DPREDUCE_INLINE u32 row_of(u32 i) {
    const u32 team = Teams == 1 ? 0 : target::item() / Grid::kItems;
    return Grid::row(i / kPerFour * 4 + team * kPerFour + i % kPerFour);
  }

  template <class Body>
  static DPREDUCE_INLINE void each_value(ItemRow (&rows)[kRows], Body body) {
    DPREDUCE_UNROLL
    for (u32 c = 0; c < kSide; ++c) {
      DPREDUCE_UNROLL
      for (ItemRow& row : rows) body(row.values[c], c);
    }
  }

  static DPREDUCE_INLINE void scale(ItemRow (&rows)[kRows], i64 first, u32 columns, bool with_bias,
                                    const Buffers& buffers, const Job<T>& job,
                                    const Problem& problem) {
    const T alpha = job.alpha;
    if (alpha == 1 && !with_bias) return;
    ItemRow bias{};
    if (with_bias) add(bias, 1, buffers.bias + job.bias, problem.bias, 0, first, columns);
    each_value(rows,
               [&](T& value, u32 c) DPREDUCE_LAMBDA { value = value * alpha + bias.values[c]; });
  }

  static DPREDUCE_INLINE i64 offset_of(const Operand& operand, u32 row, i64 first) {
    return row * operand.strides.row + (first + Grid::column(0)) * operand.strides.column;
  }

  // How far an item's column c lies from its first.
  static constexpr u32 distance(u32 c) { return c / 4 * Grid::kAcross * 4 + c % 4; }

  static DPREDUCE_INLINE bool in_fours(const Operand& operand, u32 columns) {
    return operand.dense && !operand.rows_are_closer && operand.format.bytes == sizeof(T) &&
           columns == Grid::kColumns;
  }

  static DPREDUCE_INLINE void add(ItemRow& to, T weight, const char* start, const Operand& term,
                                  u32 row, i64 first, u32 columns) {
    start += offset_of(term, row, first);
    if (in_fours(term, columns)) {
      DPREDUCE_UNROLL
      for (u32 c = 0; c < kSide; c += 4) {
        const auto four = Line<T, 4>::load(start + distance(c) * sizeof(T));
        DPREDUCE_UNROLL
        for (u32 i = 0; i < 4; ++i) to.values[c + i] += weight * four[i];
      }
    } else {
      each_in_turn(to.values, [&](T& value, int c) DPREDUCE_LAMBDA {
        if (Grid::column(c) >= columns) return;
        value +=
            weight * load_term<Element, T>(start + distance(c) * term.strides.column, term.format);
      });
    }
  }

  static DPREDUCE_INLINE void write(const ItemRow& from, char* start, const Operand& out, u32 row,
                                    i64 first, u32 columns) {
    start += offset_of(out, row, first);
    const T* const values = from.values;
    if (in_fours(out, columns)) {
      DPREDUCE_UNROLL
      for (u32 c = 0; c < kSide; c += 4) {
        store(start + distance(c) * sizeof(T),
              Vec<T, 4>{values[c], values[c + 1], values[c + 2], values[c + 3]});
      }
    } else {
      DPREDUCE_UNROLL
      for (u32 c = 0; c < kSide; ++c) {
        if (Grid::column(c) < columns) {
          store_result(start + distance(c) * out.strides.column, out.format.bytes, values[c]);
        }
      }
    }
  }

  // Leaves each item with the state of its row number seat_across() % kRows, over the whole tile.
  template <class Op, u32 Count>
  static DPREDUCE_INLINE StateOf<Op> reduce_rows(const ItemRow* rows) {
    StateOf<Op> state = deal_rows<Op, Count>(rows);
    DPREDUCE_UNROLL
    for (u32 bit = Count; bit < Grid::kAcross; bit *= 2) {
      Op::merge(state, exchange(Words<StateOf<Op>>::of(state), bit).state());
    }
    return state;
  }

  // Two items swap the rows that each does not keep, so Count rows cost Count - 1 exchanges.
  template <class Op, u32 Count>
  static DPREDUCE_INLINE StateOf<Op> deal_rows(const ItemRow* rows) {
    StateOf<Op> state = identity_of<Op>();
    if constexpr (Count == 1) {
      Op::absorb(state, rows->values, [](u32 c) DPREDUCE_LAMBDA { return i64{Grid::column(c)}; });
    } else {
      using Packed = Words<StateOf<Op>>;
      const Packed early = Packed::of(deal_rows<Op, Count / 2>(rows));
      const Packed late = Packed::of(deal_rows<Op, Count / 2>(rows + Count / 2));
      const bool keeps_late = Grid::seat_across() & Count / 2;
      Packed kept, sent;
      DPREDUCE_UNROLL
      for (int w = 0; w < Packed::kCount; ++w) {
        const u32 a = early.words[w], b = late.words[w];
        kept.words[w] = keeps_late ? b : a;
        sent.words[w] = keeps_late ? a : b;
      }
      state = kept.state();
      Op::merge(state, exchange(sent, Count / 2).state());
    }
    return state;
  }

  template <class Packed>
  static DPREDUCE_INLINE Packed exchange(Packed packed, u32 bit) {
    DPREDUCE_UNROLL
    for (u32& word : packed.words) word = target::shuffle_xor(word, Grid::mask_of(bit));
    return packed;
  }
};

}  // namespace dpreduce::gemm
