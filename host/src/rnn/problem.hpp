// A recurrent call as its choice and its programs see it, and what every driver's program shares.
#pragma once

#include <algorithm>

#include "backend/tiles.hpp"
#include "gatefold/recurrent.hpp"
#include "rnn/arguments.h"
#include "rnn/cells.hpp"

namespace gatefold::detail {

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
};

/// What a program depends on, and the choice does not.
struct RnnFeatures {
  GateActivation gate_activation{Activation::sigmoid};
  GateActivation activation{Activation::tanh};
  float clip = 0;
  std::optional<DataType> attention{};
  bool has_lengths = false;
  bool has_mask = false;
  bool has_resets = false;
  int aligned_width = 0;  ///< y and the states are whole, aligned vectors of this many values, or of any fewer.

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

/// Adds the cell, and the macros of kernels/rnn/pass.cl but for the operand type and `STRIP`. `vector_size` is that of
/// the kernel's stores, or 0 for single values.
void define_cell(Program& program, const RnnProblem& problem, const RnnFeatures& features, int vector_size);

}  // namespace gatefold::detail
