// The table of cells. A row is all that the host and the drivers know of one; its file holds the arithmetic.
#pragma once

#include <array>
#include <string_view>

namespace gatefold::detail {

struct Cell {
  std::string_view name;
  std::string_view file;
  int gates;
  int sums;  ///< As many as gates, or one more to keep the last gate's recurrent product apart from its input product.
  /// For each `WeightLayout`, the stored block of each gate.
  std::array<std::array<int, 4>, 4> blocks;
  int states = 1;      ///< h first.
  int parameters = 0;  ///< Values for each unit beside the biases.
  /// A second phase multiplies what the first gives by weights in the last gate's columns, with no bias.
  int phases = 1;
  int first_gates = gates;  ///< Those that the first phase multiplies h for.
  int carried = 0;          ///< Values that the first phase leaves for the second.
  bool takes_attention = false;
  int operands = 1;  ///< Values that a unit hands to the next step's product.

  [[nodiscard]] constexpr int terms() const { return sums + parameters; }
  [[nodiscard]] constexpr int values() const { return states + carried; }
  /// Whether a second phase has weights of its own, which then give h its width.
  [[nodiscard]] constexpr bool projects() const { return phases == 2 && first_gates == gates; }
};

inline constexpr Cell gru_cell{.name = "gru",
                               .file = "rnn/cell/gru.cl",
                               .gates = 3,
                               .sums = 4,
                               .blocks = {{{0, 1, 2}, {1, 0, 2}, {1, 0, 2}, {1, 0, 2}}},
                               .takes_attention = true};

inline constexpr Cell lstm_cell{.name = "lstm",
                                .file = "rnn/cell/lstm.cl",
                                .gates = 4,
                                .sums = 4,
                                .blocks = {{{0, 1, 2, 3}, {0, 2, 3, 1}, {0, 1, 2, 3}, {0, 1, 2, 3}}},
                                .states = 2};

inline constexpr Cell vanilla_cell{.name = "rnn", .file = "rnn/cell/vanilla.cl", .gates = 1, .sums = 1, .blocks = {}};

// ---- Variants

constexpr Cell with_reset_before(Cell gru) {
  gru.phases = 2;
  gru.first_gates = 2;
  gru.carried = 2;
  return gru;
}

constexpr Cell with_projection(Cell lstm) {
  lstm.phases = 2;
  return lstm;
}

/// The stored block of each peephole, in the order of their gates.
inline constexpr std::array peephole_blocks{0, 2, 1};

constexpr Cell with_peepholes(Cell lstm) {
  lstm.parameters = peephole_blocks.size();
  return lstm;
}

/// The backward recurrence, as the drivers see it: the gradients of every gate meet the transposed weights, in one sum.
/// Its terms stay those of the cell, and it reads them from the workspace.
constexpr Cell backward_of(Cell cell) {
  cell.operands = cell.gates;
  cell.parameters = cell.sums - 1;
  cell.gates = cell.first_gates = cell.sums = 1;
  return cell;
}

}  // namespace gatefold::detail
