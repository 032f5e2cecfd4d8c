// Reads a device's facts from its driver.
#pragma once

#include "gatefold/device.hpp"
#include "runtime/cl.hpp"

namespace gatefold::detail {

DeviceInfo read_device_info(const cl::Device& device);

}  // namespace gatefold::detail
