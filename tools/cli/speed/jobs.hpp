// Which problems `bench` and `tune` run, and in which types.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "files/problems.hpp"

namespace gatefold::cli {

struct ProblemOptions {
  std::vector<std::string> files{};
  /// One problem given by options: a problem file's keys, with their values as JSON.
  std::map<std::string, std::string> keys{};
  std::vector<std::string> only{};
  std::vector<DataType> types{DataType::f32};

  [[nodiscard]] bool names_problems() const { return !files.empty() || !keys.empty(); }
};

struct Job {
  Problem problem;
  DataType type;
};

std::vector<Problem> read_problems(const ProblemOptions& options);

/// A few seconds' worth of each operation.
std::vector<Problem> built_in_problems(const DeviceInfo& device);

/// Each problem that `only` lets through, in its own type or else in each of `types`.
std::vector<Job> select_jobs(const std::vector<Problem>& problems, const ProblemOptions& options);

/// The width of a column that holds each job's name and a part's.
std::size_t name_width(const std::vector<Job>& jobs);

/// The problem's name, and after a slash the part's if it has one.
std::string part_label(const Problem& problem, const std::string& part);

}  // namespace gatefold::cli
