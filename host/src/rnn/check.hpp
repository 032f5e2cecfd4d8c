// The checks of a recurrent call's views.
#pragma once

#include "dispatch/checker.hpp"
#include "rnn/problem.hpp"

namespace gatefold::detail {

void check_sequence(Checker& checker, const RnnProblem& model, const RecurrentSequence& sequence);

}  // namespace gatefold::detail
