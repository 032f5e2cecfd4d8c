// Whatever an entry of the program cache holds, it gives a binary only if storing that binary writes the same bytes.
#include <cstdlib>

#include "fuzz_folder.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/files.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace gatefold::detail;
  static const FuzzFolder folder;
  static const DiskCache cache(folder.path);
  static const std::filesystem::path entry = [] {
    cache.store("key", "binary");
    return std::filesystem::directory_iterator(folder.path)->path();
  }();
  FuzzFolder::write(entry, data, size);
  if (const auto binary = cache.load("key")) {
    cache.store("key", *binary);
    if (read_file(entry, mebibyte) != std::string(data, data + size)) std::abort();
  }
  return 0;
}
