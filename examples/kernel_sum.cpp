// A Gaussian kernel sum on top of dpreduce's reducing epilogue:
//   sums[i] = the sum over j of weights[j] * exp(-|targets[i] - sources[j]|^2 / (2 * width^2))
// The matrix of distances is never stored. docs/cooperative.md says how to build and run it.
#include <cmath>
#include <cstdio>
#include <dpreduce/epilogue.hpp>
#include <dpreduce/team_product.hpp>
#include <random>
#include <sycl/sycl.hpp>

using namespace dpreduce;
using Add = Combine<float, Plus>;
// Four teams share the coordinates. Each is two sub-groups side by side, with tiles of 8 x 16.
using Split = cooperative_reduce<Add, TileShape<8, 16, 1, 2>, 4>;
using RowSums = reducing_epilogue<Split, Add, Along::kRows>;

// No size needs to be a multiple of the tile's.
constexpr i64 kTargets = 203, kSources = 1001, kCoordinates = 37;
constexpr float kWidth = 1.5f, kScale = -1 / (2 * kWidth * kWidth);

void kernel_sum(sycl::queue& queue, const float* targets, const float* sources,
                const float* weights, float* sums) {
  const auto target_at = [=](i64 row, i64 k) { return targets[row * kCoordinates + k]; };
  const auto source_at = [=](i64 k, i64 column) { return sources[column * kCoordinates + k]; };
  // Unlike a product and two norms, differences keep their digits far from the origin.
  const auto squared_difference = [](float a, float b) { return (a - b) * (a - b); };
  const auto gaussian = [=](float squared_distance, i64, i64 column) {
    return weights[column] * sycl::exp(kScale * squared_distance);
  };

  // Each work-group takes a block of rows, and walks along it tile by tile.
  const size_t groups = (kTargets + RowSums::kRows - 1) / RowSums::kRows;
  const size_t items = RowSums::items(queue.get_device());
  const sycl::nd_range<1> range(groups * items, items);
  queue.submit([&](sycl::handler& handler) {
    const sycl::local_accessor<u32> local(RowSums::kLocalBytes / 4, handler);
    handler.parallel_for(
        range, [=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(target::kSubGroupSize)]] {
          const Split split;
          RowSums epilogue(split, &local[0]);
          const i64 top = item.get_group(0) * RowSums::kRows;
          for (i64 left = 0; left < kSources; left += RowSums::kColumns) {
            const TilePlace place{top, left, kTargets, kSources};
            const Split::Tile share =
                team_product(split, place, kCoordinates, target_at, source_at, squared_difference);
            epilogue.add(share, place, gaussian);
          }
          epilogue.finish([=](i64 row, float sum) { sums[row] = sum; });
        });
  });
}

double exact_sum(const float* point, const float* sources, const float* weights) {
  double sum = 0;
  for (i64 j = 0; j < kSources; ++j) {
    double squared_distance = 0;
    for (i64 k = 0; k < kCoordinates; ++k) {
      squared_distance += std::pow(double{point[k]} - sources[j * kCoordinates + k], 2);
    }
    sum += weights[j] * std::exp(kScale * squared_distance);
  }
  return sum;
}

int main() {
  sycl::queue queue;
  std::mt19937 engine;
  const auto random_array = [&](i64 count) {
    float* const array = sycl::malloc_shared<float>(count, queue);
    std::generate_n(array, count, [&] { return std::uniform_real_distribution<float>()(engine); });
    return array;
  };
  float* const targets = random_array(kTargets * kCoordinates);
  float* const sources = random_array(kSources * kCoordinates);
  float* const weights = random_array(kSources);
  float* const sums = random_array(kTargets);

  kernel_sum(queue, targets, sources, weights, sums);
  queue.wait_and_throw();

  int wrong = 0;
  for (i64 i = 0; i < kTargets; ++i) {
    const double exact = exact_sum(targets + i * kCoordinates, sources, weights);
    wrong += !(std::abs(sums[i] - exact) <= 2e-6 * exact);
  }
  std::printf("%d of %d sums are wrong\n", wrong, int{kTargets});
  for (float* memory : {targets, sources, weights, sums}) sycl::free(memory, queue);
  return wrong != 0;
}
