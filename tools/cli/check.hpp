// `gatefold check`: whether a device computes every operation right, as a report for an issue.
#pragma once

#include <string>
#include <vector>

#include "gatefold/view.hpp"
#include "options.hpp"

namespace gatefold::cli {

struct CheckOptions {
  std::vector<std::string> only{};
  std::vector<DataType> types{DataType::f32, DataType::f16, DataType::bf16};
};

/// Prints Markdown. Of the target's preference it reads only the back end. False if any check failed.
bool check_device(const CheckOptions& options, const Target& target);

}  // namespace gatefold::cli
