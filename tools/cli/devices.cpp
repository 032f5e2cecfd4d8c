#include "devices.hpp"

#include "files/json_output.hpp"
#include "gatefold/context.hpp"
#include "refuse.hpp"

namespace gatefold::cli {
namespace {

/// A device whose driver fails is still listed, with that failure as each back end's reason.
DeviceReport probe_device(const DeviceInfo& info, std::size_t index) {
  DeviceReport report{info};
  std::optional<Context> context;
  for (const Backend backend : all_backends) {
    try {
      if (!context) context.emplace(std::to_string(index));
      report.why_unavailable.emplace_back(backend, context->why_unavailable(backend));
    } catch (const DeviceError& error) {
      report.why_unavailable.emplace_back(backend, error.what());
    }
  }
  return report;
}

void print_device(const DeviceReport& report, std::size_t index) {
  const DeviceInfo& info = report.info;
  fmt::print("{}: {}{}\n", index, info.name, report.is_default ? " (default)" : "");
  fmt::print("   {}, {}, driver {}\n", info.is_gpu ? "GPU" : "CPU", info.platform, info.driver);
  fmt::print("   {} compute units at {} MHz, {} KiB of local memory, buffers up to {} MiB\n", info.compute_units,
             info.clock_mhz, info.local_memory_bytes >> 10, info.max_allocation_bytes >> 20);
  if (!info.sub_group_sizes.empty()) fmt::print("   sub-groups of {}\n", fmt::join(info.sub_group_sizes, ", "));
  if (!info.why_unusable.empty()) return fmt::print("   unusable: {}\n", info.why_unusable);
  for (const auto& [backend, reason] : report.why_unavailable) {
    fmt::print("   {:<14} {}\n", to_string(backend), reason.empty() ? "available" : "unavailable: " + reason);
  }
}

}  // namespace

void print_devices(const std::string& choice, bool json) {
  const DeviceInfo chosen = find_device(choice);
  std::vector<DeviceReport> reports;
  for (const DeviceInfo& info : list_devices()) {
    reports.push_back(probe_device(info, reports.size()));
    reports.back().is_default = info.id == chosen.id && info.why_unusable.empty();
    if (!json) print_device(reports.back(), reports.size() - 1);
  }
  if (json) fmt::print("{}\n", to_json(reports));
}

}  // namespace gatefold::cli
