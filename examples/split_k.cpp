// A SYCL kernel of your own on top of dpreduce's cooperative_reduce: C = relu(A B), with K split
// over four teams of each work-group. docs/cooperative.md says how to build and run it.
#include <cstdio>
#include <dpreduce/cooperative.hpp>
#include <sycl/sycl.hpp>

constexpr unsigned kTeams = 4, kWidth = dpreduce::target::kSubGroupSize;
// A team is two sub-groups side by side, each with a tile of 8 x 16.
using Shape = dpreduce::TileShape<8, 16, 1, 2>;
using Reduce =
    dpreduce::cooperative_reduce<dpreduce::Combine<float, dpreduce::Plus>, Shape, kTeams>;

constexpr unsigned kRows = 64, kColumns = Shape::kAcross * Shape::kColumns, kDepth = 1001;

void multiply(sycl::queue& queue, const float* a, const float* b, float* c) {
  // Host code cannot see that an NVIDIA GPU's kernel has wider sub-groups.
  const unsigned width = queue.get_backend() == sycl::backend::ext_oneapi_cuda ? 32 : kWidth;
  const unsigned items = kTeams * Shape::kSubGroups * width;
  const sycl::nd_range<1> range(kRows / Shape::kRows * items, items);
  queue.submit([&](sycl::handler& handler) {
    const sycl::local_accessor<unsigned> local(Reduce::kLocalBytes / 4, handler);
    handler.parallel_for(range, [=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(kWidth)]] {
      const Reduce reduce;
      unsigned top = item.get_group(0) * Shape::kRows + reduce.tile_row();
      unsigned left = reduce.tile_column();

      Reduce::Tile tile{};
      for (unsigned k = reduce.team(); k < kDepth; k += kTeams) {
        for (unsigned i = 0; i < tile.kPerItem; ++i) {
          tile.values[i] +=
              a[(top + tile.row(i)) * kDepth + k] * b[k * kColumns + left + tile.column(i)];
        }
      }

      Reduce::Slice slice;
      reduce(slice, tile, &local[0]);

      if (!reduce.active()) return;
      top += reduce.slice_row();
      left += reduce.slice_column();
      for (unsigned i = 0; i < slice.kPerItem; ++i) {
        if (!slice.holds(i)) continue;
        c[(top + slice.row(i)) * kColumns + left + slice.column(i)] =
            sycl::max(slice.values[i], 0.f);
      }
    });
  });
}

int main() {
  sycl::queue queue;
  float* const a = sycl::malloc_shared<float>(kRows * kDepth, queue);
  float* const b = sycl::malloc_shared<float>(kDepth * kColumns, queue);
  float* const c = sycl::malloc_shared<float>(kRows * kColumns, queue);
  // Small whole numbers, so that the order of the additions cannot matter.
  for (unsigned i = 0; i < kRows * kDepth; ++i) a[i] = i * i % 17 - 8.f;
  for (unsigned i = 0; i < kDepth * kColumns; ++i) b[i] = i * i % 19 - 9.f;
  queue.fill(c, -1.f, kRows * kColumns).wait();

  multiply(queue, a, b, c);
  queue.wait_and_throw();

  unsigned wrong = 0;
  for (unsigned i = 0; i < kRows * kColumns; ++i) {
    float sum = 0;
    for (unsigned k = 0; k < kDepth; ++k)
      sum += a[i / kColumns * kDepth + k] * b[k * kColumns + i % kColumns];
    wrong += c[i] != std::max(sum, 0.f);
  }
  std::printf("%u of %u values are wrong\n", wrong, kRows * kColumns);
  for (float* memory : {a, b, c}) sycl::free(memory, queue);
  return wrong != 0;
}
