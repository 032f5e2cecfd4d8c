// From a checked sum to launches.
#pragma once

#include "gatefold/sum.hpp"
#include "runtime/submission.hpp"
#include "sum/candidates.hpp"

namespace gatefold::detail {

/// Chooses and enqueues. `buffers_aligned` is `Checker`'s.
void dispatch_sum(Submission& submission, const Call& call, const Sum& terms, bool buffers_aligned);

}  // namespace gatefold::detail
