#include <algorithm>

#include "gatefold/gemm.hpp"
#include "reference/accuracy.hpp"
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
};

Probe block_probe(const HostGroup& group, std::int64_t row, std::int64_t rows, std::int64_t column,
                  std::int64_t columns) {
  reference::Product block{.a = group.product.a.sliced(0, row, rows), .b = group.product.b.sliced(1, column, columns)};
  if (group.product.c.present()) block.c = group.product.c.sliced(0, row, rows).sliced(1, column, columns);
  return {group.d.sliced(0, row, rows).sliced(1, column, columns),
          [block, rows] { return reference::gemm_rows(block, spread(rows, rows)); }};
}

/// Large problems get three blocks along the diagonal of a few groups.
std::vector<Probe> gemm_probes(std::vector<HostGroup> groups) {
  std::erase_if(groups, [](const HostGroup& group) { return group.d.elements() == 0; });
  double work = 0;
  for (const auto& [product, d] : groups) {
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

std::vector<HostGroup> build_ragged(Workload& workload, RandomTensors& random, const GemmProblem& problem,
                                    DataType type) {
  const std::int64_t count = std::ssize(problem.groups);
  const std::int64_t n = problem.groups[0][1];
  const std::int64_t k = problem.groups[0][2];
  std::vector<double> ends;
  std::int64_t m = 0;
  for (const auto& sizes : problem.groups) ends.push_back(static_cast<double>(m += sizes[0]));

  const reference::Tensor a = random.symmetric("a", {m, k});
  const reference::Tensor b =
      problem.b_is_kn ? random.symmetric("b", {count, k, n}) : random.symmetric("b", {count, n, k}).transposed(1, 2);
  const reference::Tensor c = problem.has_c ? random.symmetric("c", {m, n}) : reference::Tensor{};
  DeviceArrays& arrays = workload.arrays;
  const RaggedGemm product{.a = arrays.upload("a", a),
                           .b = arrays.upload("b", b),
                           .offsets = arrays.upload("offsets", {DataType::i32, {count}, ends}),
                           .c = arrays.upload("c", c),
                           .d = arrays.allocate("d", type, {m, n})};
  workload.outputs = {product.d};
  workload.call = [product](Stream& on, std::span<const Call> calls) { grouped_gemm(on, product, calls[0]); };

  std::vector<HostGroup> groups;
  for (std::int64_t g = 0, first = 0; g < count; first += problem.groups[g++][0]) {
    const auto own_rows = [&](const auto& all) { return all.sliced(0, first, problem.groups[g][0]); };
    groups.push_back({{.a = own_rows(a), .b = b.at(g), .c = c.present() ? own_rows(c) : c}, own_rows(product.d)});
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
  workload.expect(gemm_probes(problem.ragged ? build_ragged(workload, random, problem, type)
                                             : build_listed(workload, random, problem, type, stream.context())));
  workload.parts = {{"", prefer}};
  for (const auto& sizes : problem.groups) {
    workload.tolerance = std::max(workload.tolerance, reference::tolerance(type, sizes[2]));
  }
  return workload;
}

}  // namespace gatefold::cli
