#include "dispatch/tuning_table.hpp"

#include "backend/backends.hpp"
#include "gatefold/error.hpp"

namespace gatefold::detail {
namespace {

struct ShippedEntry {
  std::string_view shape_class;
  std::string_view config;
};

// What `gatefold tune` found on an H100, where that beats the heuristic.
constexpr std::array<ShippedEntry, 3> hopper_tuning{{
    {"gru bf16 steps=32 batch=64 input=256 hidden=256 layers=1 directions=2",
     "backend=nvidia-mma,strategy=resident,sub_group_size=32,tile_m=8,tile_n=96,tile_k=2,sub_groups_n=2,k_slices=4,"
     "stages=4,on_chip=1"},
    {"gru bf16 steps=64 batch=64 input=96 hidden=192 layers=3 directions=1",
     "backend=nvidia-mma,strategy=resident,sub_group_size=32,tile_m=8,tile_n=48,tile_k=2,k_slices=4,stages=4,on_chip=1,"
     "overlap_layers=1"},
    {"sum bf16 inputs=8 elements=4194304", "backend=portable,sub_group_size=256,tile_n=1024,tile_k=64"},
}};

}  // namespace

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
  if (!is_hopper(device)) return;
  for (const ShippedEntry& entry : hopper_tuning) {
    entries_.emplace(entry.shape_class, Entry{parse_config(entry.config), "shipped tuning"});
  }
}

std::vector<TuningTable::Entry> TuningTable::find(const std::string& shape_class) const {
  std::vector<Entry> found;
  const auto [first, end] = entries_.equal_range(shape_class);
  for (auto entry = first; entry != end; ++entry) found.push_back(entry->second);
  return found;
}

}  // namespace gatefold::detail
