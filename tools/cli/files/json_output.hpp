// What `--json` prints.
#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "gatefold/config.hpp"
#include "gatefold/device.hpp"
#include "gatefold/view.hpp"

namespace gatefold::cli {

struct DeviceReport {
  DeviceInfo info;
  bool is_default = false;
  std::vector<std::pair<Backend, std::string>> why_unavailable{};  ///< Every back end; empty text if it runs.
};

struct BenchResult {
  std::string name;
  std::string op;
  DataType type;
  std::string device;
  double microseconds;  ///< This and `error` are printed as null unless they are finite.
  double error;
  std::string config;
  std::string source;
  std::string failure;
};

std::string to_json(std::span<const DeviceReport> devices);
std::string to_json(std::span<const BenchResult> results);

}  // namespace gatefold::cli
