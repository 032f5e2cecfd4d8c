// Writes the programs that the dispatcher can pick on described GPUs, for offline compilers: FOLDER/TARGET/NAME.cl.
// Types, layouts and options take turns over the tiles. Intel's registers are scarcest, so there every GEMM tile comes
// in every type, and the largest in every layout at both sizes of type.

#include <filesystem>
#include <fstream>
#include <iostream>

#include "backend/streamed.hpp"
#include "described.hpp"
#include "gatefold/activation.hpp"
#include "gemm/packed.hpp"
#include "moe/routing.hpp"
#include "rnn/backward.hpp"
#include "rnn/tiled.hpp"
#include "runtime/environment.hpp"
#include "runtime/source.hpp"
#include "sum/candidates.hpp"

namespace gatefold::test {
namespace {

using namespace detail;

constexpr std::array types{DataType::f32, DataType::f16, DataType::bf16};

void write(const std::filesystem::path& folder, const std::string& name, const Program& program,
           const DeviceInfo& device) {
  std::ofstream file(folder / (name + ".cl"));
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file << "// register limit " << program.register_limit << "\n// OpenCL C "
       << (program.newest_language ? device.opencl_c_version : 120) << '\n'
       << expand_source(program, device);
}

std::string name_of(std::string_view operation, DataType type, const Config& config) {
  return std::string(operation) + "," + std::string(to_string(type)) + "," + to_string(config);
}

// Those of the back end that multiplies such operands fastest.
std::vector<TileConfig> tiles_of(const Described& device, const Operands& operands) {
  constexpr Index large = 4096;
  const Config best = first_choice(GemmProblem{operands, 1, large, large, large}, device.info);
  return fitting_tiles(best.backend, operands, device.info);
}

void write_gemms(const std::filesystem::path& folder, const Described& device) {
  const std::vector<Operands> layouts{{.a_aligned = true, .b_aligned = true},
                                      {.b_k_major = false, .a_aligned = true, .b_aligned = true},
                                      {.a_aligned = true, .b_aligned = true, .gathered = true, .paired = true},
                                      {.a_k_major = false, .listed = true}};
  for (const DataType type : types) {
    for (std::size_t layout = 0; layout < layouts.size(); ++layout) {
      Operands operands = layouts[layout];
      operands.type = type;
      const std::vector<TileConfig> tiles = tiles_of(device, operands);
      for (std::size_t tile = 0; tile < tiles.size(); ++tile) {
        // The first tiles have the most sums, and so the fewest registers to spare.
        const std::size_t turn = tile + static_cast<std::size_t>(type);
        const bool wanted = is_intel_gpu(device.info)
                                ? (tile <= 1 ? type == DataType::f32 || layout % 2 == turn % 2 : layout == turn % 2)
                            : type == DataType::f32 ? layout == tile % 4
                                                    : layout == tile % 4 && (turn + tile / 4) % 2 == 0;
        if (!wanted) continue;
        const bool routed = operands.gathered;
        const Epilogue epilogue{.output = type,
                                .bias = routed ? std::optional(type) : std::nullopt,
                                .activation = routed ? Activation::swiglu : Activation::none,
                                .whole_vectors = operands.b_aligned,
                                .has_c = operands.listed,
                                .has_row_scale = routed,
                                .has_scatter = routed};
        Config config = to_config(tiles[tile]);
        if (traits_of(config.backend).orders_work_groups && config.k_slices > 1) config.k_splits = 2;
        const Program program = gemm_program(config, operands, !operands.listed, epilogue, device.info);
        write(folder, name_of("gemm" + std::to_string(layout), type, config), program, device.info);
      }
    }
  }
}

// A weight gradient, whose operands both have the depth as their slow axis.
void write_depth_gemm(const std::filesystem::path& folder, const DeviceInfo& device) {
  const Operands operands{.type = DataType::bf16,
                          .a_k_major = false,
                          .b_k_major = false,
                          .a_aligned = true,
                          .b_aligned = true,
                          .ragged_depth = true};
  const Config config = first_choice(GemmProblem{operands, 32, 4096, 7168, 4096}, device);
  const Program program =
      gemm_program(config, operands, true, {.output = operands.type, .whole_vectors = true}, device);
  write(folder, name_of("depth", operands.type, config), program, device);
}

Operands packed_operands(DataType type, WeightFormat format, bool paired) {
  const bool dense = format == WeightFormat::dense;
  return {.type = type,
          .a_aligned = true,
          .b_aligned = true,
          .paired = paired,
          .b_type = dense ? std::nullopt : std::optional(DataType::f16),
          .b_packing = packing_of(MatrixForm{.format = format, .group_depth = 128, .has_zeros = true})};
}

// The choice for every other weight format, with types and heights in turn: tiles for many rows, and streams for a few.
void write_packed_gemms(const std::filesystem::path& folder, const DeviceInfo& device, std::size_t turn) {
  constexpr std::array<Index, 4> heights{1, 4096, 8, 100};
  const bool full = environment("GATEFOLD_TEST_FULL") == "1";
  for (std::size_t i = full ? 0 : turn % 2; i < all_weight_formats.size(); i += full ? 1 : 2) {
    const WeightFormat format = all_weight_formats[i];
    const Operands operands = packed_operands(types[++turn % types.size()], format, false);
    const GemmProblem problem{operands, 1, heights[turn % heights.size()], 4096, 4096};
    const Config chosen = first_choice(problem, device);
    for (const auto& [config, ns] : candidates(problem, device)) {
      if (config != chosen && !(full && is_streamed(config) && config.backend == chosen.backend)) continue;
      write(folder, name_of(to_string(format), operands.type, config),
            gemm_program(config, operands, true, {.output = operands.type, .whole_vectors = true}, device), device);
    }
  }
}

// The two launches of an expert layer for one token.
void write_experts(const std::filesystem::path& folder, const DeviceInfo& device, WeightFormat format) {
  for (const bool up : {true, false}) {
    Operands operands = packed_operands(DataType::bf16, format, up);
    operands.chained = !up;
    const Config config = first_choice(GemmProblem{operands, 8, up ? 8 : 1, 2048, 2048, false, true}, device);
    Program program = streamed_program(up ? "moe/gate_up.cl" : "moe/down.cl", config, operands, device);
    const auto [most_experts, by_logits] = choice_macros({});
    program.define({{"ACTIVATION", Activation::swiglu}, {"HAS_LOGITS", 1}, most_experts, by_logits});
    write(folder, name_of(up ? "gate_up" : "down", operands.type, config), program, device);
  }
}

// Three sets of options take turns.
void write_recurrent(const std::filesystem::path& folder, const Config& config, const RnnProblem& problem, int turn,
                     const DeviceInfo& device) {
  const bool attends = turn % 3 == 1 && problem.cell.takes_attention;
  const RnnFeatures features{.attention = attends ? std::optional(DataType::f32) : std::nullopt,
                             .aligned_width = turn % 3 == 0 ? 16 : 0};
  constexpr std::array modes{"", "-training", "-backward"};
  const std::string name = std::string(problem.cell.name) + std::to_string(problem.hidden) +
                           (problem.cell.phases > 1 ? "-two-phases" : "") +
                           modes.at(static_cast<std::size_t>(problem.mode));
  write(folder, name_of(name, problem.type, config), driver_program(config, problem, features, device, 0), device);
}

// One in `stride` of a cell's tiles and strategies, from a start that differs with the type.
void write_recurrent_tiles(const std::filesystem::path& folder, const Cell& cell, int stride,
                           const DeviceInfo& device) {
  for (const DataType type : types) {
    const RnnProblem problem{.cell = cell, .type = type, .packed_for = packing_backend(type, device)};
    int turn = static_cast<int>(type) + cell.gates + cell.phases;
    for (const TileConfig& tile : fitting_tiles(problem.packed_for, cell_operands(problem), device)) {
      const BackendTraits& traits = traits_of(tile.backend);
      Config config = to_config(tile);
      for (const Strategy strategy : {Strategy::cell, traits.persistent ? Strategy::resident : Strategy::sequence}) {
        config.strategy = strategy;
        config.project_input = traits.projects_input && turn / stride % 3 == 2 ? 1 : 0;
        if (turn % stride == 0) write_recurrent(folder, config, problem, turn / stride, device);
        ++turn;
      }
    }
  }
}

// The drivers that keep weights on chip are compiled for a layer's sizes, so these are the choices for some layers.
// Neighbouring devices take each in different types.
void write_recurrent_choices(const std::filesystem::path& folder, const DeviceInfo& device, std::size_t device_turn) {
  const std::vector<RnnProblem> problems{
      {.input = 8, .hidden = 8, .steps = 512, .batch = 33},
      {.cell = lstm_cell, .input = 128, .hidden = 128, .steps = 100, .batch = 1},
      {.input = 384, .hidden = 256, .directions = 2, .steps = 1024, .batch = 1},
      {.input = 512, .hidden = 512, .layers = 2, .upper_input = 512, .steps = 100, .batch = 16},
      {.cell = vanilla_cell, .input = 1024, .hidden = 1024, .steps = 100, .batch = 64},
      {.input = 2048, .hidden = 2048, .steps = 1, .batch = 4}};
  int turn = 0;
  for (RnnProblem problem : problems) {
    for (const DataType type : {DataType::f32, turn % 4 == 0 ? DataType::f16 : DataType::bf16}) {
      problem.type = type;
      problem.packed_for = packing_backend(type, device);
      if (environment("GATEFOLD_TEST_FULL") == "1" || (turn + turn / 2 + device_turn) % 2 == 0)
        write_recurrent(folder, first_choice(problem, device), problem, turn, device);
      ++turn;
    }
  }
}

// A training step's two recurrences: on chip for a narrow batch, and by tiles for a wide one.
void write_training(const std::filesystem::path& folder, const DeviceInfo& device) {
  const std::vector<RnnProblem> problems{
      {.type = DataType::bf16, .input = 256, .hidden = 256, .steps = 100, .batch = 4},
      {.cell = lstm_cell, .type = DataType::f16, .input = 1024, .hidden = 1024, .steps = 100, .batch = 512}};
  for (RnnProblem forward : problems) {
    forward.packed_for = packing_backend(forward.type, device);
    forward.mode = RnnMode::training;
    for (const RnnProblem& problem : {forward, backward_of(forward)}) {
      write_recurrent(folder, first_choice(problem, device), problem, 0, device);
    }
    if (forward.type == DataType::bf16)
      write(folder, "gradients", gradients_program(forward, {.aligned_width = 16}), device);
  }
}

// The longest launch, of mixed types, which is the largest sum kernel.
void write_sum(const std::filesystem::path& folder, const DeviceInfo& device) {
  const Config config = first_choice(SumProblem{DataType::f32, 300, 1 << 20}, device);
  const SumAccess access{.vector_size = sum_vector_size(device, false),
                         .flat = true,
                         .unit_stride = true,
                         .aligned = true,
                         .spread = false,
                         .input_type = -1};
  const Program program = sum_program(access, sum_config(config), config.tile_k, static_cast<int>(DataType::f32), true);
  write(folder, name_of("sum", DataType::f32, config), program, device);
}

}  // namespace
}  // namespace gatefold::test

int main(int count, char** arguments) {
  if (count != 2) {
    std::cerr << "usage: gatefold_programs FOLDER\n";
    return 2;
  }
  std::size_t turn = 0;
  for (const auto& device : gatefold::test::described_devices()) {
    if (device.target.empty()) continue;
    const auto folder = std::filesystem::path(arguments[1]) / device.target;
    std::filesystem::create_directories(folder);
    gatefold::test::write_gemms(folder, device);
    gatefold::test::write_depth_gemm(folder, device.info);
    gatefold::test::write_packed_gemms(folder, device.info, turn);
    gatefold::test::write_experts(folder, device.info,
                                  gatefold::all_weight_formats[turn++ % gatefold::all_weight_formats.size()]);
    using namespace gatefold::detail;
    gatefold::test::write_recurrent_tiles(folder, gru_cell, is_intel_gpu(device.info) ? 3 : 11, device.info);
    for (const auto& cell : {with_reset_before(gru_cell), lstm_cell, vanilla_cell}) {
      gatefold::test::write_recurrent_tiles(folder, cell, is_intel_gpu(device.info) ? 7 : 17, device.info);
    }
    gatefold::test::write_recurrent_choices(folder, device.info, turn);
    gatefold::test::write_training(folder, device.info);
    gatefold::test::write_sum(folder, device.info);
  }
}
