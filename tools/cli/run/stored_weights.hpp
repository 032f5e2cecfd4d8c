// The tensors that hold a matrix of weights: NAME, and for some formats NAME_scales and NAME_zeros.
#pragma once

#include <string>

#include "files/tensor_files.hpp"
#include "reference/stored_matrix.hpp"

namespace gatefold::cli {

struct WeightTensors {
  std::string name;
  WeightFormat format;
  std::string_view option;  ///< The one that names the format

  /// Those that the format can take.
  [[nodiscard]] TensorNames names() const;
  /// How many axes come before those of the depth.
  [[nodiscard]] std::size_t leading_rank(const TensorFiles& files) const;
  /// Refuses a quantised tensor whose format is `dense`. Dense weights that are narrower than `rows` keep their type.
  [[nodiscard]] DataType dense_type(const TensorFiles& files, DataType rows) const;

  /// `shape` is [G, N, K] or [N, K], and `axes` has the letter of each. `dense` is the type to read dense weights in.
  /// Refuses a K that is not whole blocks, and any tensor of the wrong shape or type.
  [[nodiscard]] reference::StoredMatrix load(const TensorFiles& files, const Shape& shape,
                                             std::vector<std::string_view> axes, DataType dense) const;
};

}  // namespace gatefold::cli
