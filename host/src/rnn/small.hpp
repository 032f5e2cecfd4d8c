// Sizing kernels/rnn/small.cl, in which a work-item holds all the weights of one hidden unit.
#pragma once

#include "rnn/candidates.hpp"

namespace gatefold::detail {

/// The value of `Config::on_chip` for this kernel.
constexpr int in_work_items = 2;

/// None if the cell is too large for a work-item's registers.
std::vector<Config> small_configs(Backend backend, const GruProblem& problem, const DeviceInfo& device);

double small_step_ns(const Config& config, const GruProblem& problem, const DeviceInfo& device);

}  // namespace gatefold::detail
