// reducing_epilogue and team_product for many shapes, operators, directions and ragged sizes.
#include <cmath>
#include <cstdio>
#include <dpreduce/epilogue.hpp>
#include <dpreduce/ops/arg_extreme.hpp>
#include <dpreduce/ops/average.hpp>
#include <dpreduce/ops/logsumexp.hpp>
#include <dpreduce/team_product.hpp>
#include <sycl/sycl.hpp>
#include <vector>

using namespace dpreduce;
using Add = Combine<float, Plus>;

struct Sizes {
  i64 rows, columns, depth;
};
// They leave tiles ragged, whole sub-groups outside the matrix, and teams without a step.
constexpr Sizes kSizes[] = {{37, 150, 21}, {48, 192, 16}, {1, 1, 1}, {5, 3, 0}};

// Small whole numbers give exact products, and many ties.
float a_at(i64 row, i64 k) { return (row * row + 3 * k + row * k) % 5 - 2; }
float b_at(i64 k, i64 column) { return (column * column + k * k + k * column) % 7 - 3; }

// Always negative, so that a zero from beyond an edge would win a maximum.
template <class Op>
SampleOf<Op> sample(float product, i64 row, i64 column) {
  const float value = product + (row + 2 * column) % 3 - 200;
  if constexpr (PartsOf<SampleOf<Op>>::kWeighted) {
    const float weight = 1 + (row + column) % 2;
    return {value * weight, weight};
  } else {
    return value;
  }
}

template <class Op>
double outcome(const StateOf<Op>& state) {
  if constexpr (std::is_arithmetic_v<StateOf<Op>>) {
    return state;
  } else if constexpr (PartsOf<SampleOf<Op>>::kWeighted) {
    const auto totals = Op::totals(state);
    return double{totals.value} + 1000.0 * totals.weight;
  } else {
    return Op::finish(state, Scaling{});
  }
}

// What the kernel gives for one direction, and a serial loop to check it with.
template <class Op, Along Direction>
struct Results {
  struct Entry {
    StateOf<Op> state;
    u32 writers;
  };
  static constexpr i64 kEntries = 256;
  Entry* entries;

  explicit Results(sycl::queue& queue) : entries(sycl::malloc_shared<Entry>(kEntries, queue)) {
    std::fill_n(entries, kEntries, Entry{});
  }

  void operator()(i64 index, const StateOf<Op>& state) const {
    entries[index].state = state;
    target::Atomics::add(&entries[index].writers, 1u);
  }

  u32 faults(Sizes sizes) const {
    std::vector<StateOf<Op>> wanted;
    for (i64 row = 0; row < sizes.rows; ++row) {
      for (i64 column = 0; column < sizes.columns; ++column) {
        float product = 0;
        for (i64 k = 0; k < sizes.depth; ++k) product += a_at(row, k) * b_at(k, column);
        size_t result = 0;
        i64 index = row * sizes.columns + column;
        if (Direction == Along::kRows) result = row, index = column;
        if (Direction == Along::kColumns) result = column, index = row;
        const StateOf<Op> state = state_of(sample<Op>(product, row, column), index);
        result == wanted.size() ? wanted.push_back(state) : Op::merge(wanted[result], state);
      }
    }
    u32 count = 0;
    for (size_t i = 0; i < kEntries; ++i) {
      count += entries[i].writers != (i < wanted.size());
      if (i >= wanted.size()) continue;
      count += !(std::abs(outcome<Op>(entries[i].state) - outcome<Op>(wanted[i])) < 1e-4);
    }
    return count;
  }

  static StateOf<Op> state_of(SampleOf<Op> value, i64 index) {
    if constexpr (std::is_arithmetic_v<StateOf<Op>>) {
      return value;
    } else {
      StateOf<Op> state = identity_of<Op>();
      absorb_one<Op>(state, value, index);
      return state;
    }
  }
};

// One work-group walks the whole matrix, and so uses its epilogues and its memory many times. A
// second epilogue finds the first largest value of the matrix from the same slices.
template <class Op, Along Direction, class Shape, u32 Teams>
u32 faults(sycl::queue& queue, Sizes sizes) {
  using Split = cooperative_reduce<Add, Shape, Teams>;
  using Epilogue = reducing_epilogue<Split, Op, Direction>;
  using Second = reducing_epilogue<Split, ArgMax<float>, Along::kBoth>;
  const u32 items = Epilogue::items(queue.get_device());
  constexpr u32 kWords = Epilogue::kLocalBytes / 4, kGuard = 0xdeadbeef;
  constexpr bool kDownwards = Direction == Along::kColumns;
  const Results<Op, Direction> results(queue);
  const Results<ArgMax<float>, Along::kBoth> largest(queue);
  // This counts reads beyond the operands' edges, and damaged words of local memory.
  u32* const strays = sycl::malloc_shared<u32>(1, queue);
  *strays = 0;

  queue.submit([&](sycl::handler& handler) {
    const sycl::local_accessor<u32> local(kWords + 2 * items, handler);
    const sycl::local_accessor<u32> second_local(Second::kLocalBytes / 4, handler);
    const auto kernel = [=](sycl::nd_item<1>) [[sycl::reqd_sub_group_size(target::kSubGroupSize)]] {
      const u32 before = target::item(), after = before + items + kWords;
      local[before] = local[after] = kGuard;
      u32 stray = 0;
      const auto a = [&](i64 row, i64 k) {
        stray += row >= sizes.rows || k >= sizes.depth;
        return a_at(row, k);
      };
      const auto b = [&](i64 k, i64 column) {
        stray += column >= sizes.columns;
        return b_at(k, column);
      };
      const Split split;
      Epilogue epilogue(split, &local[items], 3);
      Second second(split, &second_local[0]);
      const i64 down = (sizes.rows - 1) / Epilogue::kRows + 1;
      const i64 across = (sizes.columns - 1) / Epilogue::kColumns + 1;
      const i64 in_turn = Direction == Along::kBoth ? down * across : kDownwards ? down : across;
      for (i64 tile = 0; tile < down * across; ++tile) {
        const TilePlace place{(kDownwards ? tile % down : tile / across) * Epilogue::kRows,
                              (kDownwards ? tile / down : tile % across) * Epilogue::kColumns,
                              sizes.rows, sizes.columns};
        const auto slice = epilogue.add(team_product(split, place, sizes.depth, a, b), place,
                                        [](auto... all) { return sample<Op>(all...); });
        second.add_merged(slice, place, [](auto... all) { return sample<Add>(all...); });
        if ((tile + 1) % in_turn == 0) epilogue.finish(results);
      }
      epilogue.finish(results);  // With no tile since the last one, it must store nothing.
      second.finish(largest);
      target::Atomics::add(strays, stray + (local[before] != kGuard) + (local[after] != kGuard));
    };
    handler.parallel_for(sycl::nd_range<1>(items, items), kernel);
  });
  queue.wait_and_throw();

  const u32 count = *strays + results.faults(sizes) + largest.faults(sizes);
  for (void* memory : std::initializer_list<void*>{results.entries, largest.entries, strays}) {
    sycl::free(memory, queue);
  }
  return count;
}

template <class Op, Along Direction, class Shape, u32 Teams>
void check(sycl::queue& queue, const char* name) {
  u32 count = 0;
  for (const Sizes& sizes : kSizes) count += faults<Op, Direction, Shape, Teams>(queue, sizes);
  std::printf("%s: %u faults\n", name, count);
}

int main() {
  sycl::queue queue;
  check<ArgMin<float>, Along::kRows, TileShape<2, 32, 1, 2>, 4>(queue, "row and column slices");
  check<ArgMax<float>, Along::kColumns, TileShape<3, 48, 2, 1>, 2>(queue, "slices of 24");
  check<Combine<float, Order<true>>, Along::kColumns, TileShape<3, 48>, 4>(queue, "an idle team");
  check<LogSumExp<float>, Along::kRows, TileShape<2, 16>, 8>(queue, "mostly idle teams");
  check<Combine<i64, Plus>, Along::kBoth, TileShape<4, 16, 2, 2>, 2>(queue, "row slices");
  check<Average<float>, Along::kRows, TileShape<3, 7, 3, 2>, 1>(queue, "one team");
}
