#include "files/problems.hpp"

#include <algorithm>
#include <cfloat>

#include "checkpoint/json_input.hpp"
#include "checkpoint/safetensors.hpp"
#include "files/names.hpp"
#include "reference/arithmetic.hpp"
#include "reference/stored_matrix.hpp"
#include "refuse.hpp"

namespace gatefold::cli {
namespace {

using checkpoint::excerpt;
using checkpoint::parse_json;
using checkpoint::whole_number;

using Json = nlohmann::json;
using reference::Cell;

constexpr std::int64_t max_axis = std::int64_t{1} << 30;
constexpr std::int64_t max_sum_elements = std::int64_t{1} << 40;
constexpr std::int64_t max_operands = 1 << 20;  ///< Groups, experts or inputs.
constexpr std::int64_t max_layers = 1024;

/// One problem's keys. The parsers put the key before any refusal.
class Fields {
 public:
  /// Looks for unknown keys first, so that a misspelt one is named, not the one that it leaves missing.
  Fields(const Json& object, std::vector<std::string_view> known) : object_(object) {
    known.insert(known.end(), {"name", "op", "dtype", "config"});
    for (const auto& item : object.items()) {
      if (std::ranges::count(known, item.key()) == 0) {
        refuse("unknown key {}; the keys are {}", excerpt(item.key()), fmt::join(known, ", "));
      }
    }
  }

  [[nodiscard]] bool has(const char* key) const { return object_.contains(key); }

  template <class Parse>
  auto get(const char* key, Parse parse) const {
    if (!has(key)) refuse("the key \"{}\" is missing", key);
    return within(key, [&] { return parse(object_[key]); });
  }

  [[nodiscard]] std::int64_t number(const char* key, std::int64_t most = max_axis, std::int64_t least = 1) const {
    return get(key, [&](const Json& value) { return whole_number(value, least, most); });
  }

  /// This and `word` leave `result` alone if the key is absent.
  void flag(const char* key, bool& result) const {
    if (!has(key)) return;
    result = get(key, [](const Json& value) {
      if (!value.is_boolean() && value != 0 && value != 1) refuse("{} is not true or false", excerpt(value));
      return value.is_boolean() ? value.get<bool>() : value == 1;
    });
  }

  template <class Result, class Parse>
  void word(const char* key, Result& result, Parse parse) const {
    if (!has(key)) return;
    result = get(key, [&](const Json& value) {
      if (!value.is_string()) refuse("{} is not a string", excerpt(value));
      return parse(value.get<std::string>());
    });
  }

 private:
  const Json& object_;
};

template <Cell Kind>
Problem::Operation read_recurrent(const Fields& fields) {
  RecurrentProblem layer{Kind, fields.number("steps"), fields.number("batch"), fields.number("input"),
                         fields.number("hidden")};
  if (fields.has("layers")) layer.layers = fields.number("layers", max_layers);
  if (fields.has("directions") && fields.number("directions", 2) == 2)
    layer.options.direction = Direction::bidirectional;
  if (Kind == Cell::gru) fields.flag("linear_before_reset", layer.options.linear_before_reset.emplace(true));
  fields.flag("attention", layer.attention);
  fields.flag("lengths", layer.lengths);
  fields.flag("mask", layer.mask);
  fields.flag("resets", layer.resets);
  fields.flag("backward", layer.backward);
  if (fields.has("projection")) layer.projection = fields.number("projection", layer.hidden);
  if (fields.has("length")) layer.length = fields.number("length", layer.steps, 0);
  if (layer.length && layer.lengths) refuse("give either length or lengths");
  fields.word("merge", layer.options.merge, parse_merge);
  fields.word("gate_activation", layer.options.gate_activation, parse_gate_activation);
  fields.word("activation", layer.options.activation, parse_gate_activation);
  if (fields.has("clip")) {
    layer.options.clip = fields.get("clip", [](const Json& value) {
      if (!value.is_number() || value < FLT_MIN || value > FLT_MAX)
        refuse("{} is not a positive number", excerpt(value));
      return value.get<float>();
    });
  }
  return layer;
}

std::vector<std::string_view> recurrent_keys(std::vector<std::string_view> of_cell) {
  of_cell.insert(of_cell.begin(), {"steps", "batch", "input", "hidden", "layers", "directions", "merge", "activation",
                                   "clip", "lengths", "length", "mask", "resets", "backward"});
  return of_cell;
}

template <class Parse>
auto read_groups(const Fields& fields, const char* key, Parse parse_group) {
  return fields.get(key, [&](const Json& list) {
    if (!list.is_array() || list.empty() || std::ssize(list) > max_operands) {
      refuse("{} is not a list of 1 to {} groups", excerpt(list), max_operands);
    }
    decltype(GemmProblem::groups) groups;
    for (const Json& group : list) groups.push_back(parse_group(group));
    return groups;
  });
}

ProblemWeights parse_weights(const std::string& name) {
  if (name == "f32" || name == "f16" || name == "bf16") return {.type = parse_dtype(name)};
  return {parse_weight_format(name)};
}

void check_whole_blocks(const char* key, std::int64_t depth, const ProblemWeights& weights) {
  const std::int64_t step = reference::Storage{weights.format}.depth_step();
  if (depth % step != 0)
    refuse("{}: {} is not a multiple of {}, as {} needs", key, depth, step, to_string(weights.format));
}

/// Refuses `key` together with any of `others`.
void exclude(const Fields& fields, const char* key, std::initializer_list<const char*> others) {
  for (const char* other : others) {
    if (fields.has(key) && fields.has(other)) refuse("{} cannot be given with {}", other, key);
  }
}

Problem::Operation read_gemm(const Fields& fields) {
  const auto size = [](const Json& value) { return whole_number(value, 0, max_axis); };
  GemmProblem gemm{.ragged = !fields.has("groups")};
  if (gemm.ragged) {
    const std::int64_t n = fields.number("n");
    const std::int64_t k = fields.number("k", max_axis, 0);
    gemm.groups = read_groups(fields, "rows", [&](const Json& m) { return std::array{size(m), n, k}; });
    std::int64_t rows = 0;
    for (const auto& group : gemm.groups) rows += group[0];
    if (rows > max_axis) refuse("rows: they add up to {}, more than {}", rows, max_axis);
  } else {
    if (fields.has("rows") || fields.has("n") || fields.has("k")) refuse("give either groups, or rows with n and k");
    gemm.groups = read_groups(fields, "groups", [&](const Json& group) {
      if (!group.is_array() || group.size() != 3) refuse("{} is not [m, n, k]", excerpt(group));
      return std::array{size(group[0]), size(group[1]), size(group[2])};
    });
  }
  fields.flag("c", gemm.has_c);
  fields.word("b_layout", gemm.b_is_kn, [](const std::string& layout) {
    if (layout != "nk" && layout != "kn") refuse("'{}' is not one of nk, kn", layout);
    return layout == "kn";
  });
  fields.flag("weight_gradient", gemm.weight_gradient);
  fields.word("activation", gemm.activation, parse_gemm_activation);
  fields.word("weights", gemm.weights, parse_weights);
  exclude(fields, "groups", {"weight_gradient", "activation", "weights"});
  exclude(fields, "weights", {"b_layout"});
  if (gemm.weight_gradient) exclude(fields, "weight_gradient", {"b_layout", "activation", "weights"});
  const auto [m, n, k] = gemm.groups[0];
  if (reference::takes_pairs(gemm.activation) && n % 2 != 0) refuse("n: {} is odd, but the activation takes pairs", n);
  if (gemm.weights) check_whole_blocks("k", k, *gemm.weights);
  return gemm;
}

Problem::Operation read_sum(const Fields& fields) {
  return SumProblem{fields.number("inputs", max_operands), fields.number("elements", max_sum_elements),
                    fields.has("offset") ? fields.number("offset", max_sum_elements, 0) : 0};
}

Problem::Operation read_experts(const Fields& fields) {
  const std::int64_t experts = fields.number("experts", max_operands);
  const std::int64_t top_k = fields.number("top_k", experts);
  ExpertsProblem layer{experts, fields.number("tokens", max_axis / top_k), top_k, fields.number("hidden"),
                       fields.number("intermediate", max_axis / 2)};
  fields.word("weights", layer.weights, parse_weights);
  fields.word("activation", layer.activation, parse_expert_activation);
  fields.flag("router", layer.router);
  check_whole_blocks("hidden", layer.hidden, layer.weights);
  check_whole_blocks("intermediate", layer.intermediate, layer.weights);
  return layer;
}

struct OperationReader {
  std::string_view op;
  std::vector<std::string_view> keys;
  Problem::Operation (*read)(const Fields&);
};

Problem read_problem(const Json& object, std::size_t number) {
  static const std::array<OperationReader, 6> readers{{
      {name_of(Cell::gru), recurrent_keys({"gate_activation", "linear_before_reset", "attention"}),
       read_recurrent<Cell::gru>},
      {name_of(Cell::lstm), recurrent_keys({"gate_activation", "projection"}), read_recurrent<Cell::lstm>},
      {name_of(Cell::rnn), recurrent_keys({}), read_recurrent<Cell::rnn>},
      {GemmProblem::op,
       {"n", "k", "rows", "groups", "b_layout", "c", "activation", "weights", "weight_gradient"},
       read_gemm},
      {SumProblem::op, {"inputs", "elements", "offset"}, read_sum},
      {ExpertsProblem::op,
       {"experts", "tokens", "top_k", "hidden", "intermediate", "weights", "activation", "router"},
       read_experts},
  }};
  if (!object.contains("op")) refuse("{} is not an object with the key \"op\"", excerpt(object));
  const auto reader = std::ranges::find_if(readers, [&](const auto& entry) { return object["op"] == Json(entry.op); });
  if (reader == readers.end()) refuse("op: {} is not one of gru, lstm, rnn, gemm, sum, experts", excerpt(object["op"]));

  const Fields fields(object, reader->keys);
  Problem problem{fmt::format("{}-{}", reader->op, number), reader->read(fields)};
  fields.word("name", problem.name, [](const std::string& name) { return name; });
  fields.word("dtype", problem.type, parse_dtype);
  fields.word("config", problem.config, parse_config);
  return problem;
}

}  // namespace

std::vector<Problem> parse_problems(std::string_view text) {
  const Json document = parse_json(text, 4);
  if (document.is_object()) return {read_problem(document, 1)};
  if (!document.is_array() || document.empty()) refuse("{} is not a list of one or more problems", excerpt(document));
  std::vector<Problem> problems;
  for (const Json& object : document) {
    const std::size_t number = problems.size() + 1;
    const std::string name = object.contains("name") ? fmt::format(" ({})", excerpt(object["name"])) : "";
    problems.push_back(within(fmt::format("problem {}{}", number, name), [&] { return read_problem(object, number); }));
  }
  return problems;
}

std::vector<Problem> read_problem_file(const std::string& path) {
  return within(path, [&] {
    std::ifstream file = checkpoint::open_input(path);
    std::string text;
    for (char next = 0; file.get(next);) {
      if (std::ssize(text) == max_problem_file_bytes) refuse("is larger than {} bytes", max_problem_file_bytes);
      text += next;
    }
    return parse_problems(text);
  });
}

}  // namespace gatefold::cli
