#include <algorithm>

#include "device_arrays.hpp"
#include "gatefold/gemm.hpp"
#include "reference/gemm.hpp"
#include "refuse.hpp"
#include "run/run.hpp"

namespace gatefold::cli {
namespace {

struct GemmTypes {
  DataType input;
  DataType output;
};

GemmTypes choose_types(const TensorFiles& files, const std::string& first_operand, const RunGemmOptions& options) {
  const DataType input = options.type.value_or(files.floating_type(first_operand));
  return {input, options.output_type.value_or(input)};
}

bool looks_like_operand(std::string_view text) {
  const LooseName name(text);
  return name.varies(
             {"a", "b", "c", "bias", "biases", "offset", "offsets", "offs", "gather", "scatter", "scale", "scales"}) ||
         name.is({"alpha", "beta", "residual"}) || name.starts_with({"rowscale", "groupsize", "groupoffset"});
}

/// A as [M, K] and B as [K, N] or [G, K, N], however they are stored.
reference::Product load_factors(const TensorFiles& files, const std::string& suffix, bool grouped, DataType type,
                                const RunGemmOptions& options) {
  const std::string_view a_axes = options.transpose_a ? "[K, M]" : "[M, K]";
  const std::string b_axes = fmt::format("[{}{}]", grouped ? "G, " : "", options.transpose_b ? "N, K" : "K, N");
  const int matrix_axis = grouped ? 1 : 0;

  Tensor a = files.load("a" + suffix, type, files.shape("a" + suffix, 2, a_axes), a_axes);
  if (options.transpose_a) a = a.transposed(0, 1);
  Shape b_shape = files.shape("b" + suffix, matrix_axis + 2, b_axes);
  b_shape[matrix_axis + (options.transpose_b ? 1 : 0)] = a.size(1);
  Tensor b = files.load("b" + suffix, type, b_shape, b_axes);
  if (options.transpose_b) b = b.transposed(matrix_axis, matrix_axis + 1);
  return {.a = a, .b = b};
}

void check_routing(const reference::Product& product) {
  const std::int64_t rows = product.rows();
  check_range("offsets", product.offsets, 0, rows, "the rows of d");
  check_range("gather", product.gather, 0, product.a.size(0) - 1, "the last row of a");
  check_range("scatter", product.scatter, 0, rows - 1, "the last row of d");
  const std::vector<double> ends = product.offsets.present() ? product.offsets.values() : std::vector<double>{};
  if (const auto fall = std::ranges::is_sorted_until(ends); fall != ends.end()) {
    refuse("offsets[{}] is {}, less than the {} before it; offsets are cumulative", fall - ends.begin(), *fall,
           fall[-1]);
  }
  if (!product.scatter.present()) return;
  std::vector<double> targets = product.scatter.values();
  std::ranges::sort(targets);
  if (const auto twice = std::ranges::adjacent_find(targets); twice != targets.end()) {
    refuse("scatter holds {} twice, but its rows must be distinct", *twice);
  }
}

reference::Product load_ragged(const TensorFiles& files, GemmTypes types, const RunGemmOptions& options) {
  const bool grouped = files.has("offsets") || files.shape("b").size() > 2;
  reference::Product product = load_factors(files, "", grouped, types.input, options);
  if (!grouped) product.b = product.b.with_layout(product.b.view().with_leading_axis());
  const std::int64_t groups = product.b.size(0);
  const std::int64_t columns = product.b.size(2);
  if (options.activation == Activation::swiglu && columns % 2 != 0) {
    refuse("--activation swiglu needs an even number of columns, but b has {}", columns);
  }
  product.activation = options.activation;

  if (groups != 1 || files.has("offsets")) product.offsets = files.load("offsets", DataType::i32, {groups}, "[G]");
  if (files.has("gather")) product.gather = files.load("gather", DataType::i32, files.shape("gather", 1, "[M]"), "[M]");
  const std::int64_t rows = product.rows();
  product.scatter = files.load_optional("scatter", DataType::i32, {rows}, "[M]");
  product.row_scale = files.load_optional("row_scale", DataType::f32, {rows}, "[M]");
  product.c = files.load_optional("c", types.output, {rows, columns}, "[M, N]");
  if (groups == 1 && files.has("bias") && files.shape("bias").size() == 1) {
    const Tensor bias = files.load_unconverted("bias", {columns}, "[N]");
    product.bias = bias.with_layout(bias.view().with_leading_axis());
  } else {
    product.bias = files.load_unconverted("bias", {groups, columns}, "[G, N]");
  }
  check_routing(product);
  return product;
}

std::vector<NamedTensor> run_ragged(const TensorFiles& files, const RunGemmOptions& options, const Target& target) {
  const GemmTypes types = choose_types(files, "a", options);
  const TensorNames taken{"a", "b", "c", "bias", "offsets", "gather", "scatter", "row_scale"};
  refuse_strays(files, taken, looks_like_operand,
                fmt::format("a plain or ragged GEMM takes {}", fmt::join(taken, ", ")));
  const reference::Product host = load_ragged(files, types, options);
  announce(files, taken,
           fmt::format("GEMM in {}: groups {}, M {}, N {}, K {}", to_string(types.input), host.b.size(0), host.rows(),
                       host.b.size(2), host.b.size(1)));
  Stream stream{Context(target.device)};
  DeviceArrays arrays(stream);
  const RaggedGemm product{.a = arrays.upload("a", host.a),
                           .b = arrays.upload("b", host.b),
                           .offsets = arrays.upload("offsets", host.offsets),
                           .c = arrays.upload("c", host.c),
                           .d = arrays.allocate("d", types.output, {host.rows(), host.output_columns()}),
                           .bias = arrays.upload("bias", host.bias),
                           .gather = arrays.upload("gather", host.gather),
                           .scatter = arrays.upload("scatter", host.scatter),
                           .row_scale = arrays.upload("row_scale", host.row_scale),
                           .alpha = options.alpha,
                           .beta = options.beta,
                           .activation = options.activation};
  grouped_gemm(stream, product, {.prefer = target.prefer});
  return {fetch(stream, "d", product.d)};
}

std::vector<NamedTensor> run_listed(const TensorFiles& files, int count, const RunGemmOptions& options,
                                    const Target& target) {
  if (options.activation != Activation::none) refuse("--activation is for a, b and offsets, not for a0, b0, ...");
  TensorNames taken;
  for (int i = 0; i < count; ++i) {
    for (const char* operand : {"a", "b", "c"}) taken.insert(operand + std::to_string(i));
  }
  refuse_strays(files, taken, looks_like_operand, "listed group N takes aN and bN, and with them cN");
  const GemmTypes types = choose_types(files, "a0", options);
  announce(files, taken, fmt::format("listed GEMM in {}: groups {}", to_string(types.input), count));
  Stream stream{Context(target.device)};
  DeviceArrays arrays(stream);
  std::vector<Gemm> groups;
  for (int i = 0; i < count; ++i) {
    const std::string number = std::to_string(i);
    const reference::Product host = load_factors(files, number, false, types.input, options);
    const Shape result{host.rows(), host.output_columns()};
    groups.push_back(
        {.a = arrays.upload("a" + number, host.a),
         .b = arrays.upload("b" + number, host.b),
         .c = arrays.upload("c" + number, files.load_optional("c" + number, types.output, result, "[M, N]")),
         .d = arrays.allocate("d" + number, types.output, result),
         .alpha = options.alpha,
         .beta = options.beta});
  }
  grouped_gemm(stream, groups, {.prefer = target.prefer});
  std::vector<NamedTensor> results;
  for (const Gemm& group : groups) results.push_back(fetch(stream, fmt::format("d{}", results.size()), group.d));
  return results;
}

}  // namespace

std::vector<NamedTensor> run_gemm(const TensorFiles& files, const RunGemmOptions& options, const Target& target) {
  if (files.has("a") && files.has("a0")) refuse("both a and a0 are given; a GEMM is either ragged or listed");
  const int listed = files.has("a") ? 0 : std::max(files.count_numbered("a"), files.count_numbered("b"));
  return listed > 0 ? run_listed(files, listed, options, target) : run_ragged(files, options, target);
}

}  // namespace gatefold::cli
