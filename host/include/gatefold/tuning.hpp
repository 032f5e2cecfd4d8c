// The user's tuning file, which every new `Context` reads.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "gatefold/config.hpp"
#include "gatefold/device.hpp"

namespace gatefold {

/// The configuration to use for one shape class on one device.
struct TuningEntry {
  std::string device;       ///< `DeviceInfo::name`
  std::string shape_class;  ///< `Choice::shape_class`
  std::string config;       ///< As `to_string` writes it. Text, so that entries of other releases survive a rewrite.
};

/// `GATEFOLD_TUNING_FILE`, or else the per-user default. Empty if the user has no home folder.
GATEFOLD_EXPORT std::filesystem::path tuning_file_path();

/// A missing file has no entries. Throws `InvalidArgument`, naming the file, if it is damaged or of a newer format.
GATEFOLD_EXPORT std::vector<TuningEntry> read_tuning_file(const std::filesystem::path& path);

/// Adds or replaces one entry and keeps all others. The file changes atomically, and writers in other processes lose
/// nothing. Throws as `read_tuning_file` does, and then leaves the file alone.
GATEFOLD_EXPORT void store_tuning(const std::filesystem::path& path, const TuningEntry& entry);

}  // namespace gatefold
