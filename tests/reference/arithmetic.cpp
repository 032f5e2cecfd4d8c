#include "reference/arithmetic.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace gatefold::reference {

double activate(Activation function, double x, double slope) {
  switch (function) {
    case Activation::swiglu:
    case Activation::clamped_swiglu:
    case Activation::none:
      break;
    case Activation::relu:
      return x < 0 ? 0 : x;
    case Activation::sigmoid:
      return 1 / (1 + std::exp(-x));
    case Activation::tanh:
      return std::tanh(x);
    case Activation::hard_sigmoid:
      return std::clamp(slope * x + 0.5, 0.0, 1.0);
    case Activation::gelu:
      return 0.5 * x * std::erfc(-x / std::numbers::sqrt2);
    case Activation::silu:
      return x / (1 + std::exp(-x));
  }
  return x;
}

double activate_pair(Activation function, const SwigluClamp& clamp, double gate, double up) {
  if (function == Activation::swiglu) return activate(Activation::silu, gate) * up;
  const double limit = clamp.limit;
  const double g = std::min(gate, limit);
  return g * activate(Activation::sigmoid, clamp.slope * g) * (std::clamp(up, -limit, limit) + 1);
}

Matrix::Matrix(const Tensor& tensor) : columns_(tensor.size(1)) {
  values_.reserve(tensor.elements());
  for (std::int64_t k = 0; k < tensor.size(0); ++k) {
    const std::vector<double> row = tensor.at(k).values();
    values_.insert(values_.end(), row.begin(), row.end());
  }
}

std::vector<double> Matrix::multiply(const std::vector<double>& row) const {
  std::vector<double> sums(columns_);
  const float* line = values_.data();
  for (const double factor : row) {
    std::transform(sums.begin(), sums.end(), line, sums.begin(),
                   [factor](double sum, double weight) { return sum + factor * weight; });
    line += sums.size();
  }
  return sums;
}

std::vector<double> Matrix::multiply_transposed(const std::vector<double>& row) const {
  std::vector<double> result(values_.size() / columns_);
  for (std::size_t k = 0; k < result.size(); ++k) {
    result[k] = std::transform_reduce(row.begin(), row.end(), &values_[k * columns_], 0.0);
  }
  return result;
}

}  // namespace gatefold::reference
