#include "runtime/files.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <chrono>
#include <fstream>
#include <random>
#include <thread>

namespace gatefold::detail {

namespace fs = std::filesystem;

std::optional<std::string> read_file(const fs::path& path, Index max_bytes) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return std::nullopt;
  // The size comes from the open file, since the name may be given to another at any time.
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  const Index size = file.tellg();
  if (size < 0 || size > max_bytes) return std::nullopt;
  std::string contents(size, '\0');
  if (!file.seekg(0).read(contents.data(), size)) return std::nullopt;
  return contents;
}

void replace_file(const fs::path& path, std::string_view contents) {
  // A link keeps pointing at the file that it named.
  const fs::path target = fs::weakly_canonical(fs::absolute(path));
  fs::create_directories(target.parent_path());
  fs::path draft = target;
  draft += fmt::format(".{:08x}.tmp", std::random_device()());

  std::ofstream file(draft, std::ios::binary);
  file.write(contents.data(), static_cast<std::streamsize>(contents.size()));
  file.close();
  std::error_code error(file ? 0 : (errno != 0 ? errno : EIO), std::generic_category());
  std::error_code ignored;
  if (const fs::file_status old = fs::status(target, ignored); fs::is_regular_file(old)) {
    fs::permissions(draft, old.permissions(), ignored);
  }
  if (!error) fs::rename(draft, target, error);
  if (error) {
    fs::remove(draft, ignored);
    throw fs::filesystem_error("cannot write", path, error);
  }
}

WriterLock::WriterLock(const fs::path& file) : path_(fs::weakly_canonical(fs::absolute(file)).concat(".lock")) {
  // A write takes milliseconds, so a lock that stays unchanged this long was left by a killed process.
  constexpr std::chrono::seconds abandoned(5);
  fs::create_directories(path_.parent_path());
  auto since = std::chrono::steady_clock::now();
  fs::file_time_type seen;
  for (std::error_code error; !fs::create_directory(path_, error);) {
    if (error && error != std::errc::file_exists) throw fs::filesystem_error("cannot lock", path_, error);
    const auto now = std::chrono::steady_clock::now();
    const fs::file_time_type made = fs::last_write_time(path_, error);
    if (made != seen) {
      seen = made;
      since = now;
    } else if (now - since > abandoned) {
      fs::remove(path_);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

WriterLock::~WriterLock() {
  std::error_code ignored;
  fs::remove(path_, ignored);
}

}  // namespace gatefold::detail
