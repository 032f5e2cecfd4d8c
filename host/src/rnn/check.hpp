// The checks of a recurrent call's views.
#pragma once

#include "rnn/model.hpp"
#include "rnn/weights.hpp"

namespace gatefold::detail {

void check_sequence(Checker& checker, const RnnModel& model, const RecurrentSequence& sequence);

/// Returns where the weights' gradients go: nothing, or an entry for each cell.
std::vector<StoredCell> check_gradients(Checker& checker, const RnnModel& model, const RecurrentSequence& sequence,
                                        const RecurrentGradients& gradients);

}  // namespace gatefold::detail
