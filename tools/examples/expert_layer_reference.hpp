// The host's side of checking `ExpertLayer`: a random router, and the layer in double precision.
#pragma once

#include <array>
#include <numeric>
#include <random>
#include <vector>

#include "reference/accuracy.hpp"
#include "reference/gemm.hpp"

namespace gatefold::examples {

/// [tokens, top_k]: distinct experts for each token, all equally likely.
inline reference::Tensor random_expert_ids(std::int64_t tokens, std::int64_t top_k, std::int64_t experts) {
  std::mt19937_64 engine(1);
  std::vector<double> pool(experts);
  std::iota(pool.begin(), pool.end(), 0);
  std::vector<double> ids;
  for (std::int64_t token = 0; token < tokens; ++token) {
    for (std::int64_t rank = 0; rank < top_k; ++rank) {
      std::swap(pool[rank], pool[rank + engine() % (experts - rank)]);
      ids.push_back(pool[rank]);
    }
  }
  return {DataType::i32, {tokens, top_k}, ids};
}

/// The layer's inputs, shaped as `ExpertLayer` takes them.
struct ExpertLayerInputs {
  reference::Tensor x, up, down, expert_ids, weights;

  /// One token's row of `y`.
  [[nodiscard]] std::vector<double> expected(std::int64_t token) const {
    constexpr std::array<std::int64_t, 1> only_row{0};
    std::vector<double> y(x.size(1));
    for (std::int64_t rank = 0; rank < expert_ids.size(1); ++rank) {
      const auto expert = static_cast<std::int64_t>(expert_ids.get(token, rank));
      const reference::Product up_projection{
          .a = x.sliced(0, token, 1), .b = up.at(expert).transposed(0, 1), .activation = Activation::swiglu};
      const reference::Tensor activations(DataType::f32, {1, down.size(2)}, gemm_rows(up_projection, only_row));
      const std::vector<double> term =
          gemm_rows(reference::Product{.a = activations, .b = down.at(expert).transposed(0, 1)}, only_row);
      for (std::size_t j = 0; j < y.size(); ++j) y[j] += weights.get(token, rank) * term[j];
    }
    return y;
  }

  /// Each of the three calls rounds its result.
  [[nodiscard]] double tolerance() const { return 3 * reference::tolerance(x.type(), x.size(1) + down.size(2)); }
};

}  // namespace gatefold::examples
