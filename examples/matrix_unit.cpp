// A SYCL kernel of your own on dpreduce's matrix instruction and cooperative_reduce: C = relu(A B)
// for float16, with K split over four teams. docs/cooperative.md says how to build and run it.
#include <cstdio>
#include <dpreduce/cooperative.hpp>
#include <dpreduce/matrix.hpp>
#include <sycl/sycl.hpp>

namespace matrix = dpreduce::matrix;
using matrix::Sums;

// A team is one sub-group, with the sums of four instructions side by side.
constexpr unsigned kTeams = 4, kTiles = 4, kWidth = dpreduce::target::kSubGroupSize;
// To the helper, each instruction's sums are one row. So team t ends up with those of instruction
// t, and each item with the very elements that it had.
using Shape = dpreduce::TileShape<kTiles, matrix::kRows * matrix::kColumns, 1, 1>;
using Reduce =
    dpreduce::cooperative_reduce<dpreduce::Combine<float, dpreduce::Plus>, Shape, kTeams>;

constexpr unsigned kRows = 64, kColumns = kTiles * matrix::kColumns, kDepth = 1008;

void multiply(sycl::queue& queue, const sycl::half* a, const sycl::half* b, float* c) {
  // Host code cannot see that an NVIDIA GPU's kernel has wider sub-groups.
  const unsigned width = queue.get_backend() == sycl::backend::ext_oneapi_cuda ? 32 : kWidth;
  const unsigned items = kTeams * width;
  const sycl::nd_range<1> range(kRows / matrix::kRows * items, items);
  queue.submit([&](sycl::handler& handler) {
    const sycl::local_accessor<unsigned> local(Reduce::kLocalBytes / 4, handler);
    handler.parallel_for(range, [=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(kWidth)]] {
      const Reduce reduce;
      const unsigned top = item.get_group(0) * matrix::kRows;
      const auto bits = [](sycl::half x) { return sycl::bit_cast<unsigned short>(x); };

      Sums sums[kTiles] = {};
      for (unsigned k = reduce.team() * matrix::kDepth; k < kDepth; k += kTeams * matrix::kDepth) {
        matrix::Left left;
        left.fill(
            [&](unsigned i) { return bits(a[(top + left.row(i)) * kDepth + k + left.step(i)]); });
        for (unsigned t = 0; t < kTiles; ++t) {
          const sycl::half* const corner = b + k * kColumns + t * matrix::kColumns;
          matrix::Right right;
          right.fill(
              [&](unsigned i) { return bits(corner[right.step(i) * kColumns + right.column(i)]); });
          matrix::multiply_add<dpreduce::Half>(sums[t], left, right);
        }
      }

      Reduce::Slice slice;
      reduce(slice, sycl::bit_cast<Reduce::Tile>(sums), &local[0]);

      float* const corner = c + top * kColumns + reduce.team() * matrix::kColumns;
      for (unsigned i = 0; i < Sums::kPerItem; ++i) {
        corner[Sums::row(i) * kColumns + Sums::column(i)] = sycl::max(slice.values[i], 0.f);
      }
    });
  });
}

int main() {
  sycl::queue queue;
  sycl::half* const a = sycl::malloc_shared<sycl::half>(kRows * kDepth, queue);
  sycl::half* const b = sycl::malloc_shared<sycl::half>(kDepth * kColumns, queue);
  float* const c = sycl::malloc_shared<float>(kRows * kColumns, queue);
  // Small whole numbers, so that the order of the additions cannot matter.
  for (unsigned i = 0; i < kRows * kDepth; ++i) a[i] = i * i % 13 - 6.f;
  for (unsigned i = 0; i < kDepth * kColumns; ++i) b[i] = i * i % 11 - 5.f;
  queue.fill(c, -1.f, kRows * kColumns).wait();

  multiply(queue, a, b, c);
  queue.wait_and_throw();

  unsigned wrong = 0;
  for (unsigned row = 0; row < kRows; ++row) {
    for (unsigned column = 0; column < kColumns; ++column) {
      float sum = 0;
      for (unsigned k = 0; k < kDepth; ++k)
        sum += float{a[row * kDepth + k]} * float{b[k * kColumns + column]};
      wrong += c[row * kColumns + column] != std::max(sum, 0.f);
    }
  }
  std::printf("%u of %u values are wrong\n", wrong, kRows * kColumns);
  for (void* memory : std::initializer_list<void*>{a, b, c}) sycl::free(memory, queue);
  return wrong != 0;
}
