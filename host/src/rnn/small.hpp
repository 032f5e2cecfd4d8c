// The driver in which a work-item holds all the weights of one hidden unit: kernels/rnn/driver/small.cl.
#pragma once

#include "rnn/problem.hpp"

namespace gatefold::detail {

struct SmallConfig {
  int rows;           ///< Of a work-group.
  int fetched_steps;  ///< Of x, at a time.
};

inline SmallConfig small_config(const Config& config) { return {config.tile_m, config.stages}; }

/// None if the cell is too large for a work-item's registers.
void add_small(std::vector<Candidate>& found, Backend backend, const RnnProblem& problem, const DeviceInfo& device);

double small_step_ns(SmallConfig config, const RnnProblem& problem, const DeviceInfo& device);

Program small_program(const Config& config, const RnnProblem& problem, const RnnFeatures& features,
                      const DeviceInfo& device, int layer);

}  // namespace gatefold::detail
