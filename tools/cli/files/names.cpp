#include "files/names.hpp"

#include <charconv>
#include <cmath>
#include <vector>

#include "refuse.hpp"

namespace gatefold::cli {
namespace {

template <class Value>
using Names = std::vector<std::pair<std::string_view, Value>>;

template <class Value>
Value look_up(std::string_view text, const Names<Value>& names) {
  std::vector<std::string_view> known;
  for (const auto& [name, value] : names) {
    if (name == text) return value;
    known.push_back(name);
  }
  refuse("'{}' is not one of {}", text, fmt::join(known, ", "));
}

template <class Value, std::size_t Count>
Value look_up_printed(std::string_view text, const std::array<Value, Count>& values) {
  Names<Value> names;
  for (const Value value : values) names.emplace_back(to_string(value), value);
  return look_up(text, names);
}

}  // namespace

DataType parse_dtype(std::string_view text) {
  return look_up_printed(text, std::array{DataType::f32, DataType::f16, DataType::bf16});
}

Backend parse_backend(std::string_view text) { return look_up_printed(text, all_backends); }

Strategy parse_strategy(std::string_view text) { return look_up_printed(text, all_strategies); }

Merge parse_merge(std::string_view text) {
  return look_up<Merge>(text, {{"concat", Merge::concat}, {"sum", Merge::sum}});
}

Activation parse_gemm_activation(std::string_view text) {
  using enum Activation;
  return look_up_printed(text, std::array{none, relu, sigmoid, tanh, gelu, silu, swiglu});
}

GateActivation parse_gate_activation(std::string_view text) {
  using enum Activation;
  const std::size_t colon = text.find(':');
  GateActivation result{look_up_printed(text.substr(0, colon), std::array{sigmoid, tanh, relu, hard_sigmoid})};
  if (colon == std::string_view::npos) return result;
  if (result.function != hard_sigmoid) refuse("'{}' has a slope, which only hard_sigmoid takes", text);
  const char* const end = text.data() + text.size();
  const auto [stop, status] = std::from_chars(text.data() + colon + 1, end, result.slope);
  if (status != std::errc{} || stop != end || !std::isfinite(result.slope)) {
    refuse("the slope in '{}' is not a finite number, as in hard_sigmoid:0.2", text);
  }
  return result;
}

}  // namespace gatefold::cli
