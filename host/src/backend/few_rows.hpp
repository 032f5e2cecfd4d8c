// The products of a few rows, whose weights stay on chip (kernels/mainloop/few_rows.cl): how each divides its work,
// where the weights then live, and what a step costs.
#pragma once

#include <span>

#include "backend/backends.hpp"

namespace gatefold::detail {

/// A work-item's share of the weights comes in slots of this size.
constexpr int slot_registers = 8;
constexpr int slot_bytes = 4 * slot_registers;

/// What a work-group multiplies in a step.
struct FewRowsWork {
  DataType type;
  int gates, sums;
  int first_gates;  ///< Those that meet the state.
  int phases;       ///< A second multiplies `hidden` values for one gate.
  int hidden, state_size;
  int input;           ///< Its depth, or 0 if it is projected.
  bool team;           ///< The state comes from other work-groups.
  bool stacked;        ///< And so may the input.
  int pair_registers;  ///< That the caller takes for each pair of units that a work-item finishes.
  int units = hidden;  ///< That a cell has. The backward pass multiplies frames that are deeper.

  /// A projected input leaves nothing in a sum that only it would add to.
  [[nodiscard]] int shared_sums() const { return input == 0 ? gates : sums; }
};

struct FewRowsProduct;

/// How a work-group divides that.
struct FewRowsConfig {
  const FewRowsProduct* product;
  Backend backend;
  int rows, units;
  int sub_group_size, sub_groups_n, k_slices;
  int round;      ///< How much is polled for at once, in the product's own measure.
  int stages;     ///< Steps of x that are fetched ahead.
  int bands = 1;  ///< Of rows, where `round` does not say so.
};

FewRowsConfig few_rows_config(const Config& config, int gates);
Config to_config(const FewRowsConfig& division, int gates);

struct FewRowsPlan {
  bool fits;
  int items;
  int registers;       ///< Of each work-item, estimated.
  int register_limit;  ///< For the compiler, or 0 to leave it free.
  int slots, register_slots, local_slots;
  int slice_groups;
  bool input_last;  ///< The state's product comes first, and the input's weights are the first to stay on chip.
  Index local_bytes;
  Index frame_bytes;
};

/// What else bears on a step's time.
struct FewRowsLoad {
  double sharing;  ///< Work-groups on a core.
  double rows;     ///< That exist.
  Index all_rows;  ///< Of every team.
  int layer_members, layers;
  bool waits;  ///< Otherwise a team loads its weights at each step.
  bool projected_leaves_cache;
  double full_share;  ///< Of a stack's diagonals. In the others it fills or drains.
};

struct FewRowsProduct {
  int number;  ///< As `Config::on_chip` has it.
  std::string_view file;
  bool reads_any_input;     ///< Otherwise its rows must be aligned.
  bool suits_single_steps;  ///< With a launch for each.
  /// They need not fit the device.
  std::vector<FewRowsConfig> (*configs)(Backend, const FewRowsWork&, const DeviceInfo&);
  FewRowsPlan (*plan)(const FewRowsConfig&, const FewRowsWork&, const DeviceInfo&);
  double (*step_ns)(const FewRowsConfig&, const FewRowsWork&, const FewRowsPlan&, const FewRowsLoad&,
                    const DeviceInfo&);
  void (*define)(Program&, const FewRowsConfig&, const FewRowsWork&, const FewRowsPlan&);
};

extern const FewRowsProduct few_rows_fma, few_rows_mma_sync, few_rows_xmx;

/// Those that read a back end's packed weights. One that has a helper leaves the product by fma to that.
std::vector<const FewRowsProduct*> few_rows_products(Backend backend);

/// That a work-group may declare under a back end's architecture.
Index most_local_bytes(Backend backend, const DeviceInfo& device);

/// The slots of each work-item, if it takes `block` of the depth in each iteration for each of `unit_tiles`.
int count_slots(const FewRowsWork& work, int block, int unit_tiles);

/// Binds the product and the architecture, and adds the macros that all products need.
void define_few_rows(Program& program, const FewRowsConfig& division, const FewRowsWork& work, const FewRowsPlan& plan,
                     const DeviceInfo& device);

/// Binds a back end's architecture, for a kernel that takes so much local memory.
void define_architecture(Program& program, Backend backend, Index local_bytes, const DeviceInfo& device);

}  // namespace gatefold::detail
