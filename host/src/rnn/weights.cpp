#include "rnn/weights.hpp"

#include <cmath>

#include "dispatch/checker.hpp"

namespace gatefold::detail {
namespace {

constexpr Index max_width = Index{1} << 20;
constexpr Index max_cells = 4096;

bool is_transposed(WeightLayout layout) { return layout == WeightLayout::keras || layout == WeightLayout::onednn; }

void check_activation(const Checker& checker, const char* name, GateActivation activation) {
  const Activation function = activation.function;
  if (function != Activation::sigmoid && function != Activation::tanh && function != Activation::relu &&
      function != Activation::hard_sigmoid) {
    checker.fail(name, "is {}, not sigmoid, tanh, relu or hard_sigmoid", to_string(function));
  }
  if (!std::isfinite(activation.slope)) checker.fail(name, "has slope {}, which is not finite", activation.slope);
}

void check_options(const Checker& checker, const GruOptions& options) {
  View typed;
  typed.type = options.type;
  checker.floating("type", typed);
  const auto check_enum = [&](const char* name, auto value, auto last) {
    if (static_cast<unsigned>(value) > static_cast<unsigned>(last)) {
      checker.fail(name, "is number {}, not 0 to {}", static_cast<int>(value), static_cast<int>(last));
    }
  };
  check_enum("layout", options.layout, WeightLayout::onednn);
  check_enum("direction", options.direction, Direction::bidirectional);
  check_enum("merge", options.merge, Merge::sum);
  check_activation(checker, "gate_activation", options.gate_activation);
  check_activation(checker, "activation", options.activation);
  if (options.clip && !(*options.clip > 0)) checker.fail("clip", "is {}, not above 0", *options.clip);
}

// The value of `linear_before_reset` that a framework saves a bias of this shape for, if only one.
std::optional<bool> variant_shown(WeightLayout layout, const View& bias, Index hidden) {
  if (layout == WeightLayout::pytorch) return true;
  if (!bias.present() || (layout == WeightLayout::onnx && bias.elements() == 6 * hidden)) return std::nullopt;
  return bias.elements() != 3 * hidden;
}

bool is_linear_before_reset(const Checker& checker, std::span<const GruWeights> weights, const GruOptions& options,
                            Index hidden) {
  std::optional<bool> variant = options.linear_before_reset;
  for (Index cell = 0; cell < std::ssize(weights); ++cell) {
    const std::optional<bool> shown = variant_shown(options.layout, weights[cell].bias, hidden);
    if (!variant) variant = shown;
    if (!shown || shown == variant) continue;
    if (!options.linear_before_reset)
      checker.fail({"weights", cell, "bias"}, "is of another variant than earlier ones");
    // One candidate bias cannot say what goes inside the reset gate.
    if (*variant) {
      checker.fail({"weights", cell, "bias"},
                   "has 3H entries, which marks reset-before, but linear_before_reset is set");
    }
  }
  if (!variant) {
    checker.fail("linear_before_reset",
                 "is required, since these weights cannot show it: give the ONNX node's attribute (false if it has "
                 "none), Keras's reset_after, or true for oneDNN's lbr_gru");
  }
  return *variant;
}

// oneDNN joins the directions only after the last layer, so each of its upper layers reads one direction.
void check_onednn_stack(const Checker& checker, std::span<const GruWeights> weights, const GruProblem& problem) {
  if (problem.directions == 1 || problem.layers == 1) return;
  if (problem.upper_input != problem.hidden && weights[2].input.sizes[0] != problem.hidden) return;
  checker.fail("layout",
               "is onednn, whose bidirectional stacks join the directions only after the last layer: run the layers of "
               "each direction as a stack of its own, forward and reverse, and then add or concatenate their outputs");
}

GruProblem sizes_of_model(const Checker& checker, std::span<const GruWeights> weights, const GruOptions& options) {
  const int directions = options.direction == Direction::bidirectional ? 2 : 1;
  if (weights.empty() || weights.size() % directions != 0 || std::ssize(weights) > max_cells) {
    checker.fail("weights", "has {} entries, not {} for each of 1 to {} layers", weights.size(), directions,
                 max_cells / directions);
  }
  const int depth_axis = is_transposed(options.layout) ? 0 : 1;
  const auto width = [&](const char* member, const View& view, Index least) {
    checker.shape({"weights", 0, member}, view, {any_size, any_size});
    const Index size = view.sizes[depth_axis];
    if (size < least || size > max_width) {
      checker.fail({"weights", 0, member}, "has width {}, not {} to {}", size, least, max_width);
    }
    return static_cast<int>(size);
  };
  GruProblem problem{.type = options.type,
                     .input = width("input", weights[0].input, 0),
                     .hidden = width("recurrent", weights[0].recurrent, 1),
                     .layers = static_cast<int>(weights.size()) / directions,
                     .directions = directions};
  problem.upper_input = problem.hidden * (options.merge == Merge::concat ? directions : 1);
  if (options.layout == WeightLayout::onednn) check_onednn_stack(checker, weights, problem);
  return problem;
}

GruSource matrix_source(Checker& checker, const Name& name, const View& view, WeightLayout layout, Index hidden,
                        int depth) {
  const bool transposed = is_transposed(layout);
  checker.shape(name, view, {transposed ? depth : 3 * hidden, transposed ? 3 * hidden : depth});
  checker.floating(name, view);
  checker.reads(name, view);
  return {{view.offset, view.strides[transposed ? 0 : 1], view.strides[transposed ? 1 : 0]},
          static_cast<int>(view.type),
          depth};
}

// Where each of the four sums' biases starts in a vector, in units of H.
using BiasOrder = std::array<int, 4>;
constexpr BiasOrder pytorch_input{0, 1, 2, -1};
constexpr BiasOrder pytorch_recurrent{0, 1, -1, 2};
constexpr BiasOrder onnx_input{1, 0, 2, -1};
constexpr BiasOrder onnx_recurrent{1, 0, -1, 2};
constexpr BiasOrder onednn_merged{1, 0, 2, 3};

struct BiasPart {
  View vector{};
  BiasOrder order{};
};

std::array<BiasPart, 2> bias_parts(Checker& checker, Index cell, const GruWeights& weights, const GruOptions& options,
                                   Index hidden) {
  const Name name("weights", cell, "bias");
  const Name recurrent_name("weights", cell, "recurrent_bias");
  const View& bias = weights.bias;
  for (const auto& [view, its_name] : {std::pair{&bias, name}, {&weights.recurrent_bias, recurrent_name}}) {
    if (!view->present()) continue;
    checker.floating(its_name, *view);
    checker.reads(its_name, *view);
    if (options.layout == WeightLayout::pytorch) checker.shape(its_name, *view, {3 * hidden});
  }
  if (options.layout == WeightLayout::pytorch)
    return {{{bias, pytorch_input}, {weights.recurrent_bias, pytorch_recurrent}}};
  if (weights.recurrent_bias.present()) checker.fail(recurrent_name, "is given, but only the PyTorch layout has one");
  if (!bias.present()) return {};

  const auto has_size = [&](Index multiple) { return bias.rank == 1 && bias.sizes[0] == multiple * hidden; };
  if (has_size(3)) return {{{bias, onnx_input}}};
  if (options.layout == WeightLayout::keras) {
    checker.shape(name, bias, {2, 3 * hidden});
    return {{{bias.at(0), onnx_input}, {bias.at(1), onnx_recurrent}}};
  }
  if (options.layout == WeightLayout::onednn || has_size(4)) {
    checker.shape(name, bias, {4 * hidden});
    return {{{bias, onednn_merged}}};
  }
  checker.shape(name, bias, {6 * hidden});
  return {{{bias.sliced(0, 0, 3 * hidden), onnx_input}, {bias.sliced(0, 3 * hidden, 3 * hidden), onnx_recurrent}}};
}

GruBiasTerms bias_terms(const std::array<BiasPart, 2>& parts, Index hidden) {
  const auto start = [&](const BiasPart& part, std::size_t sum) {
    return part.vector.present() && part.order[sum] >= 0
               ? part.vector.offset + part.order[sum] * hidden * part.vector.strides[0]
               : -1;
  };
  GruBiasTerms terms{{},
                     {},
                     parts[0].vector.strides[0],
                     parts[1].vector.strides[0],
                     static_cast<int>(parts[0].vector.type),
                     static_cast<int>(parts[1].vector.type)};
  for (std::size_t sum = 0; sum < BiasOrder().size(); ++sum) {
    terms.first[sum] = start(parts[0], sum);
    terms.second[sum] = start(parts[1], sum);
  }
  return terms;
}

}  // namespace

ModelSources read_weights(const ContextState& context, std::span<const GruWeights> weights, const GruOptions& options) {
  Checker checker("gru", context);
  check_options(checker, options);
  GruProblem problem = sizes_of_model(checker, weights, options);
  std::vector<CellSources> cells;
  for (const GruWeights& cell : weights) {
    const Index index = std::ssize(cells);
    const int depth = index < problem.directions ? problem.input : problem.upper_input;
    const GruSource input =
        matrix_source(checker, {"weights", index, "input"}, cell.input, options.layout, problem.hidden, depth);
    const GruSource recurrent = matrix_source(checker, {"weights", index, "recurrent"}, cell.recurrent, options.layout,
                                              problem.hidden, problem.hidden);
    const std::array<BiasPart, 2> biases = bias_parts(checker, index, cell, options, problem.hidden);
    cells.push_back(
        {input, recurrent, bias_terms(biases, problem.hidden), {biases[0].vector.buffer, biases[1].vector.buffer}});
  }
  problem.phases = is_linear_before_reset(checker, weights, options, problem.hidden) ? 1 : 2;
  return {problem, cells};
}

}  // namespace gatefold::detail
