// What the references of the GEMM and the recurrent cells share.
#pragma once

#include <vector>

#include "gatefold/activation.hpp"
#include "reference/tensor.hpp"

namespace gatefold::reference {

/// NaN gives NaN. Of swiglu this is the first factor.
double activate(Activation function, double x, double slope = 0);

/// A dense copy of a [K, N] tensor, to be multiplied from the left many times.
class Matrix {
 public:
  explicit Matrix(const Tensor& tensor);

  /// [K] to [N], in double precision.
  [[nodiscard]] std::vector<double> multiply(const std::vector<double>& row) const;

 private:
  std::size_t columns_;
  std::vector<float> values_;  ///< Exact for every floating storage type.
};

}  // namespace gatefold::reference
