#include "files/file_io.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <random>
#include <system_error>

#include "refuse.hpp"

namespace gatefold::cli {

std::ifstream open_input(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) refuse("cannot be opened: {}", std::strerror(errno));
  if (std::filesystem::is_directory(path)) refuse("is a folder, not a file");
  return file;
}

void write_atomically(const std::filesystem::path& path, std::span<const std::span<const std::byte>> pieces) {
  // Renaming would replace a link or a device instead of writing through it.
  std::error_code unresolved;
  const std::filesystem::path target = std::filesystem::weakly_canonical(path, unresolved);
  if (unresolved) refuse("{}: cannot be written: {}", path.string(), unresolved.message());
  if (std::filesystem::exists(target) && !std::filesystem::is_regular_file(target)) {
    refuse("{}: exists and is not a regular file", path.string());
  }

  const auto partial = target.parent_path() / fmt::format(".gatefold-{:08x}.partial", std::random_device{}());
  std::FILE* const file = std::fopen(partial.c_str(), "wbx");
  if (file == nullptr) refuse("{}: cannot be written: {}", path.string(), std::strerror(errno));
  bool written = true;
  for (const auto piece : pieces) {
    written = written && (piece.empty() || std::fwrite(piece.data(), piece.size(), 1, file) == 1);
  }
  written = written && std::fflush(file) == 0 && fsync(fileno(file)) == 0;
  written = std::fclose(file) == 0 && written;
  if (written && std::rename(partial.c_str(), target.c_str()) == 0) return;
  const int cause = errno;
  std::remove(partial.c_str());
  throw std::system_error(cause, std::generic_category(), path.string() + ": writing failed");
}

}  // namespace gatefold::cli
