// The words that metadata and options use for the library's enumerations. Each parser refuses unknown ones.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "checkpoint/refuse.hpp"
#include "gatefold/checkpoint.hpp"
#include "gatefold/experts.hpp"
#include "src/rnn/cells.hpp"

namespace gatefold::checkpoint {

inline constexpr std::array all_cells{CellKind::gru, CellKind::lstm, CellKind::rnn};

constexpr const detail::Cell& row_of(CellKind cell) {
  return cell == CellKind::gru ? detail::gru_cell : cell == CellKind::lstm ? detail::lstm_cell : detail::vanilla_cell;
}
constexpr std::string_view name_of(CellKind cell) { return row_of(cell).name; }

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

/// By the names that `to_string` gives.
template <class Value, std::size_t Count>
Value look_up_printed(std::string_view text, const std::array<Value, Count>& values) {
  Names<Value> names;
  for (const Value value : values) names.emplace_back(to_string(value), value);
  return look_up(text, names);
}

CellKind parse_cell(std::string_view text);
Merge parse_merge(std::string_view text);
/// Takes `hard_sigmoid:SLOPE` too.
GateActivation parse_gate_activation(std::string_view text);
Activation parse_gemm_activation(std::string_view text);
Activation parse_expert_activation(std::string_view text);
Scoring parse_scoring(std::string_view text);
WeightFormat parse_weight_format(std::string_view text);
/// 0 or 1.
bool parse_bit(std::string_view text);
/// A finite number, whatever the locale.
float parse_number(std::string_view text);

}  // namespace gatefold::checkpoint
