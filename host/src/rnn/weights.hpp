// A recurrent layer's weights as frameworks store them: checks them, and finds each gate's part.
#pragma once

#include "dispatch/checker.hpp"
#include "rnn/problem.hpp"

namespace gatefold::detail {

struct StoredCell {
  RnnStoredCell places;
  cl_mem recurrent, projection, input;
  std::array<cl_mem, 3> terms;
};

struct StoredModel {
  RnnProblem problem;  ///< With the cell's variant, and without steps, batch and back end.
  std::vector<StoredCell> cells;
};

StoredModel read_weights(const Cell& cell, const ContextState& context, std::span<const CellWeights> weights,
                         const RecurrentOptions& options);

enum class CellViews { weights, gradients };

/// Views for a layer that exists. Gradients are written, in f32, and each is optional.
std::vector<StoredCell> read_cells(Checker& checker, const RnnProblem& problem, WeightLayout layout,
                                   std::span<const CellWeights> cells, CellViews kind);

}  // namespace gatefold::detail
