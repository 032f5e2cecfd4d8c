// The drivers over the tile product, whose state lives in scratch memory: their candidates, costs and programs.
#pragma once

#include "rnn/problem.hpp"

namespace gatefold::detail {

/// The input is made aligned if it is not.
Operands cell_operands(const RnnProblem& problem);

/// Whether a work-item finishes at most two vectors of units, and so has registers to spare.
bool is_small_tile(const Config& config, const RnnProblem& problem);

/// Of the state in the operand type: see kernels/rnn/driver/scratch_state.cl.
inline int operand_copies(const RnnProblem& problem, const RnnFeatures& features) {
  return RNN_STATE_RING * (features.has_resets ? 2 : 1) + problem.cell.phases - 1;
}

/// The GEMMs of every step's input, for any driver that takes it projected.
double projection_ns(const RnnProblem& problem, const DeviceInfo& device);

/// Their times leave out any projection.
void add_tiled(std::vector<Candidate>& found, Backend backend, const RnnProblem& problem, const DeviceInfo& device);

/// That one pass may have.
Index most_tiled_steps(const Config& config, const RnnProblem& problem, const DeviceInfo& device);

Program tiled_program(const Config& config, const RnnProblem& problem, const RnnFeatures& features,
                      const DeviceInfo& device);

Program unfused_program(const RnnProblem& problem, const RnnFeatures& features);

}  // namespace gatefold::detail
