#include "rnn/weights.hpp"

#include <algorithm>
#include <cmath>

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

void check_options(const Checker& checker, const RecurrentOptions& options) {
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

bool is_linear_before_reset(const Checker& checker, std::span<const CellWeights> weights,
                            const RecurrentOptions& options, Index hidden) {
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

Cell variant_of(Cell cell, const Checker& checker, std::span<const CellWeights> weights,
                const RecurrentOptions& options, Index hidden) {
  const bool is_gru = cell.name == gru_cell.name;
  if (is_gru && !is_linear_before_reset(checker, weights, options, hidden)) cell = with_reset_before(cell);
  if (!is_gru && options.linear_before_reset) checker.fail("linear_before_reset", "is given, but only a GRU has it");
  for (Index index = 0; index < std::ssize(weights); ++index) {
    const bool has_peepholes = weights[index].peepholes.present();
    const bool has_projection = weights[index].projection.present();
    const Name name("weights", index, has_peepholes ? "peepholes" : "projection");
    if ((has_peepholes || has_projection) && cell.name != lstm_cell.name) checker.fail(name, "is only for an LSTM");
    if (has_peepholes && options.layout != WeightLayout::onnx) checker.fail(name, "is only for the ONNX layout");
    if (has_projection != weights[0].projection.present()) {
      checker.fail({"weights", index, "projection"}, "must be given for all cells or for none");
    }
    if (has_peepholes) cell = with_peepholes(cell);
    if (has_projection) cell = with_projection(cell);
  }
  return cell;
}

// oneDNN joins the directions only after the last layer, so each of its upper layers reads one direction.
void check_onednn_stack(const Checker& checker, std::span<const CellWeights> weights, const RnnProblem& problem) {
  if (problem.directions == 1 || problem.layers == 1) return;
  if (problem.upper_input != problem.state_size && weights[2].input.sizes[0] != problem.state_size) return;
  checker.fail("layout",
               "is onednn, whose bidirectional stacks join the directions only after the last layer: run the layers of "
               "each direction as a stack of its own, forward and reverse, and then add or concatenate their outputs");
}

RnnProblem problem_of(const Cell& cell, const Checker& checker, std::span<const CellWeights> weights,
                      const RecurrentOptions& options) {
  const int directions = options.direction == Direction::bidirectional ? 2 : 1;
  if (weights.empty() || weights.size() % directions != 0 || std::ssize(weights) > max_cells) {
    checker.fail("weights", "has {} entries, not {} for each of 1 to {} layers", weights.size(), directions,
                 max_cells / directions);
  }
  const auto width = [&](const char* member, const View& view, Index least) {
    checker.shape({"weights", 0, member}, view, {any_size, any_size});
    const Index size = view.sizes[is_transposed(options.layout) ? 0 : 1];
    if (size < least || size > max_width) {
      checker.fail({"weights", 0, member}, "has width {}, not {} to {}", size, least, max_width);
    }
    return static_cast<int>(size);
  };
  const int input = width("input", weights[0].input, 0);
  const int state_size = width("recurrent", weights[0].recurrent, 1);
  const View& projection = weights[0].projection;
  const int hidden = projection.present() ? width("projection", projection, state_size) : state_size;
  const RnnProblem problem{.cell = variant_of(cell, checker, weights, options, hidden),
                           .type = options.type,
                           .input = input,
                           .hidden = hidden,
                           .state_size = state_size,
                           .layers = static_cast<int>(weights.size()) / directions,
                           .directions = directions,
                           .upper_input = state_size * (options.merge == Merge::concat ? directions : 1)};
  if (options.layout == WeightLayout::onednn) check_onednn_stack(checker, weights, problem);
  return problem;
}

const char* name_of(CellViews kind) { return kind == CellViews::weights ? "weights" : "gradients.weights"; }

struct StoredTerms {
  RnnTerms terms;
  cl_mem buffer;
};

class CellReader {
 public:
  CellReader(Checker& checker, const RnnProblem& problem, WeightLayout layout, CellViews kind, Index index)
      : checker_(checker),
        problem_(problem),
        cell_(problem.cell),
        layout_(layout),
        blocks_(cell_.blocks.at(static_cast<std::size_t>(layout))),
        kind_(kind),
        index_(index) {}

  [[nodiscard]] StoredCell read(const CellWeights& weights) const {
    const int input = input_of(problem_, static_cast<int>(index_) / problem_.directions);
    RnnStoredCell places{};
    places.input = matrix("input", weights.input, cell_.gates, problem_.hidden, input);
    places.recurrent = matrix("recurrent", weights.recurrent, cell_.gates, problem_.hidden, problem_.state_size);
    if (cell_.projects()) {
      places.projection = matrix("projection", weights.projection, 1, problem_.state_size, problem_.hidden);
      std::ranges::fill(places.projection.block_of_gate, -1);
      places.projection.block_of_gate[cell_.gates - 1] = 0;
    } else if (weights.projection.present()) {
      checker_.fail(name("projection"), "is given, but the layer has none");
    }
    const auto [for_input, for_state] = biases(weights);
    const StoredTerms parameters = peepholes(weights.peepholes);
    std::ranges::copy(std::array{for_input.terms, for_state.terms, parameters.terms}, places.terms);
    return {places,
            weights.recurrent.buffer,
            weights.projection.buffer,
            weights.input.buffer,
            {for_input.buffer, for_state.buffer, parameters.buffer}};
  }

 private:
  [[nodiscard]] Name name(const char* member) const { return {name_of(kind_), index_, member}; }

  void check_values(const char* member, const View& view) const {
    if (!view.present()) return;
    if (kind_ == CellViews::weights) {
      checker_.floating(name(member), view);
      checker_.reads(name(member), view);
    } else {
      checker_.type(name(member), view, {DataType::f32});
      checker_.writes(name(member), view);
    }
  }

  [[nodiscard]] RnnMatrix matrix(const char* member, const View& view, Index blocks, int units, int depth) const {
    const bool transposed = is_transposed(layout_);
    if (view.present() || kind_ == CellViews::weights) {
      checker_.shape(name(member), view, {transposed ? depth : blocks * units, transposed ? blocks * units : depth});
    }
    check_values(member, view);
    const Layout layout{view.offset, view.strides[transposed ? 0 : 1], view.strides[transposed ? 1 : 0]};
    return {layout, static_cast<int>(view.type), units, depth, 0, {blocks_[0], blocks_[1], blocks_[2], blocks_[3]}};
  }

  static StoredTerms no_terms(const View& vector = {}) {
    StoredTerms stored{{{}, vector.strides[0], static_cast<int>(vector.type), 0}, vector.buffer};
    std::ranges::fill(stored.terms.starts, -1);
    return stored;
  }

  [[nodiscard]] Index start_of(const View& vector, Index block) const {
    return vector.offset + block * problem_.hidden * vector.strides[0];
  }

  // A second phase has no bias, so a recurrent one then joins the input's.
  [[nodiscard]] StoredTerms bias(const View& vector, bool recurrent, int first_gate = 0) const {
    StoredTerms stored = no_terms(vector);
    for (int gate = first_gate; vector.present() && gate < cell_.gates; ++gate) {
      const bool apart = recurrent && gate == cell_.gates - 1 && cell_.phases == 1;
      stored.terms.starts[apart ? cell_.sums - 1 : gate] = start_of(vector, blocks_.at(gate));
    }
    return stored;
  }

  [[nodiscard]] std::pair<StoredTerms, StoredTerms> biases(const CellWeights& weights) const {
    const View& given = weights.bias;
    const Index hidden = problem_.hidden;
    const Index width = cell_.gates * hidden;
    check_values("bias", given);
    check_values("recurrent_bias", weights.recurrent_bias);
    if (layout_ == WeightLayout::pytorch) {
      if (given.present()) checker_.shape(name("bias"), given, {width});
      if (weights.recurrent_bias.present()) checker_.shape(name("recurrent_bias"), weights.recurrent_bias, {width});
      return {bias(given, false), bias(weights.recurrent_bias, true)};
    }
    if (weights.recurrent_bias.present()) {
      checker_.fail(name("recurrent_bias"), "is given, but only the PyTorch layout has one");
    }
    // OpenVINO orders an LSTM's gates in a way of its own, so a bias of its size would be a sign of other weights.
    const bool only_onnx = layout_ == WeightLayout::onnx && cell_.name == lstm_cell.name;
    const auto has_size = [&](Index size) { return given.rank == 1 && given.sizes[0] == size && !only_onnx; };
    if (has_size(width) && cell_.sums > cell_.gates && cell_.phases == 1) {
      checker_.fail(name("bias"), "has 3H entries, which marks reset-before, but the layer is linear-before-reset");
    }
    if (!given.present() || has_size(width)) return {bias(given, false), no_terms()};
    if (layout_ == WeightLayout::keras && cell_.sums > cell_.gates) {
      checker_.shape(name("bias"), given, {2, width});
      return {bias(given.at(0), false), bias(given.at(1), true)};
    }
    if (layout_ != WeightLayout::onnx || has_size(cell_.sums * hidden)) {
      checker_.shape(name("bias"), given, {cell_.sums * hidden});
      return {bias(given, false), bias(given.sliced(0, hidden, width), true, cell_.gates - 1)};
    }
    checker_.shape(name("bias"), given, {2 * width});
    return {bias(given, false), bias(given.sliced(0, width, width), true)};
  }

  [[nodiscard]] StoredTerms peepholes(const View& vector) const {
    StoredTerms stored = no_terms(vector);
    if (!vector.present()) return stored;
    if (cell_.parameters == 0) checker_.fail(name("peepholes"), "is given, but the layer has none");
    checker_.shape(name("peepholes"), vector, {Index{cell_.parameters} * problem_.hidden});
    check_values("peepholes", vector);
    for (int i = 0; i < cell_.parameters; ++i)
      stored.terms.starts[cell_.sums + i] = start_of(vector, peephole_blocks.at(i));
    return stored;
  }

  Checker& checker_;
  const RnnProblem& problem_;
  const Cell& cell_;
  WeightLayout layout_;
  std::array<int, 4> blocks_;
  CellViews kind_;
  Index index_;
};

}  // namespace

StoredModel read_weights(const Cell& cell, const ContextState& context, std::span<const CellWeights> weights,
                         const RecurrentOptions& options) {
  Checker checker(cell.name.data(), context);
  check_options(checker, options);
  const RnnProblem problem = problem_of(cell, checker, weights, options);
  return {problem, read_cells(checker, problem, options.layout, weights, CellViews::weights)};
}

std::vector<StoredCell> read_cells(Checker& checker, const RnnProblem& problem, WeightLayout layout,
                                   std::span<const CellWeights> cells, CellViews kind) {
  if (const int wanted = problem.layers * problem.directions; std::ssize(cells) != wanted) {
    checker.fail(name_of(kind), "has {} entries, not the layer's {}", cells.size(), wanted);
  }
  std::vector<StoredCell> stored;
  for (const CellWeights& entry : cells) {
    stored.push_back(CellReader(checker, problem, layout, kind, std::ssize(stored)).read(entry));
  }
  return stored;
}

}  // namespace gatefold::detail
