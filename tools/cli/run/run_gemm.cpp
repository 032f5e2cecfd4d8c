#include <algorithm>

#include "device_arrays.hpp"
#include "gatefold/gemm.hpp"
#include "reference/arithmetic.hpp"
#include "reference/gemm.hpp"
#include "refuse.hpp"
#include "run/run.hpp"
#include "run/stored_weights.hpp"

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

/// As [M, K], however it is stored.
Tensor load_a(const TensorFiles& files, const std::string& name, DataType type, const RunGemmOptions& options) {
  const std::string_view axes = options.transpose_a ? "[K, M]" : "[M, K]";
  const Tensor a = files.load(name, type, files.shape(name, 2, axes), axes);
  return options.transpose_a ? a.transposed(0, 1) : a;
}

/// A, and B as [K, N] or [G, K, N], however they are stored.
reference::Product load_factors(const TensorFiles& files, const std::string& suffix, bool grouped, DataType type,
                                const RunGemmOptions& options) {
  const std::string b_axes = fmt::format("[{}{}]", grouped ? "G, " : "", options.transpose_b ? "N, K" : "K, N");
  const int matrix_axis = grouped ? 1 : 0;

  const Tensor a = load_a(files, "a" + suffix, type, options);
  Shape b_shape = files.shape("b" + suffix, matrix_axis + 2, b_axes);
  b_shape[matrix_axis + (options.transpose_b ? 1 : 0)] = a.size(1);
  Tensor b = files.load("b" + suffix, type, b_shape, b_axes);
  if (options.transpose_b) b = b.transposed(matrix_axis, matrix_axis + 1);
  return {.a = a, .b = b};
}

void check_offsets(const Tensor& offsets, std::int64_t most, std::string_view meaning) {
  check_range("offsets", offsets, 0, most, meaning);
  const std::vector<double> ends = offsets.present() ? offsets.values() : std::vector<double>{};
  if (const auto fall = std::ranges::is_sorted_until(ends); fall != ends.end()) {
    refuse("offsets[{}] is {}, less than the {} before it; offsets are cumulative", fall - ends.begin(), *fall,
           fall[-1]);
  }
}

void check_routing(const reference::Product& product) {
  const std::int64_t rows = product.rows();
  check_offsets(product.offsets, rows, "the rows of d");
  check_range("gather", product.gather, 0, product.a.size(0) - 1, "the last row of a");
  check_range("scatter", product.scatter, 0, rows - 1, "the last row of d");
  if (!product.scatter.present()) return;
  std::vector<double> targets = product.scatter.values();
  std::ranges::sort(targets);
  if (const auto twice = std::ranges::adjacent_find(targets); twice != targets.end()) {
    refuse("scatter holds {} twice, but its rows must be distinct", *twice);
  }
}

struct RaggedOperands {
  reference::Product product;
  reference::StoredMatrix packed_b{};  ///< If present, the product's `b` has only its shape.
};

RaggedOperands load_ragged_factors(const TensorFiles& files, const WeightTensors& b, DataType type,
                                   const RunGemmOptions& options) {
  const bool grouped = files.has("offsets") || b.leading_rank(files) > 1;
  const DataType b_type = b.dense_type(files, type);
  if (!options.b_format && (b_type == type || !options.transpose_b)) {
    reference::Product product = load_factors(files, "", grouped, type, options);
    if (!grouped) product.b = product.b.with_layout(product.b.view().with_leading_axis());
    return {product};
  }
  if (!options.transpose_b) refuse("--b-format needs --transpose-b, since each format stores b as [N, K]");
  const Tensor a = load_a(files, "a", type, options);
  std::vector<std::string_view> axes{"N", "K"};
  if (grouped) axes.insert(axes.begin(), "G");
  Shape shape = files.shape("b");
  if (shape.size() < axes.size()) refuse("b is {}, but must be [{}]", shape, fmt::join(axes, ", "));
  shape.resize(axes.size());
  shape.back() = a.size(1);
  const reference::StoredMatrix stored = b.load(files, shape, axes, b_type);
  return {{.a = a, .b = {reference::dense_layout(type, {stored.groups(), a.size(1), stored.rows()}), 0}}, stored};
}

/// Adds all but the factors.
void load_fusions(const TensorFiles& files, GemmTypes types, const RunGemmOptions& options,
                  reference::Product& product) {
  const std::int64_t groups = product.b.size(0);
  const std::int64_t columns = product.b.size(2);
  if (reference::takes_pairs(options.activation) && columns % 2 != 0) {
    refuse("--activation {} needs an even number of columns, but b has {}", to_string(options.activation), columns);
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
}

std::vector<NamedTensor> run_ragged(const TensorFiles& files, const RunGemmOptions& options, const Target& target) {
  const GemmTypes types = choose_types(files, "a", options);
  const WeightTensors b{"b", options.b_format.value_or(WeightFormat::dense), "--b-format"};
  TensorNames taken{"a", "c", "bias", "offsets", "gather", "scatter", "row_scale"};
  taken.merge(b.names());
  refuse_strays(
      files, taken, looks_like_operand,
      fmt::format("a plain or ragged GEMM with --b-format {} takes {}", to_string(b.format), fmt::join(taken, ", ")));
  auto [host, stored_b] = load_ragged_factors(files, b, types.input, options);
  load_fusions(files, types, options, host);
  announce(files, taken,
           fmt::format("GEMM in {}: groups {}, M {}, N {}, K {}", to_string(types.input), host.b.size(0), host.rows(),
                       host.b.size(2), host.b.size(1)));
  Stream stream{Context(target.device)};
  DeviceArrays arrays(stream);
  std::optional<PackedMatrix> packed;
  if (stored_b.present()) packed = upload_and_pack(stream, stored_b);
  const RaggedGemm product{.a = arrays.upload("a", host.a),
                           .b = packed ? View{} : arrays.upload("b", host.b),
                           .offsets = arrays.upload("offsets", host.offsets),
                           .c = arrays.upload("c", host.c),
                           .d = arrays.allocate("d", types.output, {host.rows(), host.output_columns()}),
                           .bias = arrays.upload("bias", host.bias),
                           .gather = arrays.upload("gather", host.gather),
                           .scatter = arrays.upload("scatter", host.scatter),
                           .row_scale = arrays.upload("row_scale", host.row_scale),
                           .alpha = options.alpha,
                           .beta = options.beta,
                           .activation = options.activation,
                           .clamp = options.clamp.for_activation(options.activation),
                           .packed_b = packed ? &*packed : nullptr};
  grouped_gemm(stream, product, {.prefer = target.prefer});
  return {fetch(stream, "d", product.d)};
}

/// The options that only the plain and ragged forms take.
void refuse_ragged_options(const RunGemmOptions& options, std::string_view form) {
  const char* const option = options.activation != Activation::none ? "--activation"
                             : options.b_format                     ? "--b-format"
                             : options.clamp.limit                  ? "--swiglu-limit"
                             : options.clamp.slope                  ? "--swiglu-slope"
                                                                    : nullptr;
  if (option != nullptr) refuse("{} is for a plain or ragged GEMM, not for {}", option, form);
}

std::vector<NamedTensor> run_over_depth(const TensorFiles& files, const RunGemmOptions& options, const Target& target) {
  refuse_ragged_options(options, "--group-over k");
  const TensorNames taken{"a", "b", "c", "offsets"};
  refuse_strays(files, taken, looks_like_operand, fmt::format("--group-over k takes {}", fmt::join(taken, ", ")));
  const GemmTypes types = choose_types(files, "a", options);
  const reference::Product host = load_factors(files, "", false, types.input, options);
  const Tensor offsets = files.load("offsets", DataType::i32, files.shape("offsets", 1, "[G]"), "[G]");
  check_offsets(offsets, host.a.size(1), "the depth K");
  const Shape result{offsets.size(0), host.rows(), host.output_columns()};
  announce(files, taken,
           fmt::format("GEMM over depth in {}: groups {}, M {}, N {}, K {}", to_string(types.input), result[0],
                       result[1], result[2], host.a.size(1)));
  Stream stream{Context(target.device)};
  DeviceArrays arrays(stream);
  const DepthGemm product{.a = arrays.upload("a", host.a),
                          .b = arrays.upload("b", host.b),
                          .offsets = arrays.upload("offsets", offsets),
                          .c = arrays.upload("c", files.load_optional("c", types.output, result, "[G, M, N]")),
                          .d = arrays.allocate("d", types.output, result),
                          .alpha = options.alpha,
                          .beta = options.beta};
  depth_gemm(stream, product, {.prefer = target.prefer});
  return {fetch(stream, "d", product.d)};
}

std::vector<NamedTensor> run_listed(const TensorFiles& files, int count, const RunGemmOptions& options,
                                    const Target& target) {
  refuse_ragged_options(options, "a0, b0, ...");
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
  if (options.group_over_k) return run_over_depth(files, options, target);
  if (files.has("a") && files.has("a0")) refuse("both a and a0 are given; a GEMM is either ragged or listed");
  const int listed = files.has("a") ? 0 : std::max(files.count_numbered("a"), files.count_numbered("b"));
  return listed > 0 ? run_listed(files, listed, options, target) : run_ragged(files, options, target);
}

}  // namespace gatefold::cli
