// From checked routing arguments to launches.
#pragma once

#include "dispatch/checker.hpp"
#include "gatefold/routing.hpp"
#include "moe/arguments.h"
#include "runtime/submission.hpp"

namespace gatefold::detail {

void enqueue_routing(Submission& submission, const Routing& routing);

void check_rule(const Checker& checker, const RouterRule& rule, Index experts);
RouterLaunch router_launch(const TopK& choice);
/// Those of kernels/moe/choose.cl.
std::array<Macro, 2> choice_macros(const TopK& choice);
void enqueue_top_k(Submission& submission, const TopK& choice);

}  // namespace gatefold::detail
