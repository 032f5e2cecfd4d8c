// Writes the programs that the dispatcher can pick on Intel's GPUs, for their offline compiler: FOLDER/DEVICE/NAME.cl.
// Every tile comes in every type. The largest come in every layout; for the rest, layouts and options take turns.

#include <filesystem>
#include <fstream>
#include <iostream>

#include "described.hpp"
#include "gatefold/activation.hpp"
#include "rnn/tiled.hpp"
#include "runtime/source.hpp"
#include "sum/candidates.hpp"

namespace gatefold::test {
namespace {

using namespace detail;

constexpr std::array types{DataType::f32, DataType::f16, DataType::bf16};

void write(const std::filesystem::path& folder, const std::string& name, const Program& program) {
  std::ofstream file(folder / (name + ".cl"));
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file << expand_source(program, {});
}

std::string name_of(std::string_view operation, DataType type, const Config& config) {
  return std::string(operation) + "," + std::string(to_string(type)) + "," + to_string(config);
}

void write_gemms(const std::filesystem::path& folder, const DeviceInfo& device) {
  const std::vector<Operands> layouts{{.a_aligned = true, .b_aligned = true},
                                      {.b_k_major = false, .a_aligned = true, .b_aligned = true},
                                      {.a_aligned = true, .b_aligned = true, .gathered = true, .paired = true},
                                      {.a_k_major = false, .listed = true}};
  for (const DataType type : types) {
    for (std::size_t layout = 0; layout < layouts.size(); ++layout) {
      Operands operands = layouts[layout];
      operands.type = type;
      std::vector<Config> configs;
      for (const TileConfig& tile : fitting_tiles(packing_backend(type, device), operands, device))
        configs.push_back(to_config(tile));
      for (std::size_t tile = 0; tile < configs.size(); ++tile) {
        // The first tiles have the most sums, and so the fewest registers to spare.
        if (tile > 1 && layout != (tile + static_cast<std::size_t>(type)) % 2) continue;
        const bool routed = operands.gathered;
        const Epilogue epilogue{.output = type,
                                .bias = routed ? std::optional(type) : std::nullopt,
                                .activation = routed ? Activation::swiglu : Activation::none,
                                .whole_vectors = operands.b_aligned,
                                .has_c = operands.listed,
                                .has_row_scale = routed,
                                .has_scatter = routed};
        const Program program = gemm_program(configs[tile], operands, !operands.listed, epilogue, device);
        write(folder, name_of("gemm" + std::to_string(layout), type, configs[tile]), program);
      }
    }
  }
}

// Three sets of options take turns.
void write_grus(const std::filesystem::path& folder, const DeviceInfo& device) {
  for (const DataType type : types) {
    RnnProblem problem{.type = type, .packed_for = packing_backend(type, device)};
    int turn = static_cast<int>(type);
    for (const TileConfig& tile : fitting_tiles(problem.packed_for, cell_operands(problem), device)) {
      for (const Strategy strategy : {Strategy::cell, Strategy::sequence}) {
        Config config = to_config(tile);
        config.strategy = strategy;
        config.project_input = turn % 3 == 2 ? 1 : 0;
        problem.cell = turn % 3 == 1 ? with_reset_before(gru_cell) : gru_cell;
        const RnnFeatures features{.attention = turn % 3 == 1 ? std::optional(DataType::f32) : std::nullopt,
                                   .aligned_width = turn % 3 == 0 ? 16 : 0};
        write(folder, name_of("gru", type, config), driver_program(config, problem, features, device, 0));
        ++turn;
      }
    }
  }
}

// The longest launch, of mixed types, which is the largest sum kernel.
void write_sum(const std::filesystem::path& folder, const DeviceInfo& device) {
  const Config config = first_choice(SumProblem{DataType::f32, 300, 1 << 20}, device);
  const SumAccess access{.run = sum_run(device, false),
                         .flat = true,
                         .unit_stride = true,
                         .aligned = true,
                         .spread = false,
                         .input_type = -1};
  const Program program = sum_program(access, config, config.tile_k, static_cast<int>(DataType::f32), true);
  write(folder, name_of("sum", DataType::f32, config), program);
}

}  // namespace
}  // namespace gatefold::test

int main(int count, char** arguments) {
  if (count != 2) {
    std::cerr << "usage: gatefold_intel_programs FOLDER\n";
    return 2;
  }
  for (const auto& device : gatefold::test::described_devices()) {
    if (device.ocloc_name.empty()) continue;
    const auto folder = std::filesystem::path(arguments[1]) / device.ocloc_name;
    std::filesystem::create_directories(folder);
    gatefold::test::write_gemms(folder, device.info);
    gatefold::test::write_grus(folder, device.info);
    gatefold::test::write_sum(folder, device.info);
  }
}
