// The epilogue behind a matrix unit. It works on the sums where they lie. Few items share a row,
// and each keeps a state of its own part until the job ends, so a tile takes no shuffle.
#pragma once

#include <dpreduce/gemm/reducers.hpp>
#include <dpreduce/matrix.hpp>
#include <dpreduce/registers.hpp>
#include <dpreduce/work_group.hpp>

namespace dpreduce::gemm {

// A sub-group has matrix::kRows rows of Tiles * matrix::kColumns values.
template <class Element, u32 Tiles>
class MatrixEpilogue {
  using Sums = matrix::Sums;
  static constexpr u32 kRows = Sums::kItemRows, kAcross = Sums::kAcross;
  static constexpr u32 kCount = Tiles * kAcross;  // of an item's values in each row

 public:
  // Where the sub-group's values lie in the job.
  struct Place {
    u32 row;
    i32 column, columns;  // the last is how many exist from there on
    const float* bias;    // one value for each column, in local memory
  };

  DPREDUCE_INLINE MatrixEpilogue(const Buffers& buffers, const Problem& problem,
                                 const Job<float>& job)
      : buffers_(buffers), problem_(problem), job_(job) {
    with_operator([&](auto op) DPREDUCE_LAMBDA {
      DPREDUCE_UNROLL
      for (u32 r = 0; r < kRows; ++r) hold(r, identity_of<decltype(op)>());
    });
  }

  static DPREDUCE_INLINE bool has_bias_by_column(const Problem& problem) {
    return problem.bias.present() && problem.bias.strides.row == 0;
  }

  // A bias is staged with this sign: min and argmin negate their values, at once if they can.
  static DPREDUCE_INLINE float early_sign(const Problem& problem) {
    return problem.negated && !has_steps(problem) ? -1 : 1;
  }

  DPREDUCE_INLINE void take(Sums (&sums)[Tiles], const Place& place) {
    scale(sums, place);
    if (has_steps(problem_)) {
      take_steps(sums, place);
      if (problem_.reducer == Reducer::kNone) return;
      if (problem_.negated) each_value(sums, [](float& x, u32) DPREDUCE_LAMBDA { x = -x; });
    }
    if (place.columns < i32{Tiles * matrix::kColumns}) {
      const float neutral = problem_.reducer == Reducer::kSum ? 0 : Order<true>::worst<float>();
      const i32 left = place.columns - Sums::column(0);
      each_value(sums,
                 [&](float& x, u32 j) DPREDUCE_LAMBDA { x = distance(j) < left ? x : neutral; });
    }
    with_operator([&](auto op) DPREDUCE_LAMBDA {
      DPREDUCE_UNROLL
      for (u32 r = 0; r < kRows; ++r) {
        float row[kCount];
        DPREDUCE_UNROLL
        for (u32 j = 0; j < kCount; ++j)
          row[j] = sums[j / kAcross].values[r * kAcross + j % kAcross];
        auto state = held<decltype(op)>(r);
        absorb(state, row, place.column + Sums::column(0));
        hold(r, state);
      }
    });
  }

  // Every item must call it. The sub-groups of several teams have the same rows.
  template <u32 Teams>
  DPREDUCE_INLINE void finish(u32 first_row, PerReducer<float, LocalStates>& memory) const {
    with_reducer(problem_.reducer, memory, [&](auto op, auto& local) DPREDUCE_LAMBDA {
      using Op = decltype(op);
      constexpr u32 kTeamItems = kMaxGroupSize / Teams;
      StateOf<Op> total = identity_of<Op>();
      const bool leads = target::item() < kTeamItems && target::item() % Sums::kSharers == 0;
      DPREDUCE_UNROLL
      for (u32 r = 0; r < kRows; ++r) {
        const u32 row = first_row + Sums::row(r * kAcross);
        StateOf<Op> state = held<Op>(r);
        sub_group_reduce<Op>(state, Team{Sums::kSharers, 1});
        if constexpr (Teams > 1) work_group_reduce<Op>(state, Team{Teams, kTeamItems}, local);
        if (!leads || row >= job_.rows) continue;
        place<Op>(state, job_, row, problem_);
        if (problem_.whole) {
          Op::merge(total, state);
        } else {
          deliver<Op>(buffers_.out + job_.out + row * problem_.out.strides.row, state, problem_);
        }
      }
      if (!problem_.whole) return;
      work_group_reduce<Op>(total, Team{kMaxGroupSize, 1}, local);
      if (target::item() == 0) deliver<Op>(buffers_.out + job_.out, total, problem_);
    });
  }

 private:
  // So many instructions' sums go through the rarer steps at a time.
  static constexpr u32 kPieceTiles = kRows == 1 ? 1 : 4;
  struct Piece {
    Sums tiles[kPieceTiles];
  };
  template <class>
  struct Nothing {};

  static DPREDUCE_INLINE bool has_steps(const Problem& problem) {
    return problem.reducer == Reducer::kNone || problem.c.present() ||
           (problem.bias.present() && !has_bias_by_column(problem));
  }

  // From an item's first column to that of its value j in a row.
  static constexpr i32 distance(u32 j) { return j / kAcross * matrix::kColumns + j % kAcross; }

  template <u32 Count, class Body>
  static DPREDUCE_INLINE void each_value(Sums (&sums)[Count], Body body) {
    DPREDUCE_UNROLL
    for (u32 j = 0; j < Count * kAcross; ++j) {
      DPREDUCE_UNROLL
      for (u32 r = 0; r < kRows; ++r) body(sums[j / kAcross].values[r * kAcross + j % kAcross], j);
    }
  }

  template <class Body>
  DPREDUCE_INLINE void with_operator(Body body) const {
    PerReducer<float, Nothing> none;
    with_reducer(problem_.reducer, none, [&](auto op, auto&) DPREDUCE_LAMBDA { body(op); });
  }

  // The operators' states share their registers.
  template <class State>
  DPREDUCE_INLINE void hold(u32 r, const State& state) {
    u32* next = held_[r];
    State::fields([&](auto field) DPREDUCE_LAMBDA { *next++ = as_word(field); }, state);
  }

  template <class Op>
  DPREDUCE_INLINE StateOf<Op> held(u32 r) const {
    StateOf<Op> state;
    const u32* next = held_[r];
    StateOf<Op>::fields([&](auto& field) DPREDUCE_LAMBDA { from_word(field, *next++); }, state);
    return state;
  }

  // A job's columns fit 31 bits. The index of no element is the largest.
  static DPREDUCE_INLINE u32 as_word(float x) { return bit_cast<u32>(x); }
  static DPREDUCE_INLINE u32 as_word(i64 index) { return index; }
  static DPREDUCE_INLINE void from_word(float& x, u32 word) { x = bit_cast<float>(word); }
  static DPREDUCE_INLINE void from_word(i64& index, u32 word) { index = word; }

  DPREDUCE_INLINE void scale(Sums (&sums)[Tiles], const Place& place) const {
    const float alpha = job_.alpha * early_sign(problem_);
    if (has_bias_by_column(problem_)) {
      const char* const first = reinterpret_cast<const char*>(place.bias + Sums::column(0));
      each_value(sums, [&](float& x, u32 j) DPREDUCE_LAMBDA {
        x = x * alpha + load<Vec<float, 2>>(first + 4 * distance(j & -2))[j % 2];
      });
    } else if (alpha != 1) {
      each_value(sums, [&](float& x, u32) DPREDUCE_LAMBDA { x *= alpha; });
    }
  }

  DPREDUCE_INLINE void take_steps(Sums (&sums)[Tiles], const Place& place) const {
    const bool bias_by_row = problem_.bias.present() && !has_bias_by_column(problem_);
    const bool stores = problem_.reducer == Reducer::kNone;
    // Unrolled for every value, these would make the kernel several times larger.
    Piece pieces[Tiles / kPieceTiles];
    __builtin_memcpy(pieces, sums, sizeof sums);
    each_in_turn(pieces, [&](Piece& piece, int number) DPREDUCE_LAMBDA {
      const i32 skipped = number * kPieceTiles * matrix::kColumns + Sums::column(0);
      const Place own{place.row, place.column + skipped, place.columns - skipped, nullptr};
      if (problem_.c.present()) add(piece, job_.beta, buffers_.c + job_.c, problem_.c, own);
      if (bias_by_row) add(piece, 1, buffers_.bias + job_.bias, problem_.bias, own);
      if (stores) write(piece, own);
    });
    __builtin_memcpy(sums, pieces, sizeof sums);
  }

  // Calls body(two values, their offset, how many of them exist) for the rows that exist.
  template <class Body>
  DPREDUCE_INLINE void each_pair(Piece& piece, const Strides& strides, const Place& place,
                                 Body body) const {
    DPREDUCE_UNROLL
    for (u32 r = 0; r < kRows; ++r) {
      const u32 row = place.row + Sums::row(r * kAcross);
      if (row >= job_.rows) continue;
      const i64 first = row * strides.row + place.column * strides.column;
      DPREDUCE_UNROLL
      for (u32 j = 0; j < kPieceTiles * kAcross; j += 2) {
        body(piece.tiles[j / kAcross].values + r * kAcross + j % kAcross,
             first + distance(j) * strides.column, place.columns - distance(j));
      }
    }
  }

  DPREDUCE_INLINE void add(Piece& piece, float weight, const char* start, const Operand& term,
                           const Place& place) const {
    each_pair(piece, term.strides, place, [&](float* two, i64 offset, i32 count) DPREDUCE_LAMBDA {
      DPREDUCE_UNROLL
      for (i32 i = 0; i < 2; ++i, offset += term.strides.column) {
        if (i < count) two[i] += weight * decode<Element, float>(load<u16>(start + offset));
      }
    });
  }

  DPREDUCE_INLINE void write(Piece& piece, const Place& place) const {
    const Operand& out = problem_.out;
    char* const start = buffers_.out + job_.out;
    const auto write_all = [&](auto stored) DPREDUCE_LAMBDA {
      using Out = decltype(stored);
      const bool paired = out.dense && !out.rows_are_closer;
      each_pair(piece, out.strides, place, [&](float* two, i64 offset, i32 count) DPREDUCE_LAMBDA {
        const Vec<Stored<Out>, 2> bits{encode<Out>(two[0]), encode<Out>(two[1])};
        if (paired && count >= 2) return store(start + offset, bits);
        if (count > 0) store(start + offset, Stored<Out>{bits[0]});
        if (count > 1) store(start + offset + out.strides.column, Stored<Out>{bits[1]});
      });
    };
    out.format.bytes == 2 ? write_all(Element{}) : write_all(float{});
  }

  static DPREDUCE_INLINE void absorb(StateOf<Sum<float>>& state, const float (&row)[kCount], i32) {
    state.add(pairwise(row, Plus{}));
  }

  // Columns come in rising order, so only a better value replaces the first.
  DPREDUCE_INLINE void absorb(Placed<float>& state, const float (&row)[kCount], i32 first) const {
    const float best = pairwise(row, Order<true>{});
    if (!Order<true>::beats(best, state.value) && state.index != u32(-1)) return;
    i32 found = 0;
    const auto search = [&](auto matches) DPREDUCE_LAMBDA {
      DPREDUCE_UNROLL
      for (i32 j = kCount - 1; j >= 0; --j) found = matches(row[j]) ? distance(j) : found;
    };
    if (best != best) {
      search([](float x) DPREDUCE_LAMBDA { return x != x; });
    } else if (problem_.reducer == Reducer::kArgMax) {
      search([&](float x) DPREDUCE_LAMBDA { return x == best; });
    }
    state = {best, first + found};
  }

  static DPREDUCE_INLINE void absorb(StateOf<LogSumExp<float>>& state, const float (&row)[kCount],
                                     i32) {
    constexpr float kLargest = std::numeric_limits<float>::max();
    const auto larger = [](float a, float b) DPREDUCE_LAMBDA { return target::better<true>(a, b); };
    const float level = target::better<false>(kLargest, larger(-kLargest, pairwise(row, larger)));
    const auto term = [&](int j) DPREDUCE_LAMBDA { return exponential_term(row[j] - level); };
    LogSumExp<float>::merge(state, {level, {pairwise<kCount>(term, Plus{}), 0}});
  }

  const Buffers& buffers_;
  const Problem& problem_;
  const Job<float>& job_;
  u32 held_[kRows][3] = {};
};

}  // namespace dpreduce::gemm
