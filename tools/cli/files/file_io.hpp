// Opening inputs and replacing outputs.
#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <span>

namespace gatefold::cli {

/// Refuses a folder or a file that cannot be opened. The caller adds the path to the message.
std::ifstream open_input(const std::filesystem::path& path);

/// Writes the pieces, in order, so that the file appears whole or not at all.
void write_atomically(const std::filesystem::path& path, std::span<const std::span<const std::byte>> pieces);

}  // namespace gatefold::cli
