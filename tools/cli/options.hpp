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

/// The same back end and strategy, for a call that a forced configuration is not meant for.
inline Preference without_config(const Preference& prefer) {
  return {.backend = forced_backend(prefer), .strategy = prefer.strategy};
}

}  // namespace gatefold::cli
