// Whole files, which other processes may be reading and replacing too.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "integers.hpp"

namespace gatefold::detail {

/// Nothing if it is not a regular file of at most `max_bytes`, or cannot be read.
std::optional<std::string> read_file(const std::filesystem::path& path, Index max_bytes);

/// Readers see the old contents or the new, never a part. Keeps the permissions and makes missing folders. Throws
/// `filesystem_error`.
void replace_file(const std::filesystem::path& path, std::string_view contents);

/// Excludes a file's other writers by making a folder beside it, which is atomic on every system. Waits its turn.
/// Throws `filesystem_error`.
class WriterLock {
 public:
  explicit WriterLock(const std::filesystem::path& file);
  WriterLock(const WriterLock&) = delete;
  WriterLock& operator=(const WriterLock&) = delete;
  ~WriterLock();

 private:
  std::filesystem::path path_;
};

}  // namespace gatefold::detail
