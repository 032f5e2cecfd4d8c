// The expert layer's calls: check, and pack or run.

#include "moe/layer.hpp"

#include "gemm/launch.hpp"
#include "moe/routing.hpp"

namespace gatefold {
namespace detail {
namespace {

void check_optional_bias(Checker& checker, const char* name, const View& bias, std::initializer_list<Index> shape) {
  if (!bias.present()) return;
  checker.shape(name, bias, shape);
  checker.floating(name, bias);
  checker.reads(name, bias);
}

// Returns the forms of gate_up, as one matrix, and of down.
std::array<MatrixForm, 2> check_weights(Checker& checker, const ExpertWeights& weights) {
  const bool apart = weights.gate.values.present() || weights.up.values.present();
  if (apart && weights.gate_up.values.present()) checker.fail("gate_up", "is present, and so is gate or up");
  if (apart && weights.interleaved) checker.fail("interleaved", "is set, but gate and up lie apart");
  MatrixForm gate_up = check_stored(checker, apart ? "gate" : "gate_up", apart ? weights.gate : weights.gate_up);
  if (apart) {
    const MatrixForm up = check_stored(checker, "up", weights.up);
    if (up.groups != gate_up.groups) checker.fail("up", "has {} experts, and gate {}", up.groups, gate_up.groups);
    check_fits(checker, "up", up, gate_up, 0);
    gate_up.rows *= 2;
  }
  if (gate_up.rows % 2 != 0) checker.fail("gate_up", "has {} rows, not an even number", gate_up.rows);
  const MatrixForm down = check_stored(checker, "down", weights.down);
  if (down.groups != gate_up.groups || down.rows != gate_up.depth || down.depth != gate_up.rows / 2) {
    checker.fail("down", "has {} matrices of {} rows and depth {}; gate and up need {} of {} and {}", down.groups,
                 down.rows, down.depth, gate_up.groups, gate_up.depth, gate_up.rows / 2);
  }
  check_optional_bias(checker, "gate_up_bias", weights.gate_up_bias, {gate_up.groups, gate_up.rows});
  check_optional_bias(checker, "down_bias", weights.down_bias, {down.groups, down.rows});
  return {gate_up, down};
}

MatrixForm check_router(Checker& checker, const Router& router, const MatrixForm& gate_up) {
  checker.shape("router.weights", router.weights, {gate_up.groups, gate_up.depth});
  check_optional_bias(checker, "router.weights", router.weights, {gate_up.groups, gate_up.depth});
  check_optional_bias(checker, "router.bias", router.bias, {gate_up.groups});
  check_optional_bias(checker, "router.choice_bias", router.choice_bias, {gate_up.groups});
  check_rule(checker, router.rule, gate_up.groups);
  return {WeightFormat::dense, 1, gate_up.groups, gate_up.depth, router.weights.type};
}

void allocate_biases(Submission& submission, ExpertState& layer, const ExpertWeights& weights, const Router& router) {
  const Index experts = layer.down.form.groups;
  Index floats = 0;
  const auto place = [&](const View& given, std::initializer_list<Index> shape) {
    if (!given.present()) return View();
    const View view({}, DataType::f32, shape, floats);
    floats += round_up(view.elements() + 1, 16);
    return view;
  };
  layer.gate_up_bias = place(weights.gate_up_bias, {experts, layer.gate_up.form.rows});
  layer.down_bias = place(weights.down_bias, {experts, layer.down.form.rows});
  layer.router_bias = place(router.bias, {experts});
  layer.choice_bias = place(router.choice_bias, {experts});
  if (floats == 0) return;
  layer.bias_bytes = 4 * floats;
  layer.biases = submission.stream().shared().allocate(layer.bias_bytes, "the biases");
  submission.clear(layer.biases.get(), layer.bias_bytes);
  for (View* bias : {&layer.gate_up_bias, &layer.down_bias, &layer.router_bias, &layer.choice_bias}) {
    if (bias->present()) bias->buffer = layer.biases.get();
  }
}

void fill_experts(Submission& submission, const ExpertState& layer, Index first, const ExpertWeights& weights,
                  bool aligned) {
  const Index experts = weights.down.values.sizes[0];
  const Index intermediate = layer.down.form.depth;
  const auto copy_bias = [&](const View& from, const View& to, Index column) {
    if (!from.present()) return;
    copy_view(submission, from, to.sliced(0, first, experts).sliced(1, column, from.sizes[1]), aligned);
  };
  if (weights.interleaved) {
    for (const int half : {0, 1}) {
      layer.gate_up.fill(submission, weights.gate_up, first, {half, 2, half * intermediate}, aligned);
      copy_bias(every_nth(weights.gate_up_bias, half, 2), layer.gate_up_bias, half * intermediate);
    }
  } else {
    layer.gate_up.fill(submission, weights.gate.values.present() ? weights.gate : weights.gate_up, first, {}, aligned);
    if (weights.up.values.present()) layer.gate_up.fill(submission, weights.up, first, {0, 1, intermediate}, aligned);
    copy_bias(weights.gate_up_bias, layer.gate_up_bias, 0);
  }
  layer.down.fill(submission, weights.down, first, {}, aligned);
  copy_bias(weights.down_bias, layer.down_bias, 0);
}

std::shared_ptr<ExpertState> make_layer(Stream& stream, const ExpertWeights& weights, const ExpertOptions& options,
                                        const Call& call) {
  Checker checker("ExpertLayer", stream.state().shared());
  if (!is_gated(options.activation)) {
    checker.fail("activation", "is {}, not swiglu or clamped_swiglu", to_string(options.activation));
  }
  check_clamp(checker, options.activation, options.clamp);
  auto [gate_up, down] = check_weights(checker, weights);
  const MatrixForm given = down;
  gate_up.groups = down.groups = options.experts.value_or(given.groups);
  check_fits(checker, "weights", given, down, 0);
  const Router router = options.router.value_or(Router());
  const MatrixForm router_form = options.router ? check_router(checker, router, gate_up) : MatrixForm();

  Submission submission(stream.state(), {.wait = call.wait, .done = call.done});
  auto layer = std::make_shared<ExpertState>(ExpertState{
      {submission, gate_up}, {submission, down}, std::nullopt, router.rule, options.activation, options.clamp});
  allocate_biases(submission, *layer, weights, router);
  const bool aligned = checker.buffers_aligned();
  fill_experts(submission, *layer, 0, weights, aligned);
  if (options.router) {
    layer->router.emplace(submission, router_form)
        .fill(submission, {.values = router.weights.with_leading_axis()}, 0, {}, aligned);
    if (router.bias.present()) copy_view(submission, router.bias, layer->router_bias, aligned);
    if (router.choice_bias.present()) copy_view(submission, router.choice_bias, layer->choice_bias, aligned);
  }
  submission.finish();
  return layer;
}

void check_tokens(Checker& checker, const ExpertState& layer, const ExpertTokens& tokens) {
  checker.belongs("the layer", layer.down.context);
  checker.shape("x", tokens.x, {any_size, layer.down.form.rows});
  checker.floating("x", tokens.x);
  checker.unit_last_stride("x", tokens.x);
  checker.shape("y", tokens.y, {tokens.x.sizes[0], tokens.x.sizes[1]});
  checker.type("y", tokens.y, {tokens.x.type});
  checker.unit_last_stride("y", tokens.y);
  checker.writes("y", tokens.y);
  checker.reads_or_is("x", tokens.x, tokens.y);
  if (tokens.expert_ids.present() || tokens.weights.present()) {
    checker.dense_input("expert_ids", tokens.expert_ids, {tokens.x.sizes[0], any_size}, DataType::i32);
    checker.dense_input("weights", tokens.weights, {tokens.x.sizes[0], tokens.expert_ids.sizes[1]});
  } else if (!layer.router) {
    checker.fail("expert_ids", "is absent, and the layer has no router");
  }
  checker.check_overlaps();
}

}  // namespace
}  // namespace detail

ExpertLayer::ExpertLayer(Stream& stream, const ExpertWeights& weights, const ExpertOptions& options, const Call& call) {
  detail::translating_errors([&] { state_ = detail::make_layer(stream, weights, options, call); });
}

void ExpertLayer::fill(Stream& stream, std::int64_t first_expert, const ExpertWeights& weights, const Call& call) {
  detail::translating_errors([&] {
    detail::Checker checker("ExpertLayer::fill", stream.state().shared());
    checker.belongs("the layer", state_->down.context);
    const auto [gate_up, down] = detail::check_weights(checker, weights);
    check_fits(checker, "gate_up", gate_up, state_->gate_up.form, first_expert);
    check_fits(checker, "down", down, state_->down.form, first_expert);
    const auto check_alike = [&](const char* name, const View& given, const View& held) {
      if (given.present() == held.present()) return;
      checker.fail(name, "is {}, unlike the constructor's", given.present() ? "present" : "absent");
    };
    check_alike("gate_up_bias", weights.gate_up_bias, state_->gate_up_bias);
    check_alike("down_bias", weights.down_bias, state_->down_bias);
    detail::Submission submission(stream.state(), {.wait = call.wait, .done = call.done});
    detail::fill_experts(submission, *state_, first_expert, weights, checker.buffers_aligned());
    submission.finish();
  });
}

void ExpertLayer::run(Stream& stream, const ExpertTokens& tokens, const Call& call) const {
  detail::translating_errors([&] {
    detail::Checker checker("experts", stream.state().shared());
    detail::check_tokens(checker, *state_, tokens);
    detail::Submission submission(stream.state(), call);
    detail::dispatch_experts(submission, call, *state_, tokens, checker.buffers_aligned());
    submission.finish();
  });
}

std::int64_t ExpertLayer::bytes() const {
  return state_->gate_up.bytes + state_->down.bytes + (state_->router ? state_->router->bytes : 0) + state_->bias_bytes;
}

}  // namespace gatefold
