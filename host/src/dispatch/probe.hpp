// Vendor back ends prove themselves on a known answer before they are chosen.
#pragma once

#include "gatefold/context.hpp"

namespace gatefold::detail {

/// The device's facts, less what it claims beyond its driver's documentation and then fails to do.
const DeviceInfo& proven_device(const Context& context);

}  // namespace gatefold::detail
