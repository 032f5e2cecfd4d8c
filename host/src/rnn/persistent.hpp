// Sizing kernels/rnn/on_chip.cl: where a work-group's weights live, and what a step costs.
#pragma once

#include "rnn/candidates.hpp"

namespace gatefold::detail {

/// What follows from a configuration for one pass.
struct ChipPlan {
  int input;    ///< The widest input that the kernel multiplies, or 0 if it is projected.
  int members;  ///< Work-groups in a team.
  int slabs;    ///< Of each warp.
  int register_slabs;
  int local_slabs;
  int poll_turns;
  int registers;  ///< Of each work-item, estimated.
  Index local_bytes;
  Index frame_bytes;  ///< One tick of one cell in a team's history.
  bool fits;
};

ChipPlan plan_on_chip(const Config& config, const GruProblem& problem, const DeviceInfo& device, int first_layer);

std::vector<Config> on_chip_configs(const GruProblem& problem, const DeviceInfo& device);

double on_chip_step_ns(const Config& config, const GruProblem& problem, const DeviceInfo& device);

/// The whole call, but for any projection.
double on_chip_ns(const Config& config, const GruProblem& problem, const DeviceInfo& device);

}  // namespace gatefold::detail
