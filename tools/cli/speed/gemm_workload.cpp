#include <algorithm>
#include <cmath>

#include "gatefold/gemm.hpp"
#include "reference/accuracy.hpp"
#include "reference/arithmetic.hpp"
#include "reference/formats.hpp"
#include "reference/gemm.hpp"
#include "speed/workload.hpp"

namespace gatefold::cli {
namespace {

constexpr std::int64_t group_alignment_bytes = 256;
/// Problems within both limits are checked in full.
constexpr double max_fully_checked_work = 1e8;
constexpr std::int64_t max_fully_checked_groups = 256;
constexpr std::int64_t sampled_groups = 8;
constexpr std::int64_t sampled_rows = 40;
constexpr std::int64_t sampled_columns = 80;

/// One group's operands on the host, and its result on the device.
struct HostGroup {
  reference::Product product;
  View d;
  reference::StoredMatrix packed_b{};  ///< If present, instead of the product's `b`.
};

/// A block of `a b + c`.
std::vector<double> linear_block(const HostGroup& group, std::int64_t row, std::int64_t rows, std::int64_t column,
                                 std::int64_t columns) {
  reference::Product block{.a = group.product.a.sliced(0, row, rows),
                           .b = group.packed_b.present() ? group.packed_b.decoded(column, columns)
                                                         : group.product.b.sliced(1, column, columns)};
  if (group.product.c.present()) block.c = group.product.c.sliced(0, row, rows).sliced(1, column, columns);
  return reference::gemm_rows(block, spread(rows, rows));
}

Probe block_probe(const HostGroup& group, std::int64_t row, std::int64_t rows, std::int64_t column,
                  std::int64_t columns) {
  const auto expected = [=] {
    const Activation function = group.product.activation;
    std::vector<double> values = linear_block(group, row, rows, column, columns);
    if (reference::takes_pairs(function)) {
      const std::vector<double> up = linear_block(group, row, rows, group.d.sizes[1] + column, columns);
      for (std::size_t i = 0; i < up.size(); ++i) values[i] = reference::activate_pair(function, {}, values[i], up[i]);
    } else {
      for (double& value : values) value = reference::activate(function, value);
    }
    return values;
  };
  return {group.d.sliced(0, row, rows).sliced(1, column, columns), expected};
}

/// Large problems get three blocks along the diagonal of a few groups.
std::vector<Probe> gemm_probes(std::vector<HostGroup> groups) {
  std::erase_if(groups, [](const HostGroup& group) { return group.d.elements() == 0; });
  double work = 0;
  for (const auto& [product, d, packed_b] : groups) {
    // Converting an element of A, B or D costs about as much as ten multiply-adds.
    work += (d.sizes[0] + 10.0) * (d.sizes[1] + 10.0) * (product.a.size(1) + 10.0);
  }
  std::vector<Probe> probes;
  if (work <= max_fully_checked_work && std::ssize(groups) <= max_fully_checked_groups) {
    for (const HostGroup& group : groups)
      probes.push_back(block_probe(group, 0, group.d.sizes[0], 0, group.d.sizes[1]));
    return probes;
  }
  for (const std::int64_t index : spread(std::ssize(groups), sampled_groups)) {
    const auto& sizes = groups[index].d.sizes;
    const std::int64_t rows = std::min(sampled_rows, sizes[0]);
    const std::int64_t columns = std::min(sampled_columns, sizes[1]);
    for (const int halves : {0, 1, 2}) {
      probes.push_back(
          block_probe(groups[index], (sizes[0] - rows) * halves / 2, rows, (sizes[1] - columns) * halves / 2, columns));
    }
  }
  return probes;
}

reference::Tensor offsets_of(const GemmProblem& problem) {
  std::vector<double> ends;
  std::int64_t m = 0;
  for (const auto& sizes : problem.groups) ends.push_back(static_cast<double>(m += sizes[0]));
  return {DataType::i32, {std::ssize(ends)}, ends};
}

std::vector<HostGroup> build_ragged(Workload& workload, RandomTensors& random, const GemmProblem& problem,
                                    DataType type, Stream& stream) {
  const reference::Tensor offsets = offsets_of(problem);
  const std::int64_t count = offsets.size(0);
  const auto m = static_cast<std::int64_t>(offsets.get(count - 1));
  const std::int64_t n = problem.groups[0][1];
  const std::int64_t k = problem.groups[0][2];

  // An activation needs sums near one.
  const double bound = problem.activation == Activation::none || k == 0 ? 1 : 3 / std::sqrt(static_cast<double>(k));
  const reference::Tensor a = random.symmetric("a", {m, k});
  reference::Tensor b;
  reference::StoredMatrix stored;
  std::optional<PackedMatrix> packed;
  if (problem.weights) {
    stored = random.stored("b", *problem.weights, {count, n, k});
    packed = upload_and_pack(stream, stored);
  } else {
    b = problem.b_is_kn ? random.symmetric("b", {count, k, n}, bound)
                        : random.symmetric("b", {count, n, k}, bound).transposed(1, 2);
  }
  const reference::Tensor c = problem.has_c ? random.symmetric("c", {m, n}) : reference::Tensor{};
  DeviceArrays& arrays = workload.arrays;
  const RaggedGemm product{.a = arrays.upload("a", a),
                           .b = arrays.upload("b", b),
                           .offsets = count == 1 ? View{} : arrays.upload("offsets", offsets),
                           .c = arrays.upload("c", c),
                           .d = arrays.allocate("d", type, {m, reference::takes_pairs(problem.activation) ? n / 2 : n}),
                           .activation = problem.activation};
  workload.outputs = {product.d};
  workload.call = [product, packed](Stream& on, std::span<const Call> calls) {
    RaggedGemm whole = product;
    if (packed) whole.packed_b = &*packed;
    grouped_gemm(on, whole, calls[0]);
  };

  std::vector<HostGroup> groups;
  for (std::int64_t g = 0, first = 0; g < count; first += problem.groups[g++][0]) {
    const auto own_rows = [&](const auto& all) { return all.sliced(0, first, problem.groups[g][0]); };
    groups.push_back({{.a = own_rows(a),
                       .b = b.present() ? b.at(g) : b,
                       .c = c.present() ? own_rows(c) : c,
                       .activation = problem.activation},
                      own_rows(product.d),
                      stored.sliced(g, 1)});
  }
  return groups;
}

/// `dy' a` for each group's rows.
std::vector<HostGroup> build_weight_gradient(Workload& workload, RandomTensors& random, const GemmProblem& problem,
                                             DataType type) {
  const reference::Tensor offsets = offsets_of(problem);
  const reference::Shape result{offsets.size(0), problem.groups[0][1], problem.groups[0][2]};
  const auto m = static_cast<std::int64_t>(offsets.get(result[0] - 1));
  const reference::Tensor dy = random.symmetric("dy", {m, result[1]}).transposed(0, 1);
  const reference::Tensor a = random.symmetric("a", {m, result[2]});
  const reference::Tensor c = problem.has_c ? random.symmetric("c", result) : reference::Tensor{};
  DeviceArrays& arrays = workload.arrays;
  const DepthGemm product{arrays.upload("dy", dy), arrays.upload("a", a), arrays.upload("offsets", offsets),
                          arrays.upload("c", c), arrays.allocate("d", type, result)};
  workload.outputs = {product.d};
  workload.call = [product](Stream& on, std::span<const Call> calls) { depth_gemm(on, product, calls[0]); };

  std::vector<HostGroup> groups;
  for (std::int64_t g = 0, first = 0; g < result[0]; first += problem.groups[g++][0]) {
    const std::int64_t rows = problem.groups[g][0];
    groups.push_back({{.a = dy.sliced(1, first, rows), .b = a.sliced(0, first, rows), .c = c.present() ? c.at(g) : c},
                      product.d.at(g)});
  }
  return groups;
}

/// The dense matrices of one operand, laid one after another in a buffer.
struct Packing {
  std::vector<View> layouts;
  std::int64_t elements = 0;

  void add(const Context& context, std::string_view name, DataType type, std::int64_t rows, std::int64_t columns) {
    const std::int64_t alignment = group_alignment_bytes / size_of(type);
    layouts.emplace_back(Memory{}, type, std::initializer_list<std::int64_t>{rows, columns}, elements);
    elements += (rows * columns + alignment - 1) / alignment * alignment;
    check_fits(context, name, type, {elements});
  }
};

std::vector<HostGroup> build_listed(Workload& workload, RandomTensors& random, const GemmProblem& problem,
                                    DataType type, const Context& context) {
  Packing a_packing, b_packing, d_packing;
  for (const auto& [m, n, k] : problem.groups) {
    a_packing.add(context, "a", type, m, k);
    b_packing.add(context, "b", type, problem.b_is_kn ? k : n, problem.b_is_kn ? n : k);
    d_packing.add(context, "d", type, m, n);
  }
  const reference::Tensor a = random.symmetric("a", {a_packing.elements});
  const reference::Tensor b = random.symmetric("b", {b_packing.elements});
  const reference::Tensor c = problem.has_c ? random.symmetric("c", {d_packing.elements}) : reference::Tensor{};
  DeviceArrays& arrays = workload.arrays;
  const Gemm all{arrays.upload("a", a), arrays.upload("b", b), arrays.upload("c", c),
                 arrays.allocate("d", type, {d_packing.elements})};

  std::vector<HostGroup> groups;
  std::vector<Gemm> products;
  for (std::size_t g = 0; g < problem.groups.size(); ++g) {
    const View& b_layout = b_packing.layouts[g];
    const reference::Product host{.a = a.with_layout(a_packing.layouts[g]),
                                  .b = b.with_layout(problem.b_is_kn ? b_layout : b_layout.transposed(0, 1)),
                                  .c = c.present() ? c.with_layout(d_packing.layouts[g]) : c};
    View d = d_packing.layouts[g];
    d.buffer = all.d.buffer;
    groups.push_back({host, d});
    products.push_back({host.a.view(all.a.buffer), host.b.view(all.b.buffer), host.c.view(all.c.buffer), d});
  }
  workload.outputs = {all.d};
  workload.call = [products](Stream& on, std::span<const Call> calls) { grouped_gemm(on, products, calls[0]); };
  return groups;
}

}  // namespace

Workload make_workload(Stream& stream, const GemmProblem& problem, DataType type, const Preference& prefer) {
  Workload workload(stream);
  RandomTensors random(stream.context(), type);
  workload.expect(gemm_probes(problem.weight_gradient ? build_weight_gradient(workload, random, problem, type)
                              : problem.ragged        ? build_ragged(workload, random, problem, type, stream)
                                               : build_listed(workload, random, problem, type, stream.context())));
  workload.parts = {{"", prefer}};
  for (const auto& sizes : problem.groups) {
    workload.tolerance =
        std::max(workload.tolerance, reference::tolerance(type, sizes[problem.weight_gradient ? 0 : 2]));
  }
  if (problem.weights) workload.tolerance += reference::unit_roundoff(type);  // A weight may be rounded to the type.
  return workload;
}

}  // namespace gatefold::cli
