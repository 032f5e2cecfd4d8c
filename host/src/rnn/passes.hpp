// Cuts a GRU call into passes of a bounded number of steps, and feeds them.
#pragma once

#include "rnn/launch.hpp"

namespace gatefold::detail {

void enqueue_gru(const GruRun& run);

}  // namespace gatefold::detail
