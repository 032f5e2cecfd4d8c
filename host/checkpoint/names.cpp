#include "checkpoint/names.hpp"

#include <charconv>
#include <cmath>

namespace gatefold::checkpoint {

CellKind parse_cell(std::string_view text) {
  Names<CellKind> names;
  for (const CellKind cell : all_cells) names.emplace_back(name_of(cell), cell);
  return look_up(text, names);
}

Merge parse_merge(std::string_view text) {
  return look_up<Merge>(text, {{"concat", Merge::concat}, {"sum", Merge::sum}});
}

GateActivation parse_gate_activation(std::string_view text) {
  using enum Activation;
  const std::size_t colon = text.find(':');
  GateActivation result{look_up_printed(text.substr(0, colon), std::array{sigmoid, tanh, relu, hard_sigmoid})};
  if (colon == std::string_view::npos) return result;
  if (result.function != hard_sigmoid) refuse("'{}' has a slope, which only hard_sigmoid takes", text);
  result.slope = within("the slope, as in hard_sigmoid:0.2", [&] { return parse_number(text.substr(colon + 1)); });
  return result;
}

Activation parse_gemm_activation(std::string_view text) {
  using enum Activation;
  if (text == "none") return none;  // Spares Python's commonest call the list below.
  return look_up_printed(text, std::array{none, relu, sigmoid, tanh, gelu, silu, swiglu, clamped_swiglu});
}

Activation parse_expert_activation(std::string_view text) {
  return look_up_printed(text, std::array{Activation::swiglu, Activation::clamped_swiglu});
}

Scoring parse_scoring(std::string_view text) {
  return look_up<Scoring>(text, {{"softmax", Scoring::softmax}, {"sigmoid", Scoring::sigmoid}});
}

WeightFormat parse_weight_format(std::string_view text) { return look_up_printed(text, all_weight_formats); }

bool parse_bit(std::string_view text) {
  if (text != "0" && text != "1") refuse("'{}' is not 0 or 1", text);
  return text == "1";
}

float parse_number(std::string_view text) {
  float value = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, status] = std::from_chars(text.data(), end, value);
  if (status != std::errc{} || stop != end || !std::isfinite(value)) refuse("'{}' is not a finite number", text);
  return value;
}

}  // namespace gatefold::checkpoint
