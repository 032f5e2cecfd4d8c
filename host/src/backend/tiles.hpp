// The tile product, whatever its back end: what fits a device, what it costs, and its program.
#pragma once

#include "backend/backends.hpp"

namespace gatefold::detail {

int work_group_size(const TileConfig& tile);
Index local_bytes(const TileConfig& tile, const Operands& operands);

/// Work-groups that one compute unit vectors at once.
int occupancy(const TileConfig& tile, const Operands& operands, const DeviceInfo& device);

/// A back end's tiles that suit the operands and fit the device. None if the device lacks the back end.
std::vector<TileConfig> fitting_tiles(Backend backend, const Operands& operands, const DeviceInfo& device);

/// The time of one launch on the device, without the launch itself.
double product_ns(const TileConfig& tile, const Operands& operands, const DeviceInfo& device, TileWork work);

/// The macros of kernels/common/sub_groups.cl, and the operand type.
void define_division(Program& program, const TileConfig& tile, DataType type);

/// The macros of kernels/format/operand.cl, and B's format. With `b_read_once`, B's packs are the first to leave the
/// cache.
void define_operands(Program& program, const Operands& operands, bool b_read_once = false);

Program tile_program(std::string_view file, const TileConfig& tile, const Operands& operands, const DeviceInfo& device);

struct Candidate {
  Config config;
  double ns;
};

/// The size that stands for all those near it in a shape class: the next power of two.
Index size_class(Index size);

}  // namespace gatefold::detail
