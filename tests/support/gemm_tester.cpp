#include "support/gemm_tester.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference/accuracy.hpp"
#include "reference/formats.hpp"

namespace gatefold::test {
namespace {

constexpr std::size_t most_groups_shown = 12;

std::ostream& operator<<(std::ostream& out, const GemmFormat& format) {
  return out << to_string(format.type) << " to " << to_string(format.output.value_or(format.type)) << ", "
             << (format.transpose_a ? 'T' : 'N') << (format.transpose_b ? 'T' : 'N') << ", " << format.placement
             << ", C " << std::array{"absent", "separate", "in place", "unread"}[static_cast<int>(format.c)]
             << ", seed " << format.seed
             << (format.packed ? ", B packed from " + describe_storage(*format.packed) : "");
}

std::string describe_listed(const std::vector<GemmSize>& sizes, const GemmFormat& format) {
  std::ostringstream out;
  out << "listed GEMM, " << sizes.size() << " of m x n x k:";
  for (std::size_t i = 0; i < std::min(sizes.size(), most_groups_shown); ++i) {
    out << ' ' << sizes[i].m << 'x' << sizes[i].n << 'x' << sizes[i].k;
  }
  out << '\n' << format;
  return out.str();
}

std::string describe_ragged(const RaggedSize& size, const GemmFormat& format, const Fusions& fusions) {
  std::ostringstream out;
  out << "ragged GEMM, n " << size.n << ", k " << size.k << ", tail " << size.tail_rows << ", "
      << size.group_rows.size() << " groups of rows:";
  for (std::size_t i = 0; i < std::min(size.group_rows.size(), most_groups_shown); ++i)
    out << ' ' << size.group_rows[i];
  out << '\n'
      << format << "\nactivation " << static_cast<int>(fusions.activation) << ", bias "
      << (fusions.bias ? to_string(*fusions.bias) : "absent") << (fusions.gather ? ", gather" : "")
      << (fusions.scatter ? ", scatter" : "") << (fusions.row_scale ? ", row_scale" : "")
      << (fusions.zero_tail ? "" : ", tail kept");
  return out.str();
}

/// With A in [-1, 1], this gives sums of unit variance.
double b_bound(std::int64_t k) { return 3 / std::sqrt(std::max<double>(1, static_cast<double>(k))); }

/// Sets alpha, beta and C, which is either `d` or `own_c`.
void draw_scaling(reference::Product& product, Addend addend, const Tensor& own_c, const Tensor& d, Random& random) {
  product.alpha = random.factor();
  product.beta = addend == Addend::absent ? static_cast<float>(nan) : 0;
  if (addend != Addend::absent) product.c = addend == Addend::in_place ? d : own_c;
  if (addend == Addend::separate || addend == Addend::in_place) {
    product.beta = random.factor();
    random.fill(product.c);
  }
}

}  // namespace

ListedTester::ListedTester(Stream& stream, const std::vector<GemmSize>& sizes, const GemmFormat& format,
                           std::size_t groups_per_buffer)
    : Tester(stream, describe_listed(sizes, format)) {
  Random random(format.seed);
  const DataType output = format.output.value_or(format.type);
  while (d.size() < sizes.size()) {
    std::vector<Shape> a_shapes, b_shapes, d_shapes;
    for (const auto& [m, n, k] :
         std::span(sizes).subspan(d.size(), std::min(groups_per_buffer, sizes.size() - d.size()))) {
      a_shapes.push_back({m, k});
      b_shapes.push_back({k, n});
      d_shapes.push_back({m, n});
    }
    const auto a = poisoned_list(format.type, a_shapes, format.placement, format.transpose_a);
    const auto b = poisoned_list(format.type, b_shapes, format.placement, format.transpose_b);
    const auto c = poisoned_list(output, d_shapes, format.placement);
    const auto results = poisoned_list(output, d_shapes, format.placement);
    for (std::size_t i = 0; i < results.size(); ++i) {
      products.push_back({.a = random.fill(a[i]), .b = random.fill(b[i], b_bound(b[i].size(0)))});
      d.push_back(results[i]);
      draw_scaling(products.back(), format.c, c[i], results[i], random);
    }
  }
}

std::vector<Gemm> ListedTester::arguments() {
  std::vector<Gemm> groups;
  for (std::size_t i = 0; i < d.size(); ++i) {
    const reference::Product& product = products[i];
    groups.push_back({mirror.view(product.a), mirror.view(product.b), mirror.view(product.c), mirror.view(d[i]),
                      product.alpha, product.beta, product.bias.present() ? mirror.view(product.bias.at(0)) : View(),
                      product.activation});
  }
  return groups;
}

void ListedTester::invoke(Stream& stream, const Call& call) {
  const std::vector<Gemm> groups = arguments();
  if (groups.size() == 1) {
    gemm(stream, groups.front(), call);
  } else {
    grouped_gemm(stream, groups, call);
  }
}

std::vector<Tester::Expectation> ListedTester::expectations() const {
  std::vector<Expectation> all;
  for (std::size_t i = 0; i < d.size(); ++i) {
    all.push_back({"d of group " + std::to_string(i), d[i], reference::gemm(products[i], d[i]),
                   reference::tolerance(d[i].type(), products[i].a.size(1))});
  }
  return all;
}

RaggedTester::RaggedTester(Stream& stream, const RaggedSize& size, const GemmFormat& format, const Fusions& fusions)
    : Tester(stream, describe_ragged(size, format, fusions)) {
  Random random(format.seed);
  const Placement placement = format.placement;
  const DataType output = format.output.value_or(format.type);
  const std::int64_t groups = std::ssize(size.group_rows);
  std::vector<double> ends(groups);
  std::partial_sum(size.group_rows.begin(), size.group_rows.end(), ends.begin());
  const auto used_rows = static_cast<std::int64_t>(ends.empty() ? 0 : ends.back());
  const std::int64_t rows = used_rows + size.tail_rows;

  product.activation = fusions.activation;
  product.zero_tail = fusions.zero_tail;
  product.clamp = fusions.clamp;
  product.offsets = index_tensor(ends, placement);
  product.a = poisoned(format.type, {fusions.gather ? rows / 2 + 2 : rows, size.k}, placement, format.transpose_a);
  random.fill(fusions.gather ? product.a : product.a.sliced(0, 0, used_rows));
  product.b = poisoned(format.type, {groups, size.k, size.n}, placement, format.transpose_b);
  if (fusions.bias) product.bias = poisoned(*fusions.bias, {groups, size.n}, placement);
  for (std::int64_t group = 0; group < groups; ++group) {
    if (size.group_rows[group] == 0) continue;
    random.fill(product.b.at(group), b_bound(size.k));
    if (fusions.bias) random.fill(product.bias.at(group));
  }
  if (format.packed) {
    stored_b = stored_matrix(*format.packed, {groups, size.n, size.k}, placement, random.seed());
    product.b = stored_b.decoded(0, size.n);
  }

  d = poisoned(output, {fusions.scatter ? rows + 3 : rows, product.output_columns()}, placement);
  draw_scaling(product, format.c, poisoned(output, {rows, size.n}, placement), d, random);
  if (format.c == Addend::separate) product.c.sliced(0, used_rows, size.tail_rows).fill(nan);
  if (fusions.gather) {
    std::vector<double> sources(rows);
    for (double& source : sources) source = static_cast<double>(random.between(0, product.a.size(0) - 1));
    product.gather = index_tensor(sources, placement);
  }
  if (fusions.scatter) product.scatter = index_tensor(random.distinct(rows, d.size(0)), placement);
  if (fusions.row_scale) {
    product.row_scale = poisoned(f32, {rows}, placement);
    random.fill(product.row_scale.sliced(0, 0, used_rows));
  }
}

RaggedGemm RaggedTester::arguments() {
  if (stored_b.present() && !packed_b) packed_b.emplace(stream(), stored_b.on_device(mirror.uploader()));
  return {mirror.view(product.a),
          packed_b ? View{} : mirror.view(product.b),
          mirror.view(product.offsets),
          mirror.view(product.c),
          mirror.view(d),
          mirror.view(product.bias),
          mirror.view(product.gather),
          mirror.view(product.scatter),
          mirror.view(product.row_scale),
          product.alpha,
          product.beta,
          product.activation,
          product.zero_tail,
          product.clamp,
          packed_b ? &*packed_b : nullptr};
}

std::vector<Tensor> RaggedTester::outputs() const {
  if (product.zero_tail && !product.scatter.present()) return {d};
  std::vector<Tensor> written;
  for (std::int64_t row = 0; row < product.rows(); ++row) {
    const std::int64_t target = product.destination(row, d.size(0));
    if (target >= 0) written.push_back(d.at(target));
  }
  return written;
}

std::vector<Tester::Expectation> RaggedTester::expectations() const {
  const double rounded_weights = packed_b ? reference::unit_roundoff(product.a.type()) : 0;
  return {{"d", d, reference::gemm(product, d), reference::tolerance(d.type(), product.a.size(1)) + rounded_weights}};
}

}  // namespace gatefold::test
