// A GRU's packed weights.
#pragma once

#include "gatefold/gru.hpp"
#include "rnn/arguments.h"
#include "rnn/candidates.hpp"
#include "runtime/submission.hpp"

namespace gatefold::detail {

struct GruModel {
  Context context;
  GruOptions options;
  GruProblem problem;  ///< Without steps and batch.
  GruPacking packing;
  cl::Buffer weights;
  cl::Event packed;
  /// Saves asking the driver about that event at every call.
  std::unique_ptr<std::atomic<bool>> known_packed = std::make_unique<std::atomic<bool>>(false);
};

/// Checks the weights, and enqueues their packing.
GruModel pack_gru(Stream& stream, std::span<const GruWeights> weights, const GruOptions& options, const Call& call);

/// One cell's input or recurrent weights as the B of a GEMM, [depth, packing.columns].
View packed_matrix(const GruModel& model, int cell, bool recurrent, Index depth);

}  // namespace gatefold::detail
