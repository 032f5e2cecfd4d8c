// How the command reports bad usage and bad input.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string_view>
#include <utility>

#include "gatefold/error.hpp"

namespace gatefold::cli {

/// Ends in exit code 2, as the library's own refusals do.
template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw InvalidArgument(fmt::format(message, std::forward<Arguments>(arguments)...));
}

/// Runs `action`, and puts `place` before the message of a refusal.
template <class Action>
auto within(std::string_view place, Action action) {
  try {
    return action();
  } catch (const InvalidArgument& error) {
    refuse("{}: {}", place, error.what());
  }
}

}  // namespace gatefold::cli
