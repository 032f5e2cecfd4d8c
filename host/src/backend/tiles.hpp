// The tile product, whatever its back end: what fits a device, what it costs, and its program.
#pragma once

#include "backend/backends.hpp"

namespace gatefold::detail {

int work_group_size(const Config& config);
Index local_bytes(const Config& config, const Operands& operands);

/// Work-groups that one compute unit runs at once.
int occupancy(const Config& config, const Operands& operands, const DeviceInfo& device);

/// A back end's tiles that suit the operands and fit the device. None if the device lacks the back end.
std::vector<Config> fitting_tiles(Backend backend, const Operands& operands, const DeviceInfo& device);

/// The time of one launch on the device, without the launch itself.
double product_ns(const Config& config, const Operands& operands, const DeviceInfo& device, TileWork work);

/// What a launch adds when it follows another.
inline double launch_ns(const DeviceInfo& device) { return device.is_gpu ? 3000 : 8000; }

/// Guesses from a device's size, since drivers report neither.
inline double memory_bytes_per_ns(const DeviceInfo& device) {
  return 0.045 * vector_flops_per_ns(device) * cores(device);
}
inline double cache_bytes(const DeviceInfo& device) { return cores(device) * (device.is_gpu ? 250e3 : 8e6); }

/// The macros of kernels/common/sub_groups.cl, and the operand type.
void define_division(Program& program, const Config& config, DataType type);

Program tile_program(std::string_view file, const Config& config, const Operands& operands, const DeviceInfo& device);

struct Candidate {
  Config config;
  double ns;
};

/// Fastest first.
std::vector<Config> ranked(std::vector<Candidate> candidates);

/// The size that stands for all those near it in a shape class: the next power of two.
Index size_class(Index size);

}  // namespace gatefold::detail
