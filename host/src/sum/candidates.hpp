// Choosing a sum's configuration.
#pragma once

#include "backend/tiles.hpp"
#include "dispatch/request.hpp"

namespace gatefold::detail {

struct SumProblem {
  DataType type = DataType::f32;  ///< The first input's.
  Index inputs = 1;
  Index elements = 0;
};

/// In a `Config`, the work-group is one sub-group, `tile_n` is its vectors and `tile_k` its inputs.
struct SumConfig {
  int work_group_size;
  int iterations;  ///< Vectors that a work-item takes.
  int inputs;      ///< The most in one launch.
};

inline SumConfig sum_config(const Config& config) {
  return {config.sub_group_size, config.tile_n / config.sub_group_size, config.tile_k};
}
inline Config to_config(const SumConfig& sum) {
  return {.sub_group_size = sum.work_group_size, .tile_n = sum.work_group_size * sum.iterations, .tile_k = sum.inputs};
}

/// The values that a work-item moves at once: 16 bytes of the narrowest type on a GPU.
int sum_vector_size(const DeviceInfo& device, bool all_f32);

Request request_of(const SumProblem& problem);
std::string shape_class(const SumProblem& problem);

std::vector<Candidate> candidates(const SumProblem& problem, const DeviceInfo& device);

/// How all launches of a sum move their data.
struct SumAccess {
  int vector_size;
  bool flat, unit_stride, aligned, spread;
  Index input_type;  ///< A `DataType`, or -1 if they differ.
};

/// A `padded` program takes any number of inputs over half of `inputs`, with a carry or without.
Program sum_program(const SumAccess& access, const SumConfig& config, Index inputs, int output_type, bool has_carry,
                    bool padded = false);

}  // namespace gatefold::detail
