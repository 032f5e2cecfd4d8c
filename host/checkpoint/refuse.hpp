// Refusals that say where in the input the fault lies.
#pragma once

#include <fmt/ranges.h>

#include <string_view>

#include "src/refuse.hpp"

namespace gatefold::checkpoint {

using detail::refuse;

/// Runs `action`, and puts `place` before the message of a refusal.
template <class Action>
auto within(std::string_view place, Action action) {
  try {
    return action();
  } catch (const InvalidArgument& error) {
    refuse("{}: {}", place, error.what());
  }
}

}  // namespace gatefold::checkpoint
