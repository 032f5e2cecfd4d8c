#include "speed/jobs.hpp"

#include <algorithm>

#include "refuse.hpp"

namespace gatefold::cli {

std::vector<Problem> read_problems(const ProblemOptions& options) {
  std::vector<Problem> problems;
  for (const std::string& path : options.files) {
    std::ranges::move(read_problem_file(path), std::back_inserter(problems));
  }
  if (!options.keys.empty()) {
    std::vector<std::string> members;
    for (const auto& [key, value] : options.keys) members.push_back(fmt::format("\"{}\": {}", key, value));
    const std::string text = fmt::format("{{{}}}", fmt::join(members, ", "));
    problems.push_back(within("the problem given by options", [&] { return parse_problems(text)[0]; }));
  }
  return problems;
}

std::vector<Problem> built_in_problems(const DeviceInfo& device) {
  const std::int64_t scale = device.is_gpu ? (device.shares_host_memory ? 2 : 4) : 1;
  const std::int64_t width = 256 * scale;
  GemmProblem ragged;
  for (const std::int64_t rows : {70, 3, 0, 129, 41, 18, 200, 51})
    ragged.groups.push_back({rows * scale, width, width});
  return {{"gru-stream", RecurrentProblem{.steps = 50, .batch = 1, .input = 128, .hidden = 128, .layers = 2}},
          {"gru-batch", RecurrentProblem{.steps = 16, .batch = 16 * scale, .input = width, .hidden = width}},
          {"lstm-stream", RecurrentProblem{.cell = reference::Cell::lstm, .steps = 50, .input = 128, .hidden = 128}},
          {"gemm-ragged", ragged},
          {"sum-of-8", SumProblem{.inputs = 8, .elements = width * width * 4}},
          {"expert-layer",
           ExpertsProblem{.experts = 8, .tokens = 64 * scale, .top_k = 2, .hidden = width, .intermediate = width / 2}}};
}

std::vector<Job> select_jobs(const std::vector<Problem>& problems, const ProblemOptions& options) {
  std::vector<std::string> names;
  std::vector<Job> jobs;
  for (const Problem& problem : problems) {
    names.push_back(problem.name);
    if (!options.only.empty() && std::ranges::count(options.only, problem.name) == 0) continue;
    for (const DataType type : problem.type ? std::vector{*problem.type} : options.types)
      jobs.push_back({problem, type});
  }
  for (const std::string& name : options.only) {
    if (std::ranges::count(names, name) == 0) refuse("--only: '{}' is not one of {}", name, fmt::join(names, ", "));
  }
  return jobs;
}

std::size_t name_width(const std::vector<Job>& jobs) {
  std::size_t width = std::string_view("problem").size();
  for (const Job& job : jobs) {
    const auto* const layer = std::get_if<RecurrentProblem>(&job.problem.operation);
    width = std::max(width, part_label(job.problem, layer != nullptr && layer->backward ? "backward" : "").size());
  }
  return width;
}

std::string part_label(const Problem& problem, const std::string& part) {
  return part.empty() ? problem.name : problem.name + "/" + part;
}

}  // namespace gatefold::cli
