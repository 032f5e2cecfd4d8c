#include "checkpoint/stored_network.hpp"

#include <algorithm>

#include "checkpoint/names.hpp"
#include "checkpoint/recorded.hpp"
#include "checkpoint/stray_tensors.hpp"

namespace gatefold::checkpoint {
namespace {

std::string_view title_of(CellKind cell) {
  return cell == CellKind::gru ? "GRU" : cell == CellKind::lstm ? "LSTM" : "plain RNN";
}

/// Whether a name after the prefix looks like a weight of a layer in this layout, or is another framework's.
bool looks_like_weight(std::string_view text, std::optional<WeightLayout> layout) {
  const LooseName name(text);
  if (name.starts_with({"weightih", "weighthh", "weighthr", "biasih", "biashh", "recurrentkernel"})) return true;
  if (!layout) return false;
  if (text == "B" || text == "P" || text.starts_with("parametrizations.") || name.is({"bias"}) ||
      name.starts_with({"inputbias", "recurrentbias", "peephole"})) {
    return true;
  }
  if (layout == WeightLayout::onnx) return name.varies({"w", "r", "b", "p", "wb", "rb", "bias"});
  return layout == WeightLayout::keras && name.varies({"kernel", "b", "bias", "projection"});
}

void refuse_stray_weights(const TensorFiles& files, const std::string& prefix, const TensorNames& taken,
                          std::optional<WeightLayout> layout) {
  refuse_strays(
      files, taken,
      [&](std::string_view name) {
        return name.starts_with(prefix) && looks_like_weight(name.substr(prefix.size()), layout);
      },
      "such a name looks like a part of the layer, but is none of its framework's weights. Make pruning, weight norm "
      "and parametrizations permanent before saving, and rename or remove what is not a part");
}

class Loader {
 public:
  Loader(const TensorFiles& files, const LoadOptions& request) : files_(files), request_(request) {
    RecurrentOptions& options = network_.options;
    options.type = request.type;
    options.direction = request.reverse == true ? Direction::reverse : Direction::forward;
    options.merge = request.merge.value_or(options.merge);
    options.linear_before_reset = request.linear_before_reset;
    options.gate_activation = request.gate_activation.value_or(options.gate_activation);
    options.activation = request.activation.value_or(options.activation);
    options.clip = request.clip;
    options.backend = request.backend;
    network_.batch_first = request.batch_first.value_or(false);
    if (request.cell) set_cell(*request.cell);
  }

  StoredNetwork pytorch() {
    int layers = 0;
    int reverse_layers = 0;
    for (const std::string stem : pytorch_stems) {
      layers = std::max(layers, files_.count_numbered(named(stem + "_l")));
      reverse_layers = std::max(reverse_layers, files_.count_numbered(named(stem + "_l"), "_reverse"));
    }
    if (reverse_layers > 0) make_bidirectional("weight_ih_l0_reverse");
    std::vector<std::string> suffixes;
    for (int layer = 0; layer < std::max(layers, reverse_layers); ++layer) {
      suffixes.push_back(fmt::format("_l{}", layer));
      if (reverse_layers > 0) suffixes.push_back(fmt::format("_l{}_reverse", layer));
    }
    return load_pytorch(suffixes);
  }

  StoredNetwork pytorch_cell() { return load_pytorch({""}); }

  StoredNetwork onnx() {
    const Shape& stored = files_.shape(named("R"), 3, fmt::format("[D, {}, H]", gates_axis()));
    const std::int64_t directions = stored[0];
    const std::int64_t hidden = network_.state = stored[2];
    set_hidden("R", stored[1], hidden);
    take_only(WeightLayout::onnx, {named("W"), named("R"), named("B"), named(is_lstm() ? "P" : "R")});
    if (directions != 1 && directions != 2) refuse("{} has {} directions, not 1 or 2", named("R"), directions);
    if (directions == 2) make_bidirectional("R");
    const std::string input_axes = fmt::format("[D, {}, I]", gates_axis());
    network_.input = files_.shape(named("W"), 3, input_axes)[2];
    CellNames cell;
    cell.recurrent = load_matrix("R", {directions, gates_ * hidden, hidden}, fmt::format("[D, {}, H]", gates_axis()));
    cell.input = load_matrix("W", {directions, gates_ * hidden, network_.input}, input_axes);

    // OpenVINO adds the two biases wherever it can. Its LSTM has another gate order too, and is not taken.
    const auto bias_has = [&](int parts) {
      return files_.has(named("B")) && files_.shape(named("B")) == Shape{directions, parts * hidden};
    };
    const int parts = is_gru() && bias_has(4) ? 4 : !is_lstm() && bias_has(gates_) ? gates_ : 2 * gates_;
    cell.bias = load_vector("B", {directions, parts * hidden}, fmt::format("[D, {}H]", parts));
    cell.peepholes = load_vector("P", {directions, 3 * hidden}, "[D, 3H]");
    if (is_gru()) settle_variant("B", parts == 6 ? std::nullopt : std::optional(parts == 4), "ONNX weights");
    for (std::int64_t d = 0; d < directions; ++d) network_.cells.emplace_back(cell).part = d;
    return std::move(network_);
  }

  /// Keras has no names for a second direction, so it takes PyTorch's suffix.
  StoredNetwork keras() {
    const Shape& stored = files_.shape(named("recurrent_kernel"), 2, fmt::format("[H, {}]", gates_axis()));
    const std::int64_t hidden = network_.state = stored[0];
    set_hidden("recurrent_kernel", stored[1], hidden);
    std::vector<std::string> suffixes{""};
    if (files_.has(named("kernel_reverse"))) {
      make_bidirectional("kernel_reverse");
      suffixes.emplace_back("_reverse");
    }
    take_only(WeightLayout::keras, all_named(std::array{"kernel", "recurrent_kernel", "bias"}, suffixes));
    const std::string input_axes = fmt::format("[I, {}]", gates_axis());
    network_.input = files_.shape(named("kernel"), 2, input_axes)[0];
    const bool biased = has_all_or_none({"bias"}, suffixes);
    const bool two_biases = is_gru() && biased && files_.shape(named("bias")).size() != 1;
    for (const std::string& suffix : suffixes) {
      CellNames& cell = network_.cells.emplace_back();
      cell.recurrent =
          load_matrix("recurrent_kernel" + suffix, {hidden, gates_ * hidden}, fmt::format("[H, {}]", gates_axis()));
      cell.input = load_matrix("kernel" + suffix, {network_.input, gates_ * hidden}, input_axes);
      cell.bias = two_biases ? load_vector("bias" + suffix, {2, 3 * hidden}, "[2, 3H]") : load_bias("bias" + suffix);
    }
    if (is_gru())
      settle_variant("bias", biased ? std::optional(two_biases) : std::nullopt, "Keras weights without a bias");
    return std::move(network_);
  }

 private:
  static constexpr std::array pytorch_stems{"weight_ih", "weight_hh", "weight_hr", "bias_ih", "bias_hh"};

  [[nodiscard]] bool is_gru() const { return network_.cell == CellKind::gru; }
  [[nodiscard]] bool is_lstm() const { return network_.cell == CellKind::lstm; }
  [[nodiscard]] std::string named(const std::string& name) const { return request_.prefix + name; }
  [[nodiscard]] std::string gates_axis() const {
    return gates_ == 0 ? "GH" : gates_ == 1 ? "H" : fmt::format("{}H", gates_);
  }

  [[nodiscard]] TensorNames all_named(std::span<const char* const> stems,
                                      const std::vector<std::string>& suffixes) const {
    TensorNames names;
    for (const std::string& suffix : suffixes) {
      for (const char* stem : stems) names.insert(named(stem + suffix));
    }
    return names;
  }

  /// This and the next two keep the tensor, and return its full name.
  std::string load_matrix(const std::string& name, const Shape& shape, std::string_view axes) {
    files_.require_shape(named(name), shape, axes);
    network_.tensors[named(name)] = files_.read(named(name), network_.options.type);
    return named(name);
  }

  /// Optional, and in its own type.
  std::string load_vector(const std::string& name, const Shape& shape, std::string_view axes) {
    if (!files_.has(named(name))) return {};
    files_.require_shape(named(name), shape, axes);
    network_.tensors[named(name)] = files_.read(named(name), files_.floating_type(named(name)));
    return named(name);
  }

  std::string load_bias(const std::string& name) {
    return load_vector(name, {gates_ * network_.hidden}, fmt::format("[{}]", gates_axis()));
  }

  void take_only(WeightLayout layout, const TensorNames& names) {
    network_.options.layout = layout;
    refuse_stray_weights(files_, request_.prefix, names, layout);
  }

  void set_cell(CellKind cell) {
    network_.cell = cell;
    gates_ = row_of(cell).gates;
  }

  /// The number of gates tells the cells apart.
  void set_hidden(const std::string& matrix, std::int64_t gate_units, std::int64_t hidden) {
    network_.hidden = hidden;
    for (const CellKind shown : all_cells) {
      if (hidden == 0 || gate_units != row_of(shown).gates * hidden) continue;
      if (request_.cell && request_.cell != shown) {
        refuse("{} is {}, so this layer is {} {}: ask for '{}'", named(matrix), files_.shape(named(matrix)),
               shown == CellKind::lstm ? "an" : "a", title_of(shown), name_of(shown));
      }
      set_cell(shown);
    }
    if (gates_ == 0)
      refuse("{} is {}, which suits no GRU, LSTM or plain RNN", named(matrix), files_.shape(named(matrix)));
  }

  void settle_variant(const std::string& bias, std::optional<bool> shown, std::string_view weights) {
    std::optional<bool>& variant = network_.options.linear_before_reset;
    if (!variant && !shown) {
      refuse(
          "linear_before_reset (--linear-before-reset 0 or 1) is required: {} cannot show which variant they were "
          "trained for",
          weights);
    }
    if (variant && shown && variant != shown) {
      refuse("linear_before_reset is {:d}, but {} is {}, which is saved only for {:d}", *variant, named(bias),
             files_.shape(named(bias)), *shown);
    }
    if (shown) variant = shown;
  }

  void make_bidirectional(const std::string& evidence) {
    if (request_.reverse == true) {
      refuse("reverse is for one direction, but {} makes this {} bidirectional", named(evidence),
             title_of(network_.cell));
    }
    network_.options.direction = Direction::bidirectional;
  }

  /// Whether the layers have these tensors. Refuses them if they have only some.
  [[nodiscard]] bool has_all_or_none(std::initializer_list<const char*> stems,
                                     const std::vector<std::string>& suffixes) const {
    std::vector<std::string> given, missing;
    for (const std::string& suffix : suffixes) {
      for (const char* stem : stems)
        (files_.has(named(stem + suffix)) ? given : missing).push_back(named(stem + suffix));
    }
    if (!given.empty() && !missing.empty()) refuse("{} is missing, though {} is given", missing[0], given[0]);
    return !given.empty();
  }

  StoredNetwork load_pytorch(const std::vector<std::string>& suffixes) {
    take_only(WeightLayout::pytorch, all_named(pytorch_stems, suffixes));
    const bool biased = has_all_or_none({"bias_ih", "bias_hh"}, suffixes);
    const bool projected = has_all_or_none({"weight_hr"}, suffixes);

    const std::string& first = suffixes.front();
    const auto recurrent_axes = [&] { return fmt::format("[{}, {}]", gates_axis(), projected ? "P" : "H"); };
    const Shape& recurrent = files_.shape(named("weight_hh" + first), 2, recurrent_axes());
    network_.input = files_.shape(named("weight_ih" + first), 2, fmt::format("[{}, I]", gates_axis()))[1];
    network_.state = recurrent[1];
    set_hidden("weight_hh" + first, recurrent[0],
               projected ? files_.shape(named("weight_hr" + first), 2, "[P, H]")[1] : network_.state);
    if (projected && !is_lstm()) refuse("{} is a projection, which only an LSTM has", named("weight_hr" + first));

    const std::int64_t rows = gates_ * network_.hidden;
    for (const std::string& suffix : suffixes) {
      const std::int64_t width =
          std::ssize(network_.cells) < network_.directions() ? network_.input : network_.output();
      CellNames& cell = network_.cells.emplace_back();
      cell.recurrent = load_matrix("weight_hh" + suffix, {rows, network_.state}, recurrent_axes());
      cell.input =
          load_matrix("weight_ih" + suffix, {rows, width}, fmt::format("[{}, the layer's input width]", gates_axis()));
      if (projected) cell.projection = load_matrix("weight_hr" + suffix, {network_.state, network_.hidden}, "[P, H]");
      if (!biased) continue;
      cell.bias = load_bias("bias_ih" + suffix);
      cell.recurrent_bias = load_bias("bias_hh" + suffix);
    }
    return std::move(network_);
  }

  const TensorFiles& files_;
  const LoadOptions& request_;
  StoredNetwork network_;
  int gates_ = 0;  ///< Zero until the cell is known
};

struct Framework {
  const char* input;
  const char* recurrent;
  bool needs_both;  ///< Where one of the names alone is common outside recurrent layers.
  StoredNetwork (Loader::*load)();

  [[nodiscard]] bool found(const TensorFiles& files, const std::string& prefix) const {
    const int matches = int{files.has(prefix + input)} + int{files.has(prefix + recurrent)};
    return matches >= (needs_both ? 2 : 1);
  }
};

constexpr std::array<Framework, 4> frameworks{{{"weight_ih_l0", "weight_hh_l0", false, &Loader::pytorch},
                                               {"weight_ih", "weight_hh", false, &Loader::pytorch_cell},
                                               {"W", "R", true, &Loader::onnx},
                                               {"kernel", "recurrent_kernel", true, &Loader::keras}}};

[[noreturn]] void refuse_without_layer(const TensorFiles& files, const std::string& prefix) {
  refuse_stray_weights(files, prefix, {}, std::nullopt);
  std::set<std::string> prefixes;
  for (const std::string& name : files.names()) {
    for (const Framework& framework : frameworks) {
      const std::string_view ending = framework.recurrent;
      if (!name.ends_with(ending)) continue;
      const std::string other = name.substr(0, name.size() - ending.size());
      if (framework.found(files, other)) prefixes.insert(other);
    }
  }
  if (prefixes.empty()) {
    refuse(
        "no recurrent layer in the input files: they need weight_ih_l0 and weight_hh_l0, W and R, or kernel and "
        "recurrent_kernel");
  }
  refuse("no recurrent layer under the prefix '{}'; these prefixes hold one: '{}'", prefix,
         fmt::join(prefixes, "', '"));
}

}  // namespace

std::string StoredNetwork::describe() const {
  constexpr std::array layouts{"PyTorch", "ONNX", "Keras", "oneDNN"};
  constexpr std::array ways{"forward", "reverse", "bidirectional"};
  const CellNames& first = cells.front();
  std::string text =
      fmt::format("{} {} in {}: {}, layers {}, input {}, hidden {}", layouts[static_cast<int>(options.layout)],
                  title_of(cell), to_string(options.type), ways[static_cast<int>(options.direction)],
                  std::ssize(cells) / directions(), input, hidden);
  if (!first.projection.empty()) text += fmt::format(", projection {}", state);
  if (!first.peepholes.empty()) text += ", peepholes";
  text += first.bias.empty() ? ", no biases" : ", biases";
  if (cell == CellKind::gru) text += options.linear_before_reset == false ? ", reset-before" : ", linear-before-reset";
  return text;
}

std::vector<CellWeights> StoredNetwork::arrange(const std::map<std::string, View>& views) const {
  std::vector<CellWeights> weights;
  for (const CellNames& names : cells) {
    const auto view = [&](const std::string& name) {
      return name.empty() ? View{} : names.part ? views.at(name).at(*names.part) : views.at(name);
    };
    weights.push_back({view(names.input), view(names.recurrent), view(names.bias), view(names.recurrent_bias),
                       view(names.peepholes), view(names.projection)});
  }
  return weights;
}

LoadedLayer StoredNetwork::pack(Stream& stream, const Call& call) const {
  std::vector<Buffer> buffers;
  std::map<std::string, View> views;
  for (const auto& [name, array] : tensors) {
    const Shape& shape = array.shape;
    const Buffer& copy = buffers.emplace_back(stream.context(), array.bytes);
    views[name] = shape.size() == 1   ? View(copy, array.type, {shape[0]})
                  : shape.size() == 2 ? View(copy, array.type, {shape[0], shape[1]})
                                      : View(copy, array.type, {shape[0], shape[1], shape[2]});
  }
  return {make_layer(stream, cell, arrange(views), options, call), cell, options, batch_first};
}

Recurrent make_layer(Stream& stream, CellKind cell, std::span<const CellWeights> weights,
                     const RecurrentOptions& options, const Call& call) {
  if (cell == CellKind::gru) return Gru(stream, weights, options, call);
  if (cell == CellKind::lstm) return Lstm(stream, weights, options, call);
  return Rnn(stream, weights, options, call);
}

StoredNetwork load_network(const TensorFiles& files, const LoadOptions& options) {
  const Framework* match = nullptr;
  for (const Framework& framework : frameworks) {
    if (!framework.found(files, options.prefix)) continue;
    if (match != nullptr) {
      refuse("{0}{1} and {0}{2} belong to two layers; give only one", options.prefix, match->input, framework.input);
    }
    match = &framework;
  }
  if (match == nullptr) refuse_without_layer(files, options.prefix);
  const LoadOptions request = with_recorded(files, options);
  Loader loader(files, request);
  return (loader.*match->load)();
}

}  // namespace gatefold::checkpoint
