// Whatever an entry of the program cache holds, it gives the stored binary or nothing.
#include <cstdlib>

#include "fuzz_folder.hpp"
#include "runtime/disk_cache.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const FuzzFolder folder;
  static const gatefold::detail::DiskCache cache(folder.path);
  static const std::filesystem::path entry = [] {
    cache.store("key", "binary");
    return std::filesystem::directory_iterator(folder.path)->path();
  }();
  FuzzFolder::write(entry, data, size);
  if (cache.load("key").value_or("binary") != "binary") std::abort();
  return 0;
}
