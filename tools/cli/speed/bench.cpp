#include "speed/bench.hpp"

#include <algorithm>
#include <cstdio>

#include "files/json_output.hpp"
#include "refuse.hpp"
#include "speed/measure.hpp"

namespace gatefold::cli {
namespace {

/// Prints each result at once, so that a run that is cut short loses nothing.
class BenchTable {
 public:
  BenchTable(const DeviceInfo& device, std::size_t name_width, bool json)
      : out_(json ? stderr : stdout), device_(device.name), name_width_(name_width) {
    fmt::print(out_, "device: {} ({}, driver {})\n", device.name, device.platform, device.driver);
    print_line("problem", "op", "dtype", "time (us)", "error", "choice");
  }

  void add(const Job& job, const std::string& name, const Measurement& measured, const std::string& config,
           const std::string& source) {
    const bool failed = !measured.failure.empty();
    const std::string choice = config.empty() ? "" : fmt::format("{} ({})", config, source);
    print_line(name, job.problem.op(), to_string(job.type),
               failed ? "FAILED" : fmt::format("{:.1f}", measured.microseconds),
               failed ? "-" : fmt::format("{:.1e}", measured.error), choice);
    if (failed) fmt::print(stderr, "gatefold: {} in {}: {}\n", name, to_string(job.type), measured.failure);
    results_.push_back({name, std::string(job.problem.op()), job.type, device_, measured.microseconds, measured.error,
                        config, source, measured.failure});
  }

  [[nodiscard]] const std::vector<BenchResult>& results() const { return results_; }

 private:
  void print_line(std::string_view name, std::string_view op, std::string_view type, std::string_view time,
                  std::string_view error, std::string_view choice) {
    fmt::print(out_, "{:<{}}  {:<7}  {:<5}  {:>10}  {:>7}  {}\n", name, name_width_, op, type, time, error, choice);
    std::fflush(out_);
  }

  std::FILE* out_;
  std::string device_;
  std::size_t name_width_;
  std::vector<BenchResult> results_;
};

void bench_job(const Context& context, const Job& job, std::size_t candidates, const Preference& prefer,
               BenchTable& table) {
  Stream stream(context);
  const Workload workload = make_workload(stream, job.problem, job.type, prefer);
  const Calls calls = preferred_calls(workload);
  // Only building shows whether the first candidate gives way to another.
  std::vector<Choice> choices = explain(stream, workload, calls, Action::compile);

  std::vector<std::string> configs;
  for (std::size_t part = 0; part < choices.size(); ++part) {
    const std::string& name = workload.parts[part].name;
    configs.push_back((name.empty() ? "" : name + ": ") + to_string(choices[part].config));
    std::vector<Config>& first_few = choices[part].candidates;
    first_few.resize(std::min(candidates, first_few.size()));
    compile_in_parallel(context, workload, part, first_few);
  }
  table.add(job, job.problem.name, measure(stream, workload, calls, Timing::full),
            fmt::to_string(fmt::join(configs, "; ")), choices[0].source);

  for (std::size_t part = 0; part < choices.size(); ++part) {
    int rank = 0;
    for (const Config& config : choices[part].candidates) {
      table.add(job, part_label(job.problem, workload.parts[part].name),
                measure(stream, workload, calls_forcing(workload, part, config), Timing::quick), to_string(config),
                fmt::format("candidate {}", ++rank));
    }
  }
}

}  // namespace

bool bench(const BenchOptions& options, const Target& target) {
  const std::vector<Job> jobs =
      select_jobs(options.problems.names_problems() ? read_problems(options.problems)
                                                    : built_in_problems(find_device(target.device)),
                  options.problems);
  const Context context(target.device);
  if (const auto backend = forced_backend(target.prefer)) {
    const std::string reason = context.why_unavailable(*backend);
    if (!reason.empty()) refuse("backend {} cannot run on {}: {}", to_string(*backend), context.device().name, reason);
  }
  BenchTable table(context.device(), name_width(jobs), options.json);
  for (const Job& job : jobs) {
    try {
      bench_job(context, job, options.candidates, target.prefer, table);
    } catch (const std::exception& error) {
      table.add(job, job.problem.name, {.failure = error.what()}, "", "");
    }
  }
  if (options.json) fmt::print("{}\n", to_json(table.results()));
  return std::ranges::all_of(table.results(), [](const BenchResult& result) { return result.failure.empty(); });
}

}  // namespace gatefold::cli
