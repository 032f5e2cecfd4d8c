// A recurrent layer's packed weights.
#pragma once

#include "dispatch/checker.hpp"
#include "rnn/problem.hpp"
#include "runtime/submission.hpp"

namespace gatefold::detail {

struct RnnModel {
  Context context;
  RecurrentOptions options;
  RnnProblem problem;  ///< Without steps and batch.
  RnnPacking packing;
  cl::Buffer weights;
  cl::Event packed;
  /// Saves asking the driver about that event at every call.
  std::unique_ptr<std::atomic<bool>> known_packed = std::make_unique<std::atomic<bool>>(false);
  Index serial = ++models_made;  ///< Tells it from every other, past ones too.

  static inline std::atomic<Index> models_made;
};

/// Checks the weights, and enqueues their packing.
RnnModel pack_model(const Cell& cell, Stream& stream, std::span<const CellWeights> weights,
                    const RecurrentOptions& options, const Call& call);

void repack_model(const RnnModel& model, Stream& stream, std::span<const CellWeights> weights, const Call& call);

/// Refuses a stream of another context.
Checker checker_for(const RnnModel& model, const Stream& stream);

/// Orders a call after the constructor's packing, which may be on another stream.
void follow_packing(Submission& submission, const RnnModel& model);

/// Some depths of one cell's lines as the B of a GEMM, [depth, packing.columns].
View packed_matrix(const RnnModel& model, int cell, Index first_k, Index depth);

}  // namespace gatefold::detail
