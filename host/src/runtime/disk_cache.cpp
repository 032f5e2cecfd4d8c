#include "runtime/disk_cache.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "runtime/environment.hpp"
#include "runtime/files.hpp"

namespace gatefold::detail {
namespace {

namespace fs = std::filesystem;

// The folder may be one that holds other things, so only names with this in them are ever removed.
constexpr std::string_view entry_suffix = ".gatefold-program";

std::string header_of(std::string_view key, std::string_view binary) {
  return fmt::format("{:016x} {:016x}\n", Hash().add(binary).value(), key.size());
}

}  // namespace

fs::path DiskCache::default_folder() {
  const auto chosen = environment("GATEFOLD_CACHE_DIR");
  if (!chosen) return user_folder("XDG_CACHE_HOME", ".cache");
  return *chosen == "off" ? fs::path() : fs::path(*chosen);
}

fs::path DiskCache::path_of(std::string_view key) const {
  return folder_ / fmt::format("{:016x}{}", Hash().add(key).value(), entry_suffix);
}

std::optional<std::string> DiskCache::load(std::string_view key) const {
  if (!enabled()) return std::nullopt;
  const fs::path path = path_of(key);
  const auto entry = read_file(path, max_bytes_);
  const std::size_t header_size = header_of({}, {}).size();
  if (!entry || entry->size() <= header_size + key.size()) return std::nullopt;
  std::string binary = entry->substr(header_size + key.size());
  if (!entry->starts_with(header_of(key, binary)) || entry->compare(header_size, key.size(), key) != 0) {
    return std::nullopt;
  }
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return binary;
}

void DiskCache::store(std::string_view key, std::string_view binary) const {
  if (!enabled()) return;
  try {
    replace_file(path_of(key), header_of(key, binary).append(key).append(binary));
    trim();
  } catch (const fs::filesystem_error&) {
    return;  // The next process compiles again.
  }
}

void DiskCache::trim() const {
  struct Entry {
    fs::file_time_type used;
    Index bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  for (const fs::directory_entry& file : fs::directory_iterator(folder_)) {
    if (file.path().filename().string().find(entry_suffix) == std::string::npos) continue;
    std::error_code gone;
    const Entry entry{file.last_write_time(gone), static_cast<Index>(file.file_size(gone)), file.path()};
    if (!gone) entries.push_back(entry);
  }
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) { return a.used > b.used; });
  Index total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > max_bytes_) fs::remove(entry.path);
  }
}

}  // namespace gatefold::detail
