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

/// The values that a work-item moves at once: 16 bytes of the narrowest type on a GPU.
int sum_run(const DeviceInfo& device, bool all_f32);

Request request_of(const SumProblem& problem);
std::string shape_class(const SumProblem& problem);

/// A work-group is one sub-group. It takes `tile_n` runs, of up to `tile_k` inputs.
std::vector<Candidate> candidates(const SumProblem& problem, const DeviceInfo& device);

/// How all launches of a sum move their data.
struct SumAccess {
  int run;
  bool flat, unit_stride, aligned, spread;
  Index input_type;  ///< A `DataType`, or -1 if they differ.
};

Program sum_program(const SumAccess& access, const Config& config, Index inputs, int output_type, bool has_carry);

}  // namespace gatefold::detail
