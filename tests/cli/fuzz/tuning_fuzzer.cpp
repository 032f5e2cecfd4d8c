// Any tuning file is either refused, or gives a table and keeps its entries when another is stored.
#include <cstdlib>

#include "dispatch/tuning_table.hpp"
#include "fuzz_folder.hpp"
#include "gatefold/error.hpp"
#include "gatefold/tuning.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace gatefold;
  static const FuzzFolder folder;
  const std::filesystem::path file = folder.path / "tuning.json";
  FuzzFolder::write(file, data, size);
  std::vector<TuningEntry> entries;
  try {
    entries = read_tuning_file(file);
  } catch (const InvalidArgument&) {
    return 0;
  }
  for (const TuningEntry& entry : entries) {
    DeviceInfo device;
    device.name = entry.device;
    static_cast<void>(detail::TuningTable(device, {&entry, 1}, {}).find(entry.shape_class));
  }
  store_tuning(file, {"a device", "a class", "tile_m=2"});
  if (read_tuning_file(file).size() < entries.size()) std::abort();
  return 0;
}
