// cooperative_reduce for many shapes, teams, types and operators, beside a caller's own local
// memory.
#include <cstdio>
#include <dpreduce/cooperative.hpp>
#include <dpreduce/ops/arg_extreme.hpp>
#include <sycl/sycl.hpp>

using namespace dpreduce;
using Add = Combine<float, Plus>;

template <class Reduce>
constexpr bool sliced(u32 rows, u32 columns, u32 active) {
  return Reduce::Slice::kRows == rows && Reduce::Slice::kColumns == columns &&
         Reduce::kActiveTeams == active;
}
static_assert(sliced<cooperative_reduce<Add, TileShape<8, 32>, 4>>(2, 32, 4), "rows come first");
static_assert(sliced<cooperative_reduce<Add, TileShape<2, 64>, 8>>(1, 16, 8), "then columns");
static_assert(sliced<cooperative_reduce<Add, TileShape<3, 48>, 4>>(3, 16, 3), "16 at the least");
static_assert(cooperative_reduce<Add, TileShape<8, 32, 2, 3>, 4>::kBarriers == 6);
static_assert(cooperative_reduce<Add, TileShape<8, 32, 2, 3>, 4>::kLocalBytes == 4 * 16 * 96 * 4);
static_assert(cooperative_reduce<Add, TileShape<8, 5, 2, 3>, 1>::kBarriers == 0);
static_assert(cooperative_reduce<Add, TileShape<8, 5, 2, 3>, 1>::kLocalBytes == 0);

template <class State>
State partial(u32 team, u32 element) {
  const int value = (element * 7 + team * team * 3 + element / 16 * team) % 11 - 5;
  if constexpr (std::is_arithmetic_v<State>) {
    return value;
  } else {
    return {static_cast<float>(value), team};
  }
}

template <class State>
i64 outcome(const State& state) {
  if constexpr (std::is_arithmetic_v<State>) {
    return state;
  } else {
    return state.index;
  }
}

template <class Op, class Shape, u32 Teams>
void check(sycl::queue& queue, const char* name) {
  using Reduce = cooperative_reduce<Op, Shape, Teams>;
  using State = typename Reduce::State;
  constexpr u32 kItems = Teams * Shape::kSubGroups * target::kSubGroupSize, kGuard = 0xdeadbeef;
  constexpr u32 kPitch = Shape::kAcross * Shape::kColumns,
                kCount = Shape::kDown * Shape::kRows * kPitch;
  constexpr u32 kWords = Reduce::kLocalBytes / 4;
  struct Cell {
    i64 outcome;
    u32 writers;
  };
  // The last cell counts the damaged words of local memory.
  Cell* const cells = sycl::malloc_shared<Cell>(kCount + 1, queue);
  std::fill_n(cells, kCount + 1, Cell{});
  queue.submit([&](sycl::handler& handler) {
    const sycl::local_accessor<u32> local(kWords + 2 * kItems, handler);
    const auto kernel = [=](sycl::nd_item<1>) [[sycl::reqd_sub_group_size(target::kSubGroupSize)]] {
      const u32 before = target::item(), after = before + kItems + kWords;
      local[before] = local[after] = kGuard;
      const Reduce reduce;
      const u32 corner = reduce.tile_row() * kPitch + reduce.tile_column();
      typename Reduce::Tile tile;
      typename Reduce::Slice slice;
      for (u32 i = 0; i < tile.kPerItem; ++i) {
        tile.values[i] =
            partial<State>(reduce.team(), corner + tile.row(i) * kPitch + tile.column(i));
      }
      reduce(slice, tile, &local[0], kItems * 4, 3);
      for (u32 i = 0; i < slice.kPerItem; ++i) {
        if (!reduce.active() || !slice.holds(i)) continue;
        Cell& cell = cells[corner + (reduce.slice_row() + slice.row(i)) * kPitch +
                           reduce.slice_column() + slice.column(i)];
        cell.outcome = outcome(slice.values[i]);
        target::Atomics::add(&cell.writers, 1u);
      }
      target::barrier();
      if (local[before] != kGuard || local[after] != kGuard)
        target::Atomics::add(&cells[kCount].writers, 1u);
    };
    handler.parallel_for(sycl::nd_range<1>(kItems, kItems), kernel);
  });
  queue.wait_and_throw();

  u32 faults = cells[kCount].writers;
  for (u32 element = 0; element < kCount; ++element) {
    State want = partial<State>(0, element);
    for (u32 team = 1; team < Teams; ++team) Op::merge(want, partial<State>(team, element));
    faults += cells[element].writers != 1 || cells[element].outcome != outcome(want);
  }
  std::printf("%s: %u faults\n", name, faults);
  sycl::free(cells, queue);
}

int main() {
  sycl::queue queue;
  check<Add, TileShape<8, 32, 2, 2>, 4>(queue, "rows");
  check<Combine<i64, Times>, TileShape<2, 64, 1, 2>, 8>(queue, "rows and columns");
  check<Combine<i8, Order<false>>, TileShape<3, 48, 3, 1>, 2>(queue, "slices of 24");
  check<Combine<float, Order<true>>, TileShape<3, 48>, 4>(queue, "one idle team");
  check<ArgMax<float>, TileShape<2, 16>, 16>(queue, "mostly idle teams");
  check<Add, TileShape<3, 7, 2, 2>, 1>(queue, "one team");
}
