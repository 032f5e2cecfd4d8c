// Throwing InvalidArgument with a formatted message.
#pragma once

#include <fmt/format.h>

#include <utility>

#include "gatefold/error.hpp"

namespace gatefold::detail {

template <class... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> message, Values&&... values) {
  throw InvalidArgument(fmt::format(message, std::forward<Values>(values)...));
}

}  // namespace gatefold::detail
