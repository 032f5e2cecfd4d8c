#include "files/json_output.hpp"

#include <nlohmann/json.hpp>

namespace gatefold::cli {
namespace {

/// Drivers' names and build logs are not always UTF-8.
std::string dump(const nlohmann::json& list) {
  return list.dump(2, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

std::string to_json(std::span<const DeviceReport> devices) {
  nlohmann::json list = nlohmann::json::array();
  for (const auto& [info, is_default, why_unavailable] : devices) {
    nlohmann::json backends;
    for (const auto& [backend, reason] : why_unavailable) {
      backends[std::string(to_string(backend))] = {{"available", reason.empty()}, {"reason", reason}};
    }
    list.push_back({{"index", list.size()},
                    {"name", info.name},
                    {"platform", info.platform},
                    {"driver", info.driver},
                    {"type", info.is_gpu ? "gpu" : "cpu"},
                    {"default", is_default},
                    {"why_unusable", info.why_unusable},
                    {"compute_units", info.compute_units},
                    {"clock_mhz", info.clock_mhz},
                    {"max_work_group_size", info.max_work_group_size},
                    {"float_vector_width", info.float_vector_width},
                    {"local_memory_bytes", info.local_memory_bytes},
                    {"max_allocation_bytes", info.max_allocation_bytes},
                    {"shares_host_memory", info.shares_host_memory},
                    {"sub_group_sizes", info.sub_group_sizes},
                    {"nvidia_sm", info.nvidia_sm},
                    {"backends", backends}});
  }
  return dump(list);
}

std::string to_json(std::span<const BenchResult> results) {
  nlohmann::json list = nlohmann::json::array();
  for (const BenchResult& result : results) {
    list.push_back({{"name", result.name},
                    {"op", result.op},
                    {"dtype", to_string(result.type)},
                    {"device", result.device},
                    {"microseconds", result.microseconds},
                    {"error", result.error},
                    {"config", result.config},
                    {"source", result.source}});
    if (!result.failure.empty()) list.back()["failure"] = result.failure;
  }
  return dump(list);
}

}  // namespace gatefold::cli
