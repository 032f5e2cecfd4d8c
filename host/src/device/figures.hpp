// What drivers do not report of a device: the figures from which every cost is estimated.
#pragma once

#include "device/vendors.hpp"

namespace gatefold::detail {

/// A core runs whole work-groups. It is a compute unit, except on Intel's GPUs, where it is an Xe-core.
struct Figures {
  int cores;
  int simd_width;                  ///< Work-items that one instruction serves.
  double vector_flops_per_ns;      ///< Of a core's ordinary lanes.
  double matrix_flops_per_ns;      ///< Of a core's matrix units, with 16-bit operands. Zero if no back end uses any.
  double cache_bytes_per_ns;       ///< That a core draws from the last cache while all others do.
  double memory_bytes_per_ns;      ///< Of the whole device.
  double cache_bytes;              ///< What stays in the last cache while every core reads it.
  double launch_ns;                ///< What a launch adds when it follows another.
  double exchange_ns;              ///< Until a work-group sees what another has stored.
  int core_registers;              ///< Of 32 bits.
  int item_registers;              ///< The most that a work-item can have.
  int spare_registers;             ///< Of those, what its compiler needs beyond a count of live values.
  Index core_local_bytes;          ///< That its work-groups have together.
  bool runs_work_groups_together;  ///< If all fit at once, so that they may wait for each other.
};

/// Those of the device's family, or cautious ones.
Figures figures_of(const DeviceInfo& device);

/// The narrowest reported size from 8 to 32, or 0 if there is none. That is the width of an EU and of its XMX unit, and
/// leaves each work-item the most registers.
int intel_sub_group_size(const DeviceInfo& device);

}  // namespace gatefold::detail
