#include "speed/tune.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>

#include "gatefold/tuning.hpp"
#include "refuse.hpp"
#include "speed/search.hpp"

namespace gatefold::cli {
namespace {

/// Keeps the deadline within the range of the clock.
constexpr double max_seconds = 1e9;

std::atomic<bool> interrupted = false;

/// A second Ctrl-C ends the process at once.
void catch_first_interrupt() {
  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
}

/// Replaces the terminal's last line, or with no text clears it.
void show_progress(std::string_view text = {}) {
  if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\033[K{}", text);
}

/// An even share of the time that is left, so that what one search saves goes to the later ones.
Clock::time_point share_until(Clock::time_point deadline, std::size_t searches_left) {
  const auto now = Clock::now();
  return now + (deadline - now) / static_cast<Clock::rep>(searches_left);
}

class Tuner {
 public:
  Tuner(const Target& target, std::filesystem::path file, std::size_t name_width)
      : context_(target.device), prefer_(target.prefer), file_(std::move(file)), name_width_(name_width) {}

  /// Returns whether the problem ran and its results were saved.
  bool tune_job(const Job& job, Clock::time_point deadline) {
    try {
      Stream stream(context_);
      Workload workload = make_workload(stream, job.problem, job.type, prefer_);
      const Calls limited = preferred_calls(workload);
      const std::vector<Choice> allowed = explain(stream, workload, limited);
      // A winner replaces what the library would pick unasked, so that is the time to beat.
      for (Part& part : workload.parts) part.prefer = {};
      const std::vector<Choice> current = explain(stream, workload, preferred_calls(workload));
      for (std::size_t part = 0; part < current.size(); ++part) {
        Choice choice = current[part];
        choice.candidates = allowed[part].candidates;
        if (limited[part].prefer.config) choice.candidates = {allowed[part].config};
        workload.parts[part].prefer.config =
            tune_part(stream, job, workload, part, choice, share_until(deadline, current.size() - part));
      }
      return true;
    } catch (const std::exception& error) {
      show_progress();
      fmt::print(stderr, "gatefold: {} in {}: {}\n", job.problem.name, to_string(job.type), error.what());
      add_remark(job, job.problem.name, "FAILED");
      return false;
    }
  }

  void add_remark(const Job& job, const std::string& label, std::string_view remark) {
    rows_.push_back(row(label, to_string(job.type), "-", "-", "-", "-", remark));
  }

  void print_table() const {
    show_progress();
    fmt::print("device: {}\n", context_.device().name);
    fmt::print("{}\n", row("problem", "dtype", "before (us)", "after (us)", "speed-up", "tried", "result"));
    fmt::print("{}\n{} {}\n", fmt::join(rows_, "\n"), stored_any_ ? "saved in" : "no change to", file_.string());
  }

 private:
  [[nodiscard]] std::string row(std::string_view label, std::string_view type, std::string_view before,
                                std::string_view after, std::string_view gain, std::string_view tried,
                                std::string_view result) const {
    return fmt::format("{:<{}}  {:<5}  {:>11}  {:>11}  {:>8}  {:>9}  {}", label, name_width_, type, before, after, gain,
                       tried, result);
  }

  void store(const std::string& shape_class, const Config& config) {
    store_tuning(file_, {context_.device().name, shape_class, to_string(config)});
    stored_any_ = true;
  }

  Config tune_part(Stream& stream, const Job& job, const Workload& workload, std::size_t part, const Choice& choice,
                   Clock::time_point deadline) {
    const std::string label = part_label(job.problem, workload.parts[part].name);
    // The file has one entry a class, and a second search could undo the first one's gain.
    const auto [first, is_new] = label_by_class_.emplace(choice.shape_class, label);
    if (!is_new) {
      add_remark(job, label, "shares the shape class of " + first->second);
      return choice.config;
    }
    const SearchHooks hooks{
        .should_stop = [&] { return interrupted || Clock::now() >= deadline; },
        .on_progress =
            [&](const SearchState& state) {
              show_progress(fmt::format("{}: {} of {} tried, {:.1f} -> {:.1f} us", label, state.tried, state.candidates,
                                        state.microseconds_before, state.microseconds_after));
            },
        .on_winner = [&](const Config& config) { store(choice.shape_class, config); },
        .on_skipped =
            [&](const Config& config, const std::string& reason) {
              show_progress();
              fmt::print(stderr, "gatefold: {}: skipped {}: {}\n", label, to_string(config), reason);
            }};
    const SearchState state = search(stream, workload, part, choice.config, choice.candidates, hooks);
    std::string result =
        state.best == choice.config ? fmt::format("unchanged ({})", choice.source) : to_string(state.best);
    if (state.skipped > 0) result += fmt::format("; {} skipped", state.skipped);
    rows_.push_back(row(label, to_string(job.type), fmt::format("{:.1f}", state.microseconds_before),
                        fmt::format("{:.1f}", state.microseconds_after),
                        fmt::format("{:.2f}x", state.microseconds_before / state.microseconds_after),
                        fmt::format("{}/{}", state.tried, state.candidates), result));
    return state.best;
  }

  Context context_;
  Preference prefer_;
  std::filesystem::path file_;
  std::size_t name_width_;
  std::map<std::string, std::string> label_by_class_;
  std::vector<std::string> rows_;
  bool stored_any_ = false;
};

}  // namespace

bool tune(const TuneOptions& options, const Target& target) {
  const auto deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                           std::chrono::duration<double>(std::min(options.seconds, max_seconds)));
  if (!options.problems.names_problems()) refuse("tune needs a problem file, or --op with a problem's sizes");
  const std::vector<Job> jobs = select_jobs(read_problems(options.problems), options.problems);
  const std::filesystem::path file = tuning_file_path();
  if (file.empty()) refuse("there is no home folder for the tuning file; set GATEFOLD_TUNING_FILE");
  read_tuning_file(file);  // Refuses a damaged file before any time is spent.

  Tuner tuner(target, file, name_width(jobs));
  catch_first_interrupt();  // After the driver has loaded, since some install handlers of their own.
  bool all_ran = true;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (interrupted || Clock::now() >= deadline) {
      tuner.add_remark(jobs[i], jobs[i].problem.name, interrupted ? "interrupted" : "out of time");
    } else if (!tuner.tune_job(jobs[i], share_until(deadline, jobs.size() - i))) {
      all_ran = false;
    }
  }
  tuner.print_table();
  return all_ran;
}

}  // namespace gatefold::cli
