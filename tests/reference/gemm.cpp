#include "reference/gemm.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "reference/arithmetic.hpp"

namespace gatefold::reference {
namespace {

using Rows = std::vector<std::vector<double>>;

/// Converts B a panel at a time, so that its size does not matter.
Rows multiply(const Rows& a, const Tensor& b) {
  constexpr std::int64_t panel_columns = 64;
  Rows sums(a.size());
  for (std::int64_t first = 0; first < b.size(1); first += panel_columns) {
    const Matrix panel(b.sliced(1, first, std::min(panel_columns, b.size(1) - first)));
    for (std::size_t i = 0; i < a.size(); ++i) {
      const std::vector<double> part = panel.multiply(a[i]);
      sums[i].insert(sums[i].end(), part.begin(), part.end());
    }
  }
  return sums;
}

std::vector<double> input_row(const Product& product, std::int64_t row) {
  const auto source = product.gather.present() ? static_cast<std::int64_t>(product.gather.get(row)) : row;
  if (source < 0 || source >= product.a.size(0)) return std::vector<double>(product.a.size(1));
  return product.a.at(source).values();
}

void finish_row(const Product& product, std::int64_t group, std::int64_t row, const std::vector<double>& sums,
                double* out) {
  const auto linear = [&](std::int64_t column) {
    double value = product.alpha * sums[column];
    if (product.c.present() && product.beta != 0) value += product.beta * product.c.get(row, column);
    if (product.bias.present()) value += product.bias.get(group, column);
    return value;
  };
  const std::int64_t columns = product.output_columns();
  const double scale = product.row_scale.present() ? product.row_scale.get(row) : 1;
  for (std::int64_t j = 0; j < columns; ++j) {
    out[j] = scale * (takes_pairs(product.activation)
                          ? activate_pair(product.activation, product.clamp, linear(j), linear(columns + j))
                          : activate(product.activation, linear(j)));
  }
}

}  // namespace

std::int64_t Product::output_columns() const { return b.size(b.rank() - 1) / (takes_pairs(activation) ? 2 : 1); }

std::int64_t Product::destination(std::int64_t row, std::int64_t d_rows) const {
  const bool in_tail =
      offsets.present() && (offsets.size(0) == 0 || static_cast<double>(row) >= offsets.get(offsets.size(0) - 1));
  const auto target = scatter.present() ? static_cast<std::int64_t>(scatter.get(row)) : row;
  return (in_tail && !zero_tail) || target < 0 || target >= d_rows ? -1 : target;
}

std::vector<double> gemm_rows(const Product& product, std::span<const std::int64_t> rows) {
  const std::vector<double> ends =
      product.offsets.present() ? product.offsets.values() : std::vector{static_cast<double>(product.rows())};
  std::map<std::int64_t, std::vector<std::size_t>> chosen_by_group;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const auto end = std::upper_bound(ends.begin(), ends.end(), static_cast<double>(rows[i]));
    if (end != ends.end()) chosen_by_group[end - ends.begin()].push_back(i);
  }

  const std::int64_t columns = product.output_columns();
  std::vector<double> result(rows.size() * columns);
  for (const auto& [group, chosen] : chosen_by_group) {
    Rows a;
    for (const std::size_t i : chosen) a.push_back(input_row(product, rows[i]));
    const Rows sums = multiply(a, product.b.rank() == 3 ? product.b.at(group) : product.b);
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      finish_row(product, group, rows[chosen[i]], sums[i], result.data() + chosen[i] * columns);
    }
  }
  return result;
}

std::vector<double> gemm(const Product& product, const Tensor& d) {
  std::vector<std::int64_t> rows(product.rows());
  std::iota(rows.begin(), rows.end(), 0);
  const std::vector<double> computed = gemm_rows(product, rows);
  const std::int64_t columns = product.output_columns();
  std::vector<double> result = d.values();
  for (const std::int64_t row : rows) {
    const std::int64_t target = product.destination(row, d.size(0));
    if (target >= 0) std::copy_n(computed.begin() + row * columns, columns, result.begin() + target * columns);
  }
  return result;
}

}  // namespace gatefold::reference
