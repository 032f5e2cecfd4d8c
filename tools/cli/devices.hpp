// `gatefold devices`
#pragma once

#include <string>

namespace gatefold::cli {

/// Marks the device that `choice` picks as the default.
void print_devices(const std::string& choice, bool json);

}  // namespace gatefold::cli
