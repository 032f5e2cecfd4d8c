// Choosing how a recurrent layer is packed and run.
#pragma once

#include "dispatch/request.hpp"
#include "rnn/problem.hpp"

namespace gatefold::detail {

/// Whether one back end can read weights that were packed for another.
bool shares_packing(Backend backend, Backend other);

/// The back ends to pack for, best first, whether or not they have passed their tests. One that is made for the device
/// comes before `portable`: it has the same drivers, and its own tiles besides.
std::vector<Backend> packing_backends(RnnProblem problem, const DeviceInfo& device);

Request request_of(const RnnProblem& problem);
std::string shape_class(const RnnProblem& problem);

/// Every configuration that can run the problem, with its estimated time.
std::vector<Candidate> candidates(const RnnProblem& problem, const DeviceInfo& device);

/// Empty unless the configuration waits between work-groups, and the context must not.
std::string why_unusable(const RnnProblem& problem, const Context& context, const Config& config);

/// The program that runs the steps of the pass that starts at `first_layer`.
Program driver_program(const Config& config, const RnnProblem& problem, const RnnFeatures& features,
                       const DeviceInfo& device, int first_layer);

/// Otherwise an x whose rows are not aligned is first copied.
bool reads_any_input(const Config& config);

}  // namespace gatefold::detail
