// Opening inputs and replacing outputs.
#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <span>

namespace gatefold::cli {

/// Refuses a folder or a file that cannot be opened. The caller adds the path to the message.
std::ifstream open_input(const std::filesystem::path& path);

/// Writes the pieces, in order, so that the file appears whole or not at all, also after an interrupt. A file that it
/// replaces keeps its permissions.
void write_atomically(const std::filesystem::path& path, std::span<const std::span<const std::byte>> pieces);

/// Throws if anything that was printed did not arrive.
void finish_standard_output();

}  // namespace gatefold::cli
