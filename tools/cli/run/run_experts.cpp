#include "device_arrays.hpp"
#include "refuse.hpp"
#include "run/run.hpp"
#include "run/stored_weights.hpp"

namespace gatefold::cli {
namespace {

bool looks_like_expert_tensor(std::string_view text) {
  const LooseName name(text);
  return name.varies({"x", "gate", "up", "down", "router", "routing", "choice", "expert", "ids", "weight", "weights",
                      "topk", "shared", "bias"}) ||
         name.is({"w1", "w2", "w3", "w13"}) || name.starts_with({"escorecorrection", "selectedexperts"});
}

/// The matrices in the order gate_up and down, or gate, up and down.
std::vector<WeightTensors> expert_matrices(const TensorFiles& files, const RunExpertsOptions& options) {
  const auto upward = [&](const char* name) { return WeightTensors{name, options.gate_up_format, "--gate-up-format"}; };
  const WeightTensors down{"down", options.down_format, "--down-format"};
  if (files.has("gate_up") || !(files.has("gate") || files.has("up"))) return {upward("gate_up"), down};
  if (options.interleaved) refuse("--interleaved is for gate_up, not for gate and up");
  return {upward("gate"), upward("up"), down};
}

reference::Experts load_experts(const TensorFiles& files, const std::vector<WeightTensors>& matrices,
                                std::int64_t hidden, DataType type) {
  const auto load = [&](const WeightTensors& matrix, const Shape& shape, std::string_view rows,
                        std::string_view depth) {
    return matrix.load(files, shape, {"E", rows, depth}, matrix.dense_type(files, type));
  };
  const bool apart = matrices.size() == 3;
  const Shape& first = files.shape(matrices[0].name);
  if (first.size() < 3 || (!apart && first[1] % 2 != 0)) {
    refuse("{} is {}, but must be [E, {}, ...]", matrices[0].name, first, apart ? "I" : "2 I");
  }
  const std::int64_t experts = first[0];
  const std::int64_t intermediate = apart ? first[1] : first[1] / 2;
  reference::Experts model;
  if (apart) {
    model.gate = load(matrices[0], {experts, intermediate, hidden}, "I", "H");
    model.up = load(matrices[1], {experts, intermediate, hidden}, "I", "H");
  } else {
    model.gate_up = load(matrices[0], {experts, 2 * intermediate, hidden}, "2 I", "H");
  }
  model.down = load(matrices.back(), {experts, hidden, intermediate}, "H", "I");
  model.gate_up_bias = files.load_unconverted("gate_up_bias", {experts, 2 * intermediate}, "[E, 2 I]");
  model.down_bias = files.load_unconverted("down_bias", {experts, hidden}, "[E, H]");
  model.router = files.load_unconverted("router", {experts, hidden}, "[E, H]");
  model.router_bias = files.load_unconverted("router_bias", {experts}, "[E]");
  model.choice_bias = files.load_unconverted("choice_bias", {experts}, "[E]");
  return model;
}

}  // namespace

std::vector<NamedTensor> run_experts(const TensorFiles& files, const RunExpertsOptions& options, const Target& target) {
  const bool routes = files.has("router");
  if (!routes && !files.has("expert_ids")) refuse("router is missing from the input files, and so is expert_ids");
  if (routes && options.rule.top_k == 0) refuse("--top-k is required with a router");
  if (!routes && !options.router_option.empty())
    refuse("{} is for a router, not for expert_ids", options.router_option);

  const std::vector<WeightTensors> matrices = expert_matrices(files, options);
  TensorNames taken =
      routes ? TensorNames{"router", "router_bias", "choice_bias"} : TensorNames{"expert_ids", "weights"};
  taken.insert({"x", "gate_up_bias", "down_bias"});
  for (const WeightTensors& matrix : matrices) taken.merge(matrix.names());
  refuse_strays(files, taken, looks_like_expert_tensor,
                fmt::format("with these options the expert layer takes {}", fmt::join(taken, ", ")));

  const DataType type = options.type.value_or(files.floating_type("x"));
  const Tensor x = files.load("x", type, files.shape("x", 2, "[tokens, H]"), "[tokens, H]");
  reference::Experts model = load_experts(files, matrices, x.size(1), type);
  model.interleaved = options.interleaved;
  model.activation = options.activation;
  model.clamp = options.clamp.for_activation(options.activation);
  model.rule = options.rule;
  Tensor expert_ids, weights;
  if (!routes) {
    constexpr std::string_view axes = "[tokens, top_k]";
    const Shape choices{x.size(0),
                        options.rule.top_k != 0 ? options.rule.top_k : files.shape("expert_ids", 2, axes)[1]};
    expert_ids = files.load("expert_ids", DataType::i32, choices, axes);
    weights = files.load("weights", files.floating_type("weights"), choices, axes);
  }
  announce(files, taken,
           fmt::format("expert layer in {}: tokens {}, E {}, H {}, I {}", to_string(type), x.size(0), model.count(),
                       x.size(1), model.down.depth()));

  Stream stream{Context(target.device)};
  DeviceArrays arrays(stream);
  const ExpertTokens tokens{arrays.upload("x", x), arrays.allocate("y", type, x.shape()),
                            arrays.upload("expert_ids", expert_ids), arrays.upload("weights", weights)};
  upload_and_pack(stream, model).run(stream, tokens, {.prefer = target.prefer});
  return {fetch(stream, "y", tokens.y)};
}

}  // namespace gatefold::cli
