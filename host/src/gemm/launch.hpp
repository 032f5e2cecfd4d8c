// From checked GEMM arguments to launches.
#pragma once

#include "dispatch/checker.hpp"
#include "gatefold/gemm.hpp"
#include "gemm/candidates.hpp"
#include "runtime/submission.hpp"

namespace gatefold::detail {

inline bool is_gated(Activation activation) {
  return activation == Activation::swiglu || activation == Activation::clamped_swiglu;
}

void check_clamp(const Checker& checker, Activation activation, const SwigluClamp& clamp);

/// One group as a ragged product.
RaggedGemm as_ragged(const Gemm& product);

/// Groups over depth travel as a ragged product too. They are the ones whose D has three axes.
/// Without offsets they share the depth evenly.
RaggedGemm as_ragged(const DepthGemm& product);

/// M: the rows of all groups together.
Index rows_of(const RaggedGemm& product);

/// `buffers_aligned` is `Checker`'s.
Operands operands_of(const RaggedGemm& product, bool buffers_aligned);

GemmProblem problem_of(const RaggedGemm& product, bool buffers_aligned);

/// What the programs depend on, beside the problem.
std::uint64_t variant_of(const RaggedGemm& product);

/// How the calls that `prepare` readies may differ.
enum class Smaller { in_any_size, only_in_rows };

void enqueue_gemm(Submission& submission, const RaggedGemm& product, const Operands& operands, const Config& config,
                  bool buffers_aligned, Smaller smaller = Smaller::in_any_size);

/// Listed groups that share their buffers and transposes, and so one launch. None is empty.
struct GemmBatch {
  std::vector<const Gemm*> groups;
  cl_mem a = nullptr;
  cl_mem b = nullptr;
  cl_mem c = nullptr;
  GemmProblem problem;
  Config config;
};

/// Their configurations are still to choose.
std::vector<GemmBatch> batches_of(std::span<const Gemm> groups, bool buffers_aligned);

void enqueue_gemm(Submission& submission, std::span<GemmBatch> batches, bool buffers_aligned);

}  // namespace gatefold::detail
