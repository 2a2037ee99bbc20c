// A product on a GPU's matrix units whose epilogue is generated. The frame's `given` and `scratch`
// are the factors.
//
// An item has few rows, and keeps its own state or its share of a list for each, in registers.
#pragma once

#include <dpreduce/gemm/least_keys.hpp>
#include <dpreduce/gemm/matrix_tiles.hpp>
#include <dpreduce/gemm/tile_loader.hpp>

namespace dpreduce::gemm {

template <class Tiles>
class MatrixGenerated {
  using Sums = matrix::Sums;
  static constexpr u32 kRows = Sums::kItemRows;
  static constexpr u32 kHeld = Tiles::kSharedTiles * Sums::kAcross;  // of an item, in each row
  static constexpr u32 kCount = kFewRegisters ? 4 : std::min(kHeld, 16u);  // of those, at a time

 public:
  static constexpr u32 kWidth = std::min(Sums::kAcross, kCount);  // of an item's lines
  static constexpr u32 kSharers = Sums::kSharers;                 // of a row

 private:
  using Values = Piece<float, kCount, kWidth, matrix::kColumns>;
  using Held = Row<float, kCount>;

  struct Seats {
    static constexpr u32 kAcross = kSharers;
    static DPREDUCE_INLINE u32 seat_across() { return target::item() % kAcross; }
    static constexpr u32 mask_of(u32 bit) { return bit; }
  };
  using List = LeastKeys<i32, Seats>;

 public:
  using Work = GeneratedWork;
  using Memory = typename Tiles::template Memory<ItemStates, Corner>;

  static DPREDUCE_INLINE void run(const Frame& frame, const Work& work, bool has_named_barriers,
                                  Memory& memory) {
    const Problem& problem = work.problem;
    const Job<float>& job = memory.job;
    const Ending ending = variant_of<Ending>(work.pass);
    const bool reduces = ending == Ending::kReduces;
    const bool keeps = Tiles::kTeams == 1 && ending == Ending::kKeepsLeast;
    if (target::item() == 0) {
      memory.job = find_job<float, true>({}, problem, group_job(work.pass));
      memory.own.find(frame.inputs, job.index);
    }
    if (reduces) Operator::start(frame.inputs);
    target::barrier();

    State states[kRows] = {};
    List lists[kRows] = {};
    i32 worst[kRows];
    each_row([&](u32 r, u32) DPREDUCE_LAMBDA {
      if (reduces) states[r] = Operator::identity<u32>();
      if (keeps) lists[r] = List::empty({}, work.top.k);
      worst[r] = order::kLastKey<i32>;
    });
    const auto take = [&](typename Tiles::Share& share, i32 tile, i32 columns) DPREDUCE_LAMBDA {
      each_row([&](u32 r, u32 row) DPREDUCE_LAMBDA {
        const i32 end = row < u32(job.rows) ? columns : 0;
        each_piece(share, r, tile, [&](const Held& held, i32 column) DPREDUCE_LAMBDA {
          const Values values{frame.inputs, memory.own, held, row, column, end - column};
          if (reduces) return values.absorb(states[r]);
          if (!keeps) return values.store();
          i32 keys[kCount];
          values.make_keys(keys);
          if (List::any_enters(keys, worst[r]))
            worst[r] = lists[r].template take<Values>(keys, column, {});
        });
      });
    };
    // The matrix units stand idle while an epilogue waits for its loads.
    const auto prefetch = [&](i32 tile) DPREDUCE_LAMBDA {
      const i32 column = tile + target::item() % Tiles::kColumns;
      if (column < job.columns) dpreduce_prefetch(frame.inputs, memory.own.offsets, column);
    };
    Tiles::each_tile({frame.given, frame.scratch}, problem,
                     has_named_barriers && problem.named_barriers, memory, prefetch, take);

    each_row([&](u32 r, u32 row) DPREDUCE_LAMBDA {
      if (reduces) gather(states[r], memory.spare);
      if (row >= job.rows) return;
      const i64 place = job.out + row * problem.out.strides.row;
      if (keeps) lists[r].write(frame, work.top, place, job.c, {});
      if (reduces && !Tiles::team() && !Seats::seat_across())
        Operator::write(frame.out, place, states[r]);
    });
  }

 private:
  // Calls body(the row's number in this item, that in the job).
  template <class Body>
  static DPREDUCE_INLINE void each_row(Body body) {
    body(0, Tiles::first_row() + Sums::row(0));
    if constexpr (kRows > 1) body(1, Tiles::first_row() + Sums::row(Sums::kAcross));
    static_assert(kRows <= 2);
  }

  // Calls body(values, their first column).
  template <class Body>
  static DPREDUCE_INLINE void each_piece(const typename Tiles::Share& share, u32 r, i32 tile,
                                         Body body) {
    // Halves of all the values at once would spill on an Intel GPU.
    constexpr u32 kPieces = kFewRegisters ? 4 : kHeld / kCount, kInPart = kPieces * kCount;
    struct Part {
      Held pieces[kPieces];
    } parts[kHeld / kInPart];
    DPREDUCE_UNROLL
    for (u32 j = 0; j < kHeld; ++j) {
      parts[j / kInPart].pieces[j % kInPart / kCount].values[j % kCount] =
          share[j / Sums::kAcross].values[r * Sums::kAcross + j % Sums::kAcross];
    }
    const i32 first = tile + Tiles::first_column() + Sums::column(0);
    each_in_turn(parts, [&](const Part& part, u32 turn) DPREDUCE_LAMBDA {
      each_by_halves(part.pieces, [&](const Held& held, u32 number) DPREDUCE_LAMBDA {
        const u32 j = turn * kInPart + number * kCount;
        body(held, first + j / Sums::kAcross * matrix::kColumns + j % Sums::kAcross);
      });
    });
  }

  // Gives the first team the state of the whole row. Every item must call it.
  static DPREDUCE_INLINE void gather(State& state, ItemStates& local) {
    DPREDUCE_ROLLED
    for (u32 mask = 1; mask < Seats::kAcross; mask *= 2) merge_across(state, state, mask);
    if constexpr (Tiles::kTeams > 1) {
      static_assert(Tiles::kTeams == 2);
      local.put(target::item(), state);
      target::barrier();
      Operator::merge(state, local.get(target::item() ^ kMaxGroupSize / 2));
      target::barrier();
    }
  }
};

}  // namespace dpreduce::gemm
