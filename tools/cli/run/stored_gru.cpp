#include "run/stored_gru.hpp"

#include <algorithm>
#include <set>

#include "refuse.hpp"

namespace gatefold::cli {
namespace {

class GruLoader {
 public:
  GruLoader(const TensorFiles& files, const RunGruOptions& request, DataType type)
      : files_(files), request_(request), gru_{.cells = {}, .options = request.variant} {
    gru_.options.type = type;
    gru_.options.direction = request.reverse ? Direction::reverse : Direction::forward;
    gru_.options.linear_before_reset = request.linear_before_reset;
  }

  StoredGru pytorch() {
    int layers = 0;
    int reverse_layers = 0;
    for (const char* stem : {"weight_ih_l", "weight_hh_l", "bias_ih_l", "bias_hh_l"}) {
      layers = std::max(layers, files_.count_numbered(named(stem)));
      reverse_layers = std::max(reverse_layers, files_.count_numbered(named(stem), "_reverse"));
    }
    if (reverse_layers > 0) make_bidirectional("weight_ih_l0_reverse");
    read_pytorch_sizes("_l0");
    for (int layer = 0; layer < std::max(layers, reverse_layers); ++layer) {
      const std::int64_t width = layer == 0 ? gru_.input : gru_.output();
      add_pytorch_cell(fmt::format("_l{}", layer), width);
      if (reverse_layers > 0) add_pytorch_cell(fmt::format("_l{}_reverse", layer), width);
    }
    return gru_;
  }

  StoredGru pytorch_cell() {
    read_pytorch_sizes("");
    add_pytorch_cell("", gru_.input);
    return gru_;
  }

  StoredGru onnx() {
    gru_.options.layout = WeightLayout::onnx;
    const std::int64_t directions = files_.shape(named("R"), 3, "[D, 3H, H]")[0];
    if (directions != 1 && directions != 2) refuse("{} has {} directions, not 1 or 2", named("R"), directions);
    if (directions == 2) make_bidirectional("R");
    const std::int64_t hidden = gru_.hidden = files_.shape(named("R"))[2];
    gru_.input = files_.shape(named("W"), 3, "[D, 3H, I]")[2];
    const Tensor recurrent = load("R", {directions, 3 * hidden, hidden}, "[D, 3H, H]");
    const Tensor input = load("W", {directions, 3 * hidden, gru_.input}, "[D, 3H, I]");
    const bool has_bias = files_.has(named("B"));
    std::int64_t parts = 6;
    for (const std::int64_t openvino : {3, 4}) {
      if (has_bias && files_.shape(named("B")) == Shape{directions, openvino * hidden}) parts = openvino;
    }
    if (parts == 6) require_variant("ONNX weights");
    const Tensor bias = has_bias ? load("B", {directions, parts * hidden}, "[D, 6H]") : Tensor{};
    for (std::int64_t d = 0; d < directions; ++d) {
      gru_.cells.push_back({input.at(d), recurrent.at(d), has_bias ? bias.at(d) : bias});
    }
    return gru_;
  }

  StoredGru keras() {
    gru_.options.layout = WeightLayout::keras;
    const std::int64_t hidden = gru_.hidden = files_.shape(named("recurrent_kernel"), 2, "[H, 3H]")[0];
    gru_.input = files_.shape(named("kernel"), 2, "[I, 3H]")[0];
    reference::GruWeights& cell = gru_.cells.emplace_back();
    cell.recurrent = load("recurrent_kernel", {hidden, 3 * hidden}, "[H, 3H]");
    cell.input = load("kernel", {gru_.input, 3 * hidden}, "[I, 3H]");
    if (!files_.has(named("bias"))) {
      require_variant("Keras weights without a bias");
      return gru_;
    }
    const bool reset_after = files_.shape(named("bias")).size() != 1;
    cell.bias = reset_after ? load("bias", {2, 3 * hidden}, "[2, 3H]") : load("bias", {3 * hidden}, "[3H]");
    if (request_.linear_before_reset.value_or(reset_after) != reset_after) {
      refuse("--linear-before-reset is {:d}, but {} is {}, which Keras saves only for {:d}", !reset_after,
             named("bias"), cell.bias.shape(), reset_after);
    }
    return gru_;
  }

 private:
  [[nodiscard]] std::string named(const std::string& name) const { return request_.prefix + name; }

  [[nodiscard]] Tensor load(const std::string& name, const Shape& shape, std::string_view axes) const {
    return files_.load(named(name), gru_.options.type, shape, axes);
  }

  void require_variant(std::string_view weights) const {
    if (!request_.linear_before_reset) {
      refuse("--linear-before-reset 0 or 1 is required: {} cannot show which variant they were trained for", weights);
    }
  }

  void make_bidirectional(const std::string& evidence) {
    if (request_.reverse)
      refuse("--reverse is for one direction, but {} makes this GRU bidirectional", named(evidence));
    gru_.options.direction = Direction::bidirectional;
  }

  void read_pytorch_sizes(const std::string& suffix) {
    gru_.input = files_.shape(named("weight_ih" + suffix), 2, "[3H, I]")[1];
    gru_.hidden = files_.shape(named("weight_hh" + suffix), 2, "[3H, H]")[1];
  }

  void add_pytorch_cell(const std::string& suffix, std::int64_t width) {
    const std::int64_t gates = 3 * gru_.hidden;
    reference::GruWeights& cell = gru_.cells.emplace_back();
    cell.recurrent = load("weight_hh" + suffix, {gates, gru_.hidden}, "[3H, H]");
    cell.input = load("weight_ih" + suffix, {gates, width}, "[3H, the layer's input width]");
    cell.bias = files_.load_optional(named("bias_ih" + suffix), gru_.options.type, {gates}, "[3H]");
    cell.recurrent_bias = files_.load_optional(named("bias_hh" + suffix), gru_.options.type, {gates}, "[3H]");
  }

  const TensorFiles& files_;
  const RunGruOptions& request_;
  StoredGru gru_;
};

struct Framework {
  const char* input;
  const char* recurrent;
  bool needs_both;  ///< Where one of the names alone is common outside GRUs.
  StoredGru (GruLoader::*load)();

  [[nodiscard]] bool found(const TensorFiles& files, const std::string& prefix) const {
    const int matches = int{files.has(prefix + input)} + int{files.has(prefix + recurrent)};
    return matches >= (needs_both ? 2 : 1);
  }
};

constexpr std::array<Framework, 4> frameworks{{{"weight_ih_l0", "weight_hh_l0", false, &GruLoader::pytorch},
                                               {"weight_ih", "weight_hh", false, &GruLoader::pytorch_cell},
                                               {"W", "R", true, &GruLoader::onnx},
                                               {"kernel", "recurrent_kernel", true, &GruLoader::keras}}};

[[noreturn]] void refuse_without_gru(const TensorFiles& files, const std::string& prefix) {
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
        "no GRU in the input files: they need weight_ih_l0 and weight_hh_l0, W and R, or kernel and recurrent_kernel");
  }
  refuse("no GRU under --prefix '{}'; these prefixes hold one: '{}'", prefix, fmt::join(prefixes, "', '"));
}

}  // namespace

StoredGru load_gru(const TensorFiles& files, const RunGruOptions& options, DataType type) {
  const Framework* match = nullptr;
  for (const Framework& framework : frameworks) {
    if (!framework.found(files, options.prefix)) continue;
    if (match != nullptr) {
      refuse("{0}{1} and {0}{2} belong to two GRUs; give only one", options.prefix, match->input, framework.input);
    }
    match = &framework;
  }
  if (match == nullptr) refuse_without_gru(files, options.prefix);
  GruLoader loader(files, options, type);
  return (loader.*match->load)();
}

}  // namespace gatefold::cli
