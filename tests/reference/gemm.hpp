// The GEMMs of gatefold/gemm.hpp, in double precision.
#pragma once

#include <span>
#include <vector>

#include "gatefold/activation.hpp"
#include "reference/tensor.hpp"

namespace gatefold::reference {

/// The inputs of `gatefold::RaggedGemm`. A plain or listed product has a `b` of two axes and no `offsets`.
struct Product {
  Tensor a{};
  Tensor b{};
  Tensor offsets{};  ///< Not decreasing.
  Tensor c{};
  Tensor bias{};
  Tensor gather{};
  Tensor scatter{};
  Tensor row_scale{};
  float alpha = 1;
  float beta = 1;
  Activation activation = Activation::none;
  bool zero_tail = true;
  SwigluClamp clamp{};

  /// M
  [[nodiscard]] std::int64_t rows() const { return gather.present() ? gather.size(0) : a.size(0); }
  [[nodiscard]] std::int64_t output_columns() const;
  /// The row of D that one of the M grouped rows writes, or -1 if it writes none.
  [[nodiscard]] std::int64_t destination(std::int64_t row, std::int64_t d_rows) const;
};

/// [rows.size(), output_columns()]: the chosen ones of the M grouped rows, before `scatter`, and zeros past the last
/// offset. Reads only those rows of A and, once each, their groups of B.
std::vector<double> gemm_rows(const Product& product, std::span<const std::int64_t> rows);

/// All of D after the call, given what it held before.
std::vector<double> gemm(const Product& product, const Tensor& d);

}  // namespace gatefold::reference
