// Compiled programs, kept between processes.
//
// An entry is found by a hash of its key, and holds the whole key, the binary and a checksum. One that is cut, damaged
// or for another key counts as missing, and is replaced. No failure here is an error: it only costs a compile.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "integers.hpp"

namespace gatefold::detail {

class DiskCache {
 public:
  static constexpr Index default_max_bytes = 256 * mebibyte;

  /// `GATEFOLD_CACHE_DIR`, or the user's cache folder. Empty, which keeps nothing, if that variable is `off`.
  static std::filesystem::path default_folder();

  explicit DiskCache(std::filesystem::path folder = default_folder(), Index max_bytes = default_max_bytes)
      : folder_(std::move(folder)), max_bytes_(max_bytes) {}

  [[nodiscard]] bool enabled() const { return !folder_.empty(); }
  [[nodiscard]] std::optional<std::string> load(std::string_view key) const;
  /// Then removes the least recently used entries beyond the size bound.
  void store(std::string_view key, std::string_view binary) const;

 private:
  [[nodiscard]] std::filesystem::path path_of(std::string_view key) const;
  void trim() const;

  std::filesystem::path folder_;
  Index max_bytes_;
};

}  // namespace gatefold::detail
