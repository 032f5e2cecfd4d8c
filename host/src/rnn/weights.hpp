// A GRU's weights as frameworks store them: checks them, and finds each gate's part.
#pragma once

#include "gatefold/gru.hpp"
#include "rnn/arguments.h"
#include "rnn/candidates.hpp"
#include "runtime/context_state.hpp"

namespace gatefold::detail {

struct CellSources {
  GruSource input, recurrent;
  GruBiasTerms bias_terms;
  std::array<cl_mem, 2> bias_buffers;
};

struct ModelSources {
  GruProblem problem;  ///< Without steps, batch and back end.
  std::vector<CellSources> cells;
};

ModelSources read_weights(const ContextState& context, std::span<const GruWeights> weights, const GruOptions& options);

}  // namespace gatefold::detail
