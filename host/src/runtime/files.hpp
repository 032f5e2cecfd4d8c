// Whole files, read and replaced.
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

}  // namespace gatefold::detail
