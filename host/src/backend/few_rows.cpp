#include "backend/few_rows.hpp"

namespace gatefold::detail {

FewRowsConfig few_rows_config(const Config& config, int gates) {
  return {.product = config.on_chip == few_rows_fma.number ? &few_rows_fma : traits_of(config.backend).few_rows,
          .backend = config.backend,
          .rows = config.tile_m,
          .units = config.tile_n / gates,
          .sub_group_size = config.sub_group_size,
          .sub_groups_n = config.sub_groups_n,
          .k_slices = config.k_slices,
          .round = config.tile_k,
          .stages = config.stages,
          .bands = config.sub_groups_m};
}

Config to_config(const FewRowsConfig& division, int gates) {
  return {.backend = division.backend,
          .sub_group_size = division.sub_group_size,
          .tile_m = division.rows,
          .tile_n = gates * division.units,
          .tile_k = division.round,
          .sub_groups_m = division.bands,
          .sub_groups_n = division.sub_groups_n,
          .k_slices = division.k_slices,
          .stages = division.stages,
          .on_chip = division.product->number};
}

std::vector<const FewRowsProduct*> few_rows_products(Backend backend) {
  const BackendTraits& traits = traits_of(backend);
  std::vector<const FewRowsProduct*> products;
  if (traits.few_rows != nullptr) products.push_back(traits.few_rows);
  if (!traits.packs_panels && !traits.helper) products.push_back(&few_rows_fma);
  return products;
}

Index most_local_bytes(Backend backend, const DeviceInfo& device) {
  const bool locked = is_hopper(device) && !traits_of(backend).unlocks_local_memory;
  return locked ? nvidia_local_memory_bytes : device.local_memory_bytes;
}

int count_slots(const FewRowsWork& work, int block, int unit_tiles) {
  const auto slots = [&](int depth, int gates) { return static_cast<int>(ceil_div(depth, block)) * gates; };
  return unit_tiles * (slots(work.state_size, work.first_gates) + slots(work.hidden, work.phases - 1) +
                       slots(work.input, work.gates));
}

void define_few_rows(Program& program, const FewRowsConfig& division, const FewRowsWork& work, const FewRowsPlan& plan,
                     const DeviceInfo& device) {
  const BackendTraits& traits = traits_of(division.backend);
  define_architecture(program, division.backend, plan.local_bytes, device);
  program.bindings.push_back({"FEW_ROWS", division.product->file});
  program.define({{"OPERAND_TYPE", work.type},
                  {"B_K_MAJOR", traits.packs_k_major},
                  {"STRIP", traits.strip},
                  {"TILE_M", division.rows},
                  {"TILE_UNITS", division.units},
                  {"K_SLICES", division.k_slices},
                  {"STAGES", division.stages},
                  {"SHARED_SUMS", work.shared_sums()},
                  {"HIDDEN", work.hidden},
                  {"STATE_SIZE", work.state_size},
                  {"INPUT", work.input},
                  {"TEAM", work.team},
                  {"STACKED", work.stacked},
                  {"INPUT_LAST", plan.input_last},
                  {"REGISTER_SLOTS", plan.register_slots},
                  {"LOCAL_SLOTS", plan.local_slots}});
  division.product->define(program, division, work, plan);
}

void define_architecture(Program& program, Backend backend, Index local_bytes, const DeviceInfo& device) {
  program.bindings.push_back({"ARCH", traits_of(backend).arch_file});
  if (const auto define = traits_of(backend).define_architecture) define(program, local_bytes, device);
}

}  // namespace gatefold::detail
