#include "sum/candidates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "sum/arguments.h"

namespace gatefold::detail {

int sum_vector_size(const DeviceInfo& device, bool all_f32) {
  if (!has_lanes(device)) return 16;
  return all_f32 ? 4 : 8;
}

Request request_of(const SumProblem& problem) {
  return {Operation::sum, {static_cast<Index>(problem.type)}, {problem.inputs, problem.elements}};
}

std::string shape_class(const SumProblem& problem) {
  return fmt::format("sum {} inputs={} elements={}", to_string(problem.type), size_class(problem.inputs),
                     size_class(problem.elements));
}

std::vector<Candidate> candidates(const SumProblem& problem, const DeviceInfo& device) {
  constexpr Index input_bytes = sizeof(SumTerm) + sizeof(std::uint64_t);
  const Index room = (device.max_argument_bytes - static_cast<Index>(sizeof(SumShape))) / input_bytes - 2;
  // A CPU's prefetcher follows only so many streams.
  const Index best_inputs = has_lanes(device) ? SUM_MAX_INPUTS : 16;
  const int best_items = has_lanes(device) ? std::min(256, device.max_work_group_size) : 1;
  const int best_iterations = has_lanes(device) ? 1 : 1024;

  std::vector<Candidate> found;
  for (int inputs = 16; inputs <= SUM_MAX_INPUTS && (inputs == 16 || inputs <= room); inputs *= 2) {
    for (const int items : {best_items, best_items / 2, best_items * 2, best_items / 4, best_items / 8}) {
      if (items < 1 || items > device.max_work_group_size || (!has_lanes(device) && items > 1)) continue;
      for (const int iterations : {best_iterations, best_iterations * 2, best_iterations * 4}) {
        // Memory bounds all of these alike, so they rank by their distance from what suits most problems.
        const double distance =
            std::abs(std::log2(1.0 * inputs / static_cast<double>(best_inputs))) * (problem.inputs > 16 ? 1 : 4) +
            std::abs(std::log2(1.0 * items / best_items)) + std::log2(iterations / best_iterations);
        found.push_back({to_config(SumConfig{items, iterations, inputs}), distance});
      }
    }
  }
  return found;
}

Program sum_program(const SumAccess& access, const SumConfig& config, Index inputs, int output_type, bool has_carry,
                    bool padded) {
  Program program{"sum/sum.cl", {{"ARCH", "arch/generic.cl"}}};
  program.barrier_free = true;
  program.define({{"VECTOR_SIZE", access.vector_size},
                  {"WORK_GROUP_SIZE", config.work_group_size},
                  {"ITERATIONS", config.iterations},
                  {"FLAT", access.flat},
                  {"UNIT_STRIDE", access.unit_stride},
                  {"ALIGNED", access.aligned},
                  {"SPREAD", access.spread},
                  {"INPUT_TYPE", access.input_type},
                  {"OUTPUT_TYPE", output_type},
                  {"HAS_CARRY", has_carry},
                  {"PADDED", padded},
                  {"INPUTS", inputs}});
  static_assert(SUM_MAX_INPUTS < 128);
  int digit = 0;
  for (const char* name : {"INPUTS_1", "INPUTS_2", "INPUTS_4", "INPUTS_8", "INPUTS_16", "INPUTS_32", "INPUTS_64"}) {
    program.define({{name, inputs >> digit++ & 1}});
  }
  return program;
}

}  // namespace gatefold::detail
