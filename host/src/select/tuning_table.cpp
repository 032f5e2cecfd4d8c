#include "select/tuning_table.hpp"

#include "gatefold/error.hpp"

namespace gatefold::detail {

TuningTable::TuningTable(const DeviceInfo& device, std::span<const TuningEntry> users_entries, std::string fault)
    : fault_(std::move(fault)) {
  for (const TuningEntry& entry : users_entries) {
    if (entry.device != device.name) continue;
    try {
      entries_.emplace(entry.shape_class, Entry{parse_config(entry.config), "tuning file"});
    } catch (const InvalidArgument&) {
      continue;  // It is from another release.
    }
  }
}

std::vector<TuningTable::Entry> TuningTable::find(const std::string& shape_class) const {
  std::vector<Entry> found;
  const auto [first, end] = entries_.equal_range(shape_class);
  for (auto entry = first; entry != end; ++entry) found.push_back(entry->second);
  return found;
}

}  // namespace gatefold::detail
