#include "rnn/small.hpp"

#include <cmath>
#include <utility>

#include "backend/few_rows.hpp"

namespace gatefold::detail {
namespace {

constexpr int small_lanes = 32;

int unit_weights(const RnnProblem& problem) {
  const Cell& cell = problem.cell;
  return cell.gates * widest_input(problem) + cell.first_gates * problem.state_size +
         (cell.phases - 1) * problem.hidden;
}

}  // namespace

void add_small(std::vector<Candidate>& found, Backend backend, const RnnProblem& problem, const DeviceInfo& device) {
  const Figures figures = figures_of(device);
  // The weights may take three quarters of the registers. The kernel does not read panels.
  const int most_weights = (device.is_gpu ? figures.item_registers + 1 : 128) / 4 * 3;
  // A compiler that needs spare registers also loads a whole row at once.
  const int row = figures.spare_registers > 0 ? widest_input(problem) + problem.hidden : 0;
  const int held = unit_weights(problem) + figures.spare_registers + row;
  if (traits_of(backend).packs_panels || traits_of(backend).spills_readily || held > most_weights) return;
  // The registers that hold fetched input bound the steps.
  constexpr int most_fetched = 16;
  const int input = widest_input(problem);
  const int steps = std::clamp(most_fetched * problem.hidden / input, 1, 16);
  int last_rows = 0;
  for (const int items : {small_lanes, 4 * small_lanes}) {
    const int rows = std::clamp(items / problem.hidden, 1, small_lanes);
    const Index bytes = Index{4} * rows * ((steps + 1) * round_up(input, 4) + 2 * round_up(problem.hidden, 4));
    if (rows == std::exchange(last_rows, rows) || rows * problem.hidden > device.max_work_group_size ||
        bytes > std::min(device.local_memory_bytes, 32 * kibibyte)) {
      continue;
    }
    const double steps_ns =
        static_cast<double>(std::max<Index>(problem.steps, 1)) * small_step_ns({rows, steps}, problem, device);
    const double loading_ns = 12.0 * unit_weights(problem);
    found.push_back({{.backend = backend,
                      .strategy = Strategy::sequence,
                      .tile_m = rows,
                      .tile_n = problem.cell.gates * problem.hidden,
                      .stages = steps,
                      .on_chip = in_work_items},
                     problem.layers * (1.85 * figures.launch_ns + loading_ns + steps_ns)});
  }
}

double small_step_ns(SmallConfig config, const RnnProblem& problem, const DeviceInfo& device) {
  const Figures figures = figures_of(device);
  const auto work_groups =
      static_cast<double>(ceil_div(std::max<Index>(problem.batch, 1), config.rows) * problem.directions);
  const double sub_groups = std::ceil(1.0 * config.rows * problem.hidden / small_lanes);
  const double instructions = unit_weights(problem) * 7.0 / 6 + (problem.type == DataType::f32 ? 70 : 45);
  const double issue_ns = instructions * 2 * small_lanes / figures.vector_flops_per_ns;
  const double latency = device.is_gpu ? (46 + 4.6 * sub_groups) * problem.cell.phases + 5.2 * issue_ns : issue_ns;
  return std::max(latency, std::ceil(work_groups / figures.cores) * sub_groups * issue_ns * (device.is_gpu ? 2.7 : 8));
}

Program small_program(const Config& config, const RnnProblem& problem, const RnnFeatures& features,
                      const DeviceInfo& device, int layer) {
  const BackendTraits& traits = traits_of(problem.packed_for);
  Program program{"rnn/driver/small.cl"};
  define_architecture(program, config.backend, 0, device);
  define_cell(program, problem, features, 0);
  program.define({{"OPERAND_TYPE", problem.type},
                  {"STRIP", traits.strip},
                  {"B_K_MAJOR", traits.packs_k_major},
                  {"HIDDEN", problem.hidden},
                  {"STATE_SIZE", problem.state_size},
                  {"INPUT", std::max(input_of(problem, layer), 1)},
                  {"TILE_M", small_config(config).rows},
                  {"STAGES", small_config(config).fetched_steps}});
  return program;
}

}  // namespace gatefold::detail
