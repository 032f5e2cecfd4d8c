#include "check.hpp"

#include <algorithm>
#include <cstdio>
#include <set>

#include "refuse.hpp"
#include "speed/jobs.hpp"
#include "speed/measure.hpp"

namespace gatefold::cli {
namespace {

// Small enough for any device, with sizes that end inside a tile.
constexpr std::string_view checked_problems = R"([
  {"name": "gemm-ragged", "op": "gemm", "n": 520, "k": 264, "rows": [270, 3, 0, 129, 41]},
  {"name": "gemm-listed", "op": "gemm", "groups": [[65, 33, 77], [1, 130, 9]], "b_layout": "kn", "c": true},
  {"name": "gemm-one-row", "op": "gemm", "n": 200, "k": 4096, "rows": [1]},
  {"name": "gemm-gradient", "op": "gemm", "n": 136, "k": 200, "rows": [70, 0, 3, 129], "weight_gradient": true},
  {"name": "gemm-q4_k", "op": "gemm", "n": 272, "k": 512, "rows": [140, 2], "weights": "q4_k", "activation": "swiglu"},
  {"name": "gemm-q8_0", "op": "gemm", "n": 72, "k": 256, "rows": [1], "weights": "q8_0"},
  {"name": "gemm-q4_0", "op": "gemm", "n": 72, "k": 256, "rows": [3], "weights": "q4_0"},
  {"name": "gemm-q5_k", "op": "gemm", "n": 72, "k": 256, "rows": [40], "weights": "q5_k"},
  {"name": "gemm-q6_k", "op": "gemm", "n": 72, "k": 256, "rows": [1], "weights": "q6_k"},
  {"name": "gemm-fp8", "op": "gemm", "n": 72, "k": 256, "rows": [9], "weights": "fp8"},
  {"name": "gemm-int4", "op": "gemm", "n": 72, "k": 256, "rows": [70], "weights": "int4"},
  {"name": "sum", "op": "sum", "inputs": 17, "elements": 10001, "offset": 1},
  {"name": "gru", "op": "gru", "steps": 9, "batch": 3, "input": 40, "hidden": 72, "layers": 2, "lengths": true},
  {"name": "gru-reset-before", "op": "gru", "steps": 5, "batch": 70, "input": 9, "hidden": 12, "linear_before_reset": false},
  {"name": "lstm", "op": "lstm", "steps": 6, "batch": 20, "input": 48, "hidden": 136, "directions": 2, "mask": true},
  {"name": "rnn", "op": "rnn", "steps": 7, "batch": 1, "input": 33, "hidden": 100, "resets": true},
  {"name": "gru-training", "op": "gru", "steps": 6, "batch": 5, "input": 24, "hidden": 40, "backward": true},
  {"name": "lstm-training", "op": "lstm", "steps": 5, "batch": 33, "input": 20, "hidden": 72, "layers": 2,
   "backward": true},
  {"name": "experts", "op": "experts", "experts": 8, "tokens": 70, "top_k": 2, "hidden": 256, "intermediate": 256},
  {"name": "experts-mxfp4", "op": "experts", "experts": 8, "tokens": 1, "top_k": 2, "hidden": 96, "intermediate": 160,
   "weights": "mxfp4", "activation": "clamped_swiglu", "router": true}
])";

/// Prints each line at once, so that a driver that hangs or crashes leaves all before it.
class CheckReport {
 public:
  CheckReport() {
    fmt::print("| Problem | Type | Result | Error | Time (us) | Configuration |\n|---|---|---|--:|--:|---|\n");
  }

  void add(const Job& job, const std::string& config, Measurement measured) {
    ++checks_;
    fmt::print("| {} | {} | ", job.problem.name, to_string(job.type));
    if (measured.failure.empty()) {
      fmt::print("ok | {:.1e} | {:.1f} | {} |\n", measured.error, measured.microseconds, config);
    } else {
      ++failures_;
      std::ranges::replace_if(
          measured.failure, [](char letter) { return letter == '\n' || letter == '|'; }, ' ');
      fmt::print("**FAILED**: {} | | | {} |\n", measured.failure, config);
    }
    std::fflush(stdout);
  }

  [[nodiscard]] bool conclude() const {
    fmt::print("\n{} of {} checks passed.\n", checks_ - failures_, checks_);
    return failures_ == 0;
  }

 private:
  int checks_ = 0;
  int failures_ = 0;
};

/// Runs the dispatcher's choice, and its first candidate for each other driver or way of splitting the depth.
void check_job(const Context& context, const Job& job, Backend backend, CheckReport& report) {
  Stream stream(context);
  const Workload workload = make_workload(stream, job.problem, job.type, {.backend = backend});
  const Calls calls = preferred_calls(workload);
  const std::vector<Choice> choices = explain(stream, workload, calls, Action::compile);
  report.add(job, to_string(choices[0].config), measure(stream, workload, calls, Timing::quick));
  const auto kind = [](const Config& config) {
    return std::tuple(config.strategy, config.on_chip, config.k_splits > 1);
  };
  for (std::size_t part = 0; part < choices.size(); ++part) {
    std::set seen{kind(choices[part].config)};
    for (const Config& config : choices[part].candidates) {
      if (!seen.insert(kind(config)).second) continue;
      report.add(job, to_string(config),
                 measure(stream, workload, calls_forcing(workload, part, config), Timing::quick));
    }
  }
}

void describe(const DeviceInfo& device) {
  fmt::print("## Gatefold {} on {}\n\n", GATEFOLD_VERSION, device.name);
  fmt::print("- {}, {}, driver {}, OpenCL C {:.1f}\n", device.is_gpu ? "GPU" : "CPU", device.platform, device.driver,
             device.opencl_c_version / 100.0);
  fmt::print("- {} compute units at {} MHz, {} KiB of local memory, work-groups up to {}, sub-groups of [{}]\n",
             device.compute_units, device.clock_mhz, device.local_memory_bytes >> 10, device.max_work_group_size,
             fmt::join(device.sub_group_sizes, ", "));
}

}  // namespace

bool check_device(const CheckOptions& options, const Target& target) {
  const std::vector<Job> jobs =
      select_jobs(parse_problems(checked_problems), {.only = options.only, .types = options.types});
  const Context context(target.device);
  const std::optional<Backend> forced = target.prefer.backend;
  if (const std::string why = forced ? context.why_unavailable(*forced) : ""; !why.empty()) {
    refuse("backend {} cannot run on {}: {}", to_string(*forced), context.device().name, why);
  }
  describe(context.device());
  std::vector<Backend> backends;
  for (const Backend backend : all_backends) {
    const std::string why = context.why_unavailable(backend);
    fmt::print("- `{}` is {}\n", to_string(backend), why.empty() ? "available" : "unavailable: " + why);
    if (why.empty() && forced.value_or(backend) == backend) backends.push_back(backend);
  }
  fmt::print("\n");
  CheckReport report;
  for (const Backend backend : backends) {
    for (const Job& job : jobs) {
      try {
        check_job(context, job, backend, report);
      } catch (const Error& error) {
        report.add(job, fmt::format("backend={}", to_string(backend)), {.failure = error.what()});
      }
    }
  }
  return report.conclude();
}

}  // namespace gatefold::cli
