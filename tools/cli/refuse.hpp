// How the command reports bad usage and bad input. Both end in exit code 2, as the library's own refusals do.
#pragma once

#include "checkpoint/refuse.hpp"

namespace gatefold::cli {

using checkpoint::refuse;
using checkpoint::within;

}  // namespace gatefold::cli
