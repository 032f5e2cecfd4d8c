// From a checked sum to launches.
#pragma once

#include "gatefold/sum.hpp"
#include "runtime/submission.hpp"
#include "sum/candidates.hpp"

namespace gatefold::detail {

SumProblem problem_of(const Sum& terms);

/// `buffers_aligned` is `Checker`'s.
void enqueue_sum(Submission& submission, const Sum& terms, const Config& config, bool buffers_aligned);

}  // namespace gatefold::detail
