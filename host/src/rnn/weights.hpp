// A recurrent layer's weights as frameworks store them: checks them, and finds each gate's part.
#pragma once

#include "rnn/problem.hpp"
#include "runtime/context_state.hpp"

namespace gatefold::detail {

struct StoredMatrix {
  RnnMatrix matrix;
  cl_mem buffer;
};

struct StoredTerms {
  RnnTerms terms;
  cl_mem buffer;
};

struct StoredCell {
  StoredMatrix input, recurrent, projection;
  std::array<StoredTerms, 3> terms;  ///< The input's biases, the state's, and the parameters.
};

struct StoredModel {
  RnnProblem problem;  ///< With the cell's variant, and without steps, batch and back end.
  std::vector<StoredCell> cells;
};

StoredModel read_weights(const Cell& cell, const ContextState& context, std::span<const CellWeights> weights,
                         const RecurrentOptions& options);

}  // namespace gatefold::detail
