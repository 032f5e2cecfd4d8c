// Replacing outputs.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace gatefold::cli {

/// Writes the pieces, in order, so that the file appears whole or not at all, also after an interrupt. A file that it
/// replaces keeps its permissions.
void write_atomically(const std::filesystem::path& path, std::span<const std::span<const std::byte>> pieces);

/// Throws if anything that was printed did not arrive.
void finish_standard_output();

}  // namespace gatefold::cli
