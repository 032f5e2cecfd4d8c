// Choosing a GRU's configuration.
#pragma once

#include <algorithm>

#include "backend/tiles.hpp"
#include "dispatch/request.hpp"

namespace gatefold::detail {

struct GruProblem {
  DataType type = DataType::f32;
  Backend packed_for = Backend::portable;
  int input = 0;
  int hidden = 0;
  int layers = 1;
  int directions = 1;
  int upper_input = 0;  ///< Of every layer but the first.
  int phases = 1;       ///< Two for reset-before.
  Index steps = 0;
  Index batch = 0;
};

/// Whether one back end can read weights that were packed for another.
bool shares_packing(Backend backend, Backend other);

/// The operands of the tiled strategies. The input is made aligned if it is not.
Operands cell_operands(const GruProblem& problem);

inline int widest_input(const GruProblem& problem) {
  return std::max({problem.input, problem.layers > 1 ? problem.upper_input : 0, 1});
}

/// Whether a work-item finishes at most two runs of units. It then has registers to spare, except on Intel's GPUs.
bool is_small_tile(const Config& config, const DeviceInfo& device);

/// A tiled strategy's program, without the macros of the gates.
Program cell_program(const Config& config, const GruProblem& problem, const DeviceInfo& device);

inline int layers_per_pass(const Config& config, const GruProblem& problem) {
  return config.overlap_layers != 0 && problem.directions == 1 ? problem.layers : 1;
}

/// The estimated time of one step of one launch's layers.
double step_ns(const Config& config, const GruProblem& problem, const DeviceInfo& device);

Request request_of(const GruProblem& problem);
std::string shape_class(const GruProblem& problem);

/// Every configuration that can run the problem, with its estimated time. The set depends on neither the steps nor the
/// batch.
std::vector<Candidate> candidates(const GruProblem& problem, const DeviceInfo& device);

}  // namespace gatefold::detail
