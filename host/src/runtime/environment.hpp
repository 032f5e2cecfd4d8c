// Environment variables and per-user folders.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>

namespace gatefold::detail {

/// An empty variable counts as unset.
inline std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

/// Our folder under an XDG base folder, such as `XDG_CACHE_HOME` with its default `.cache`. Empty without a home.
inline std::filesystem::path user_folder(const char* xdg_variable, const char* under_home) {
  for (const char* variable : {xdg_variable, "LOCALAPPDATA"}) {
    if (const auto base = environment(variable)) return std::filesystem::path(*base) / "gatefold";
  }
  const auto home = environment("HOME");
  return home ? std::filesystem::path(*home) / under_home / "gatefold" : std::filesystem::path();
}

}  // namespace gatefold::detail
