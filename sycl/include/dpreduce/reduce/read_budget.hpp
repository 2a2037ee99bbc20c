// How much an item reads at once: as much as fits in its registers beside its states.
// tools/check_intel_isa.py reports the kernels that spill on Intel GPUs.
//
// Before Xe-HPC an item has only 64 registers, so SPIR-V kernels get fewer columns and loads in
// flight as their states grow.
#pragma once

#include <dpreduce/loader.hpp>
#include <dpreduce/ops/contract.hpp>
#include <dpreduce/problem.hpp>
#include <dpreduce/target/group.hpp>

namespace dpreduce {

struct ReadBudget {
  // Along the reduced dimension: 16-byte loads in flight, and the most values in one batch.
  int lines, dense_batch, strided_batch;
  // Across results: the states that an item holds, and the rows in one batch. Only bytes can be
  // unaligned.
  int columns, dense_rows, unaligned_rows, strided_rows;
};

template <class Op, class Element>
constexpr ReadBudget read_budget() {
  using T = typename Op::Value;
  constexpr int kStored = kLoaded<Element> ? sizeof(SampleOf<Op>) : sizeof(Stored<Element>);
  constexpr int kValue = sizeof(T), kState = sizeof(StateOf<Op>);
  // The size of a generated operator's sample is known only at the link, which may take less.
  if constexpr (kGenerated<Op>) return {1, 16, 1, kMostColumns<Op>, 8, 1, 1};
  ReadBudget budget{};
  budget.lines = kStored == 1 ? 2 : 4;
  budget.dense_batch = 16;
  budget.strided_batch = 8;
  budget.columns = kStored > 8 ? 1 : kStored == 8 ? 2 : 4;
  budget.columns = budget.columns < kMostColumns<Op> ? budget.columns : kMostColumns<Op>;
  if (kState > 32 && budget.columns > 2) budget.columns = 2;
  budget.dense_rows = kStored * budget.columns < 16 || kMostColumns<Op> < 4 ? 8 : 4;
  budget.unaligned_rows = budget.strided_rows = 4;
  if (!kFewRegisters && !kLoaded<Element> && kStored == 1) {
    // Too few bytes would be in flight.
    budget.dense_rows = budget.unaligned_rows = 16;
    if (kState <= 8) budget.strided_rows = 8;
  }
  const auto limit = [](int& count, int most) { count = count < most ? count : most; };
  if (kLoaded<Element>) {
    // Each sample may come from several arrays.
    limit(budget.dense_batch, (kFewRegisters ? 16 : 64) / kStored);
    if (kStored * budget.columns >= 16) budget.dense_rows = kStored > 16 ? 2 : 4;
    if (budget.dense_batch < 1) budget.dense_batch = 1;
  }
  if (!kFewRegisters) {
    // A variance pays for each batch with a division and two compensated sums.
    if (kSharesCount<Op> && kStored > 1) budget.dense_rows = 8;
    return budget;
  }
  if (kStored >= 4 && kMostColumns<Op> == 4) budget.dense_rows = 4;

  const bool costly_merge = kState > 16 || (kState > 8 && std::is_same_v<T, double>);
  // The operators without atomics are those whose states can hold a 64-bit index or exponent.
  limit(budget.columns, costly_merge ? 1 : kHasAtomic<Op> ? 4 : 2);
  // A loader's offsets take the room of some states.
  if (kLoaded<Element> && kState >= 8) limit(budget.columns, kHasAtomic<Op> ? 2 : 1);
  limit(budget.dense_rows, 64 / kValue / budget.columns);
  if (kLoaded<Element>) limit(budget.dense_rows, kStored > 16 ? 1 : 16 / kStored / budget.columns);
  // Each strided load also holds an address.
  limit(budget.strided_rows, 32 / kValue / budget.columns);
  // Such a state spills from 64 words however little is read, and later GPUs have twice as many.
  if (kState > 32) return budget;

  limit(budget.dense_batch, (kState > 8 ? 32 : 64) / kValue);
  limit(budget.strided_batch, budget.dense_batch);
  if (kState > 8 || std::is_same_v<T, double>) limit(budget.lines, 2);
  // Each bool is widened before it is compared, and a line has 16.
  if (std::is_same_v<Element, Bool> && kValue == 8) {
    limit(budget.lines, 1);
    limit(budget.unaligned_rows, 2);
  }
  return budget;
}

// Calls body(batch) with the largest constant up to Most that suits the operator.
template <class Op, int Most, class Body>
DPREDUCE_INLINE void with_batch(Body body) {
  if constexpr (kGenerated<Op> && Most > 1) {
    if (Op::batch() < Most) return with_batch<Op, Most / 2>(body);
  }
  body(std::integral_constant<int, Most>{});
}

}  // namespace dpreduce
