// What a context reads once, when it is made.
#pragma once

#include "dispatch/tuning_table.hpp"
#include "gatefold/context.hpp"

namespace gatefold::detail {

struct Settings {
  TuningTable tuning;
  /// The device's facts, with no more local memory than its driver reports.
  DeviceInfo documented_device;
  /// How often a work-group polls for another before it gives up. Negative if none may wait at all.
  int spin_limit;
};

/// The device's facts, less what it claims beyond its driver's documentation and then fails to do.
const DeviceInfo& proven_device(const Context& context);

/// What a back end's known-answer test may assume. Only the one that proves the claims relies on them.
const DeviceInfo& device_to_prove(const Context& context, Backend backend);

}  // namespace gatefold::detail
