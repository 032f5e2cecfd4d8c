// Cuts a recurrent call into passes of a bounded number of steps, and feeds them.
#pragma once

#include "rnn/launch.hpp"

namespace gatefold::detail {

void enqueue_passes(const RnnRun& run);

}  // namespace gatefold::detail
