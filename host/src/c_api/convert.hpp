// Between the C API's structs and the C++ API's.
#pragma once

#include <algorithm>
#include <vector>

#include "gatefold/gatefold.h"
#include "gatefold/gatefold.hpp"

struct gatefold_packed {
  gatefold::PackedMatrix object;
};

namespace gatefold::c_api {

// Enumerations are converted by a cast. These fail if a value is inserted in one API alone.
static_assert(GATEFOLD_U8 == static_cast<int>(DataType::u8));
static_assert(GATEFOLD_BACKEND_AMD_WMMA == all_backends.size());
static_assert(GATEFOLD_STRATEGY_RESIDENT == all_strategies.size());
static_assert(GATEFOLD_ACTION_COMPILE == static_cast<int>(Action::compile));
static_assert(GATEFOLD_ACTIVATION_CLAMPED_SWIGLU == static_cast<int>(Activation::clamped_swiglu));
static_assert(GATEFOLD_FORMAT_INT4 == static_cast<int>(WeightFormat::int4));
static_assert(GATEFOLD_SCORING_SIGMOID == static_cast<int>(Scoring::sigmoid));
static_assert(GATEFOLD_LAYOUT_ONEDNN == static_cast<int>(WeightLayout::onednn));
static_assert(GATEFOLD_DIRECTION_BIDIRECTIONAL == static_cast<int>(Direction::bidirectional));
static_assert(GATEFOLD_MERGE_SUM == static_cast<int>(Merge::sum));

template <class Value>
Value& required(Value* pointer, const char* name) {
  if (pointer == nullptr) throw InvalidArgument(std::string(name) + " is null");
  return *pointer;
}

template <class Value>
std::span<const Value> span_of(const Value* first, std::size_t count, const char* name) {
  return {count == 0 ? first : &required(first, name), count};
}

/// The C constants of optional enumerations are one higher, so that zero means any.
template <class Enum>
std::optional<Enum> optional_of(std::int32_t value) {
  return value == 0 ? std::nullopt : std::optional(static_cast<Enum>(value - std::uint32_t{1}));
}

inline float factor_of(const float* given) { return given != nullptr ? *given : 1; }

inline std::optional<std::int64_t> room_of(std::int64_t count) {
  return count == 0 ? std::nullopt : std::optional(count);
}

inline SwigluClamp clamp_of(const gatefold_swiglu_clamp* given) {
  return given != nullptr ? SwigluClamp{given->limit, given->slope} : SwigluClamp{};
}

inline const PackedMatrix* matrix_of(const gatefold_packed* handle) {
  return handle != nullptr ? &handle->object : nullptr;
}

inline View from_c(const gatefold_view& view) {
  View result;
  result.buffer = view.buffer;
  result.type = static_cast<DataType>(view.type);
  result.rank = view.rank;
  result.offset = view.offset;
  result.sizes = std::to_array(view.sizes);
  result.strides = std::to_array(view.strides);
  return result;
}

inline gatefold_view to_c(const View& view) {
  gatefold_view result{view.buffer, static_cast<gatefold_type>(view.type), view.rank, view.offset, {}, {}};
  std::copy(view.sizes.begin(), view.sizes.end(), result.sizes);
  std::copy(view.strides.begin(), view.strides.end(), result.strides);
  return result;
}

/// Without its `choice`, which needs a C++ object to receive it.
inline Call from_c(const gatefold_call& call) {
  return {.wait = span_of(call.wait, call.wait_count, "call.wait"),
          .done = call.done,
          .prefer = {optional_of<Backend>(call.backend), optional_of<Strategy>(call.strategy),
                     call.config == nullptr ? std::nullopt : std::optional(parse_config(call.config))},
          .action = static_cast<Action>(call.action)};
}

inline gatefold_choice to_c(const Choice& choice) {
  gatefold_choice result{};
  to_string(choice.config).copy(result.config, sizeof result.config - 1);
  choice.source.copy(result.source, sizeof result.source - 1);
  choice.shape_class.copy(result.shape_class, sizeof result.shape_class - 1);
  return result;
}

inline Gemm from_c(const gatefold_gemm_args& args) {
  return {.a = from_c(args.a),
          .b = from_c(args.b),
          .c = from_c(args.c),
          .d = from_c(args.d),
          .alpha = factor_of(args.alpha_ptr),
          .beta = factor_of(args.beta_ptr),
          .bias = from_c(args.bias),
          .activation = static_cast<Activation>(args.activation),
          .clamp = clamp_of(args.clamp),
          .packed_b = matrix_of(args.packed_b)};
}

inline RaggedGemm from_c(const gatefold_ragged_gemm_args& args) {
  return {.a = from_c(args.a),
          .b = from_c(args.b),
          .offsets = from_c(args.offsets),
          .c = from_c(args.c),
          .d = from_c(args.d),
          .bias = from_c(args.bias),
          .gather = from_c(args.gather),
          .scatter = from_c(args.scatter),
          .row_scale = from_c(args.row_scale),
          .alpha = factor_of(args.alpha_ptr),
          .beta = factor_of(args.beta_ptr),
          .activation = static_cast<Activation>(args.activation),
          .zero_tail = args.keep_tail == 0,
          .clamp = clamp_of(args.clamp),
          .packed_b = matrix_of(args.packed_b)};
}

inline DepthGemm from_c(const gatefold_depth_gemm_args& args) {
  return {.a = from_c(args.a),
          .b = from_c(args.b),
          .offsets = from_c(args.offsets),
          .c = from_c(args.c),
          .d = from_c(args.d),
          .alpha = factor_of(args.alpha_ptr),
          .beta = factor_of(args.beta_ptr)};
}

inline Routing from_c(const gatefold_route_args& args) {
  return {.expert_ids = from_c(args.expert_ids),
          .weights = from_c(args.weights),
          .offsets = from_c(args.offsets),
          .gather = from_c(args.gather),
          .scatter = from_c(args.scatter),
          .row_scale = from_c(args.row_scale)};
}

inline StoredMatrix from_c(const gatefold_stored_matrix& stored) {
  return {static_cast<WeightFormat>(stored.format), from_c(stored.values), from_c(stored.scales), from_c(stored.zeros)};
}

inline RouterRule from_c(const gatefold_router_rule& rule) {
  const bool grouped = rule.groups != 0 || rule.top_groups != 0;
  return {.top_k = rule.top_k,
          .scoring = static_cast<Scoring>(rule.scoring),
          .renormalise = rule.keep_scores == 0,
          .groups = grouped ? rule.groups : 1,
          .top_groups = grouped ? rule.top_groups : 1,
          .scale = factor_of(rule.scale_ptr)};
}

inline TopK from_c(const gatefold_top_k_args& args) {
  return {.logits = from_c(args.logits),
          .choice_bias = from_c(args.choice_bias),
          .expert_ids = from_c(args.expert_ids),
          .weights = from_c(args.weights),
          .rule = from_c(args.rule)};
}

inline ExpertWeights from_c(const gatefold_experts_weights& weights) {
  return {.gate_up = from_c(weights.gate_up),
          .gate = from_c(weights.gate),
          .up = from_c(weights.up),
          .down = from_c(weights.down),
          .gate_up_bias = from_c(weights.gate_up_bias),
          .down_bias = from_c(weights.down_bias),
          .interleaved = weights.interleaved != 0};
}

inline Router from_c(const gatefold_router& router) {
  return {from_c(router.weights), from_c(router.bias), from_c(router.choice_bias), from_c(router.rule)};
}

inline ExpertOptions from_c(const gatefold_experts_options& options) {
  return {.activation = options.activation == 0 ? Activation::swiglu : static_cast<Activation>(options.activation),
          .clamp = clamp_of(options.clamp),
          .router = options.router != nullptr ? std::optional(from_c(*options.router)) : std::nullopt,
          .experts = room_of(options.experts)};
}

inline ExpertTokens from_c(const gatefold_experts_run_args& args) {
  return {from_c(args.x), from_c(args.y), from_c(args.expert_ids), from_c(args.weights)};
}

inline CellWeights from_c(const gatefold_recurrent_weights& weights) {
  return {.input = from_c(weights.input),
          .recurrent = from_c(weights.recurrent),
          .bias = from_c(weights.bias),
          .recurrent_bias = from_c(weights.recurrent_bias),
          .peepholes = from_c(weights.peepholes),
          .projection = from_c(weights.projection)};
}

inline GateActivation from_c(gatefold_gate_activation activation) {
  return {static_cast<Activation>(activation.function), activation.slope};
}

inline gatefold_gate_activation to_c(GateActivation activation) {
  return {static_cast<gatefold_activation>(activation.function), activation.slope};
}

inline RecurrentOptions from_c(const gatefold_recurrent_options& options) {
  return {.type = static_cast<DataType>(options.type),
          .layout = static_cast<WeightLayout>(options.layout),
          .direction = static_cast<Direction>(options.direction),
          .merge = static_cast<Merge>(options.merge),
          .linear_before_reset = options.linear_before_reset == GATEFOLD_UNSTATED
                                     ? std::nullopt
                                     : std::optional(options.linear_before_reset != 0),
          .gate_activation = from_c(options.gate_activation),
          .activation = from_c(options.activation),
          .clip = options.clip == 0 ? std::nullopt : std::optional(options.clip),
          .backend = optional_of<Backend>(options.backend)};
}

inline gatefold_recurrent_options to_c(const RecurrentOptions& options) {
  return {
      .type = static_cast<gatefold_type>(options.type),
      .layout = static_cast<gatefold_layout>(options.layout),
      .direction = static_cast<gatefold_direction>(options.direction),
      .merge = static_cast<gatefold_merge>(options.merge),
      .linear_before_reset = options.linear_before_reset ? int{*options.linear_before_reset} : int{GATEFOLD_UNSTATED},
      .gate_activation = to_c(options.gate_activation),
      .activation = to_c(options.activation),
      .clip = options.clip.value_or(0),
      .backend = options.backend ? static_cast<gatefold_backend>(*options.backend) + 1 : 0};
}

inline RecurrentSequence from_c(const gatefold_recurrent_run_args& args) {
  return {.x = from_c(args.x),
          .y = from_c(args.y),
          .h0 = from_c(args.h0),
          .h_n = from_c(args.h_n),
          .lengths = from_c(args.lengths),
          .attention = from_c(args.attention),
          .state_rows = from_c(args.state_rows),
          .mask = from_c(args.mask),
          .resets = from_c(args.resets),
          .c0 = from_c(args.c0),
          .c_n = from_c(args.c_n),
          .workspace = from_c(args.workspace)};
}

/// Borrows `weights`, which are the converted ones of `args`.
inline RecurrentGradients from_c(const gatefold_recurrent_gradients& args, std::span<const CellWeights> weights) {
  return {.dy = from_c(args.dy),
          .dh_n = from_c(args.dh_n),
          .dc_n = from_c(args.dc_n),
          .dx = from_c(args.dx),
          .dh0 = from_c(args.dh0),
          .dc0 = from_c(args.dc0),
          .weights = weights,
          .accumulate = args.accumulate != 0};
}

inline RecurrentStep from_c(const gatefold_recurrent_step_args& args) {
  return {.x = from_c(args.x),
          .y = from_c(args.y),
          .h0 = from_c(args.h0),
          .h_n = from_c(args.h_n),
          .attention = from_c(args.attention),
          .state_rows = from_c(args.state_rows),
          .mask = from_c(args.mask),
          .resets = from_c(args.resets),
          .c0 = from_c(args.c0),
          .c_n = from_c(args.c_n)};
}

template <class Item>
auto list_from_c(const Item* first, std::size_t count, const char* name) {
  std::vector<decltype(from_c(*first))> list;
  list.reserve(count);
  for (const Item& item : span_of(first, count, name)) list.push_back(from_c(item));
  return list;
}

}  // namespace gatefold::c_api
