// GEMMs, packed weights, the expert layer and the sum.
#include "checkpoint/names.hpp"
#include "invocation.hpp"

namespace gatefold::python {
namespace {

SwigluClamp clamp_of(const Fields& fields) {
  if (fields.at("clamp").is_none()) return {};
  const auto values = fields.get<std::vector<float>>("clamp");
  if (values.size() != 2) refuse("clamp has {} values, not a limit and a slope", values.size());
  return {values[0], values[1]};
}

/// What `Gemm` and `RaggedGemm` share, but for D.
template <class Product>
Product product_of(const Fields& fields) {
  const auto* const packed = fields.get<const PackedMatrix*>("packed_b");
  return {.a = fields.input("a"),
          .b = fields.input("b"),
          .c = fields.input("c"),
          .alpha = fields.get<float>("alpha"),
          .beta = fields.get<float>("beta"),
          .packed_b = packed};
}

template <class Product>
Product with_epilogue(const Fields& fields) {
  auto product = product_of<Product>(fields);
  product.bias = fields.input("bias");
  product.activation = fields.word("activation", checkpoint::parse_gemm_activation);
  product.clamp = clamp_of(fields);
  return product;
}

void run_gemm(nb::handle stream, const nb::kwargs& values) {
  Invocation invocation(stream);
  const Fields fields(invocation, values);
  auto product = with_epilogue<Gemm>(fields);
  product.d = fields.output("d");
  invocation.run([&](Stream& on, const Call& call) { gemm(on, product, call); });
}

void run_listed_gemm(nb::handle stream, const nb::list& groups) {
  Invocation invocation(stream);
  std::vector<Gemm> products;
  for (const nb::handle group : groups) {
    const Fields fields(invocation, group);
    products.emplace_back(product_of<Gemm>(fields)).d = fields.output("d");
  }
  invocation.run([&](Stream& on, const Call& call) { grouped_gemm(on, products, call); });
}

void run_ragged_gemm(nb::handle stream, const nb::kwargs& values) {
  Invocation invocation(stream);
  const Fields fields(invocation, values);
  auto product = with_epilogue<RaggedGemm>(fields);
  product.offsets = fields.input("offsets");
  product.gather = fields.input("gather");
  product.scatter = fields.input("scatter");
  product.row_scale = fields.input("row_scale");
  product.d = fields.output("d", product.scatter.present());
  invocation.run([&](Stream& on, const Call& call) { grouped_gemm(on, product, call); });
}

void run_depth_gemm(nb::handle stream, const nb::kwargs& values) {
  Invocation invocation(stream);
  const Fields fields(invocation, values);
  const DepthGemm product{.a = fields.input("a"),
                          .b = fields.input("b"),
                          .offsets = fields.input("offsets"),
                          .c = fields.input("c"),
                          .d = fields.output("d"),
                          .alpha = fields.get<float>("alpha"),
                          .beta = fields.get<float>("beta")};
  invocation.run([&](Stream& on, const Call& call) { depth_gemm(on, product, call); });
}

void run_sum(nb::handle stream, const nb::kwargs& values) {
  Invocation invocation(stream);
  const Fields fields(invocation, values);
  std::vector<View> inputs;
  for (const nb::handle array : fields.at("inputs")) {
    inputs.push_back(checkpoint::within("inputs", [&] { return invocation.input(array); }));
  }
  const auto scales = fields.get<std::vector<float>>("scales");
  const Sum terms{inputs, scales, fields.output("y")};
  invocation.run([&](Stream& on, const Call& call) { sum(on, terms, call); });
}

StoredMatrix matrix_of(const Fields& fields, const char* name) {
  if (fields.at(name).is_none()) return {};
  const Fields matrix = fields.of(fields.at(name), "StoredMatrix");
  return checkpoint::within(name, [&] {
    return StoredMatrix{matrix.word("format", checkpoint::parse_weight_format), matrix.input("values"),
                        matrix.input("scales"), matrix.input("zeros")};
  });
}

PackedMatrix make_packed(nb::handle stream, const nb::kwargs& values) {
  Invocation invocation(stream);
  const Fields fields(invocation, values);
  const StoredMatrix stored = matrix_of(fields, "stored");
  const auto groups = fields.get<std::optional<std::int64_t>>("groups");
  return invocation.make([&](Stream& on, const Call& call) { return PackedMatrix(on, stored, groups, call); });
}

void fill_packed(PackedMatrix& packed, nb::handle stream, std::int64_t first_group, const nb::kwargs& values) {
  Invocation invocation(stream);
  const StoredMatrix stored = matrix_of(Fields(invocation, values), "stored");
  invocation.run_and_wait([&](Stream& on, const Call& call) { packed.fill(on, first_group, stored, call); });
}

ExpertWeights experts_of(const Fields& fields) {
  return {.gate_up = matrix_of(fields, "gate_up"),
          .gate = matrix_of(fields, "gate"),
          .up = matrix_of(fields, "up"),
          .down = matrix_of(fields, "down"),
          .gate_up_bias = fields.input("gate_up_bias"),
          .down_bias = fields.input("down_bias"),
          .interleaved = fields.get<bool>("interleaved")};
}

Router router_of(const Fields& fields) {
  return {.weights = fields.input("weights"),
          .bias = fields.input("bias"),
          .choice_bias = fields.input("choice_bias"),
          .rule = {.top_k = fields.get<int>("top_k"),
                   .scoring = fields.word("scoring", checkpoint::parse_scoring),
                   .renormalise = fields.get<bool>("renormalise"),
                   .groups = fields.get<int>("groups"),
                   .top_groups = fields.get<int>("top_groups"),
                   .scale = fields.get<float>("scale")}};
}

ExpertLayer make_experts(nb::handle stream, const nb::kwargs& values) {
  Invocation invocation(stream);
  const Fields fields(invocation, values);
  ExpertOptions options{.activation = fields.word("activation", checkpoint::parse_expert_activation),
                        .clamp = clamp_of(fields),
                        .experts = fields.get<std::optional<std::int64_t>>("experts")};
  if (!fields.at("router").is_none()) options.router = router_of(fields.of(fields.at("router"), "Router"));
  const ExpertWeights weights = experts_of(fields);
  return invocation.make([&](Stream& on, const Call& call) { return ExpertLayer(on, weights, options, call); });
}

void fill_experts(ExpertLayer& layer, nb::handle stream, std::int64_t first_expert, const nb::kwargs& values) {
  Invocation invocation(stream);
  const ExpertWeights weights = experts_of(Fields(invocation, values));
  invocation.run_and_wait([&](Stream& on, const Call& call) { layer.fill(on, first_expert, weights, call); });
}

void run_experts(const ExpertLayer& layer, nb::handle stream, const nb::kwargs& values) {
  Invocation invocation(stream);
  const Fields fields(invocation, values);
  const ExpertTokens tokens{fields.input("x"), fields.output("y"), fields.input("expert_ids"), fields.input("weights")};
  invocation.run([&](Stream& on, const Call& call) { layer.run(on, tokens, call); });
}

}  // namespace

void bind_products(nb::module_& module) {
  module.def("gemm", run_gemm);
  module.def("listed_gemm", run_listed_gemm);
  module.def("ragged_gemm", run_ragged_gemm);
  module.def("depth_gemm", run_depth_gemm);
  module.def("sum", run_sum);
  nb::class_<PackedMatrix>(module, "PackedMatrix")
      .def_static("make", make_packed)
      .def("fill", fill_packed)
      .def_prop_ro("groups", &PackedMatrix::groups)
      .def_prop_ro("columns", &PackedMatrix::columns)
      .def_prop_ro("depth", &PackedMatrix::depth)
      .def_prop_ro("bytes", &PackedMatrix::bytes);
  nb::class_<ExpertLayer>(module, "ExpertLayer")
      .def_static("make", make_experts)
      .def("fill", fill_experts)
      .def("run", run_experts)
      .def_prop_ro("bytes", &ExpertLayer::bytes);
}

}  // namespace gatefold::python
