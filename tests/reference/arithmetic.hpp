// What the references of the operations share.
#pragma once

#include <vector>

#include "gatefold/activation.hpp"
#include "reference/tensor.hpp"

namespace gatefold::reference {

/// Whether the function makes one value of two.
constexpr bool takes_pairs(Activation function) {
  return function == Activation::swiglu || function == Activation::clamped_swiglu;
}

/// NaN gives NaN, in both.
double activate(Activation function, double x, double slope = 0);
double activate_pair(Activation function, const SwigluClamp& clamp, double gate, double up);

/// A dense copy of a [K, N] tensor, to be multiplied from the left many times.
class Matrix {
 public:
  explicit Matrix(const Tensor& tensor);

  /// [K] to [N], in double precision.
  [[nodiscard]] std::vector<double> multiply(const std::vector<double>& row) const;
  /// [N] to [K].
  [[nodiscard]] std::vector<double> multiply_transposed(const std::vector<double>& row) const;

 private:
  std::size_t columns_;
  std::vector<float> values_;  ///< Exact for every floating storage type.
};

}  // namespace gatefold::reference
