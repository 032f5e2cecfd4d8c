// A recurrent call as its choice and its programs see it, and what every driver's program shares.
#pragma once

#include <algorithm>

#include "backend/tiles.hpp"
#include "gatefold/recurrent.hpp"
#include "rnn/arguments.h"
#include "rnn/cells.hpp"

namespace gatefold::detail {

enum class RnnMode { inference, training, backward };

struct RnnProblem {
  Cell cell = gru_cell;
  DataType type = DataType::f32;
  Backend packed_for = Backend::portable;
  int input = 0;
  int hidden = 0;
  int state_size = hidden;  ///< The width of h.
  int layers = 1;
  int directions = 1;
  int upper_input = 0;  ///< Of every layer but the first.
  Index steps = 0;
  Index batch = 0;
  RnnMode mode = RnnMode::inference;
};

/// The backward recurrence of a layer, which takes no input.
inline RnnProblem backward_of(RnnProblem problem) {
  problem.cell = backward_of(problem.cell);
  problem.input = problem.upper_input = 0;
  problem.mode = RnnMode::backward;
  return problem;
}

inline bool is_backward(const RnnProblem& problem) { return problem.mode == RnnMode::backward; }

/// Those that a driver runs.
inline int units_of(const RnnProblem& problem) {
  return static_cast<int>(round_up(problem.hidden, is_backward(problem) ? RNN_PLANE_GRAIN : 1));
}

/// What all units hand to a product. Of two phases, the other's depth is the width of h.
inline int operand_width(const RnnProblem& problem) { return problem.cell.operands * units_of(problem); }

inline int depth_of(const RnnProblem& problem, int phase) {
  const bool multiplies_h = problem.cell.phases == 2 && phase == (is_backward(problem) ? 1 : 0);
  return multiplies_h ? problem.state_size : operand_width(problem);
}

/// What a step of training moves to and from memory for each unit, beyond what inference does.
inline int recorded_values(const RnnProblem& problem) {
  const int record = problem.cell.terms() + problem.cell.states;
  return is_backward(problem) ? record + 1 + problem.cell.terms() : problem.mode == RnnMode::training ? record : 0;
}

/// Of kernels/rnn/training/workspace.cl, for all cells.
inline Index workspace_width(const RnnProblem& problem) {
  const Cell& cell = problem.cell;
  const Index record = Index{cell.sums + cell.states - 1} * problem.hidden + problem.state_size;
  return record * problem.layers * problem.directions;
}

/// What a program depends on, and the choice does not.
struct RnnFeatures {
  GateActivation gate_activation{Activation::sigmoid};
  GateActivation activation{Activation::tanh};
  float clip = 0;
  std::optional<DataType> attention{};
  bool has_lengths = false;
  bool has_mask = false;
  bool has_resets = false;
  int aligned_width =
      0;  ///< y, the states and the workspace are whole, aligned vectors of this many values, or of any fewer.

  bool operator==(const RnnFeatures&) const = default;
};

enum class Driver { tiled, small, persistent };

/// The value of `Config::on_chip` for the small driver. Others name a product of few rows.
constexpr int in_work_items = 2;

inline Driver driver_of(const Config& config) {
  return config.on_chip == 0 ? Driver::tiled : config.on_chip == in_work_items ? Driver::small : Driver::persistent;
}

inline int layers_per_pass(const Config& config, const RnnProblem& problem) {
  return config.overlap_layers != 0 && problem.directions == 1 ? problem.layers : 1;
}

inline int input_of(const RnnProblem& problem, int layer) { return layer == 0 ? problem.input : problem.upper_input; }

inline int widest_input(const RnnProblem& problem) {
  return std::max({problem.input, input_of(problem, problem.layers - 1), 1});
}

/// Far below the two seconds after which a display driver's watchdog ends a kernel: the longest that a launch is meant
/// to take, and the longest if one work-group has to finish it alone.
constexpr double longest_launch_ns = 20e6;
constexpr double longest_recovery_ns = 300e6;

RnnPacking packing_of(const RnnProblem& problem);

/// Of the kernels in which each work-item takes one vector.
constexpr int unfused_vector_size = 8;

/// Starts the program of such kernels, with the macros of kernels/rnn/packed_vectors.cl.
Program vector_program(std::string_view file, const RnnProblem& problem);

/// The vectors that one cell's weights have, if so many values of each line count.
inline Index weight_vectors(const RnnPacking& packing, Index depth) {
  return packing.columns * depth / unfused_vector_size;
}

/// Adds the cell, and the macros of kernels/rnn/pass.cl but for the operand type and `STRIP`. `vector_size` is that of
/// the kernel's stores, or 0 for single values.
void define_cell(Program& program, const RnnProblem& problem, const RnnFeatures& features, int vector_size);

}  // namespace gatefold::detail
