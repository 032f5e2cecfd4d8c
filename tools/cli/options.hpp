// What the subcommands share.
#pragma once

#include <string>

#include "gatefold/config.hpp"

namespace gatefold::cli {

/// Where and how an operation runs.
struct Target {
  std::string device{};  ///< As `find_device` takes it.
  Preference prefer{};
};

/// The back end that a recurrent layer must be packed for, if the user named one.
inline std::optional<Backend> forced_backend(const Preference& prefer) {
  return prefer.config ? prefer.config->backend : prefer.backend;
}

}  // namespace gatefold::cli
