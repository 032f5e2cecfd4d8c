// Measurements run in a forked worker, which reports through a pipe, one JSON event a line. When a worker dies, the
// supervisor starts another, which passes over the attempts already made.
#include "harness.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iostream>
#include <limits>
#include <nlohmann/json.hpp>
#include <random>
#include <set>
#include <utility>

namespace peers {
namespace {

using Json = nlohmann::ordered_json;
using Clock = std::chrono::steady_clock;

constexpr Dtype kDtypes[] = {Dtype::f32, Dtype::f16, Dtype::bf16};
constexpr double kNever = std::numeric_limits<double>::infinity();

struct Options {
  std::vector<std::string> files, dtypes{"f32"}, only, skip;
  std::string device;
  unsigned timeout_seconds = 0;
};

// One problem in one type, and what is known of it so far.
struct Case {
  std::string name, op;
  Problem problem;
  Dtype dtype;
  std::vector<Dtype> reported_as{};
  std::set<std::string> settled{};  // Attempts that ended, or that took a worker down.
  double best_us = kNever;
  std::string method{}, device{};
};

int read_size(const Json& value, const std::string& what, int least = 1) {
  if (!value.is_number_integer() || value < least || value > std::numeric_limits<int>::max()) {
    throw std::invalid_argument(what + " is " + value.dump() + ", not an integer from " + std::to_string(least));
  }
  return value;
}

Gemm read_gemm(const Json& entry) {
  Gemm gemm;
  const std::string layout = entry.value("b_layout", "nk");
  if (layout != "nk" && layout != "kn") throw std::invalid_argument("b_layout is " + layout + ", not nk or kn");
  gemm.b_is_nk = layout == "nk";
  gemm.beta = entry.value("c", false) ? 1 : 0;

  // Ragged rows are contiguous. Listed groups start as aligned as allocations of their own would.
  const bool listed = entry.contains("groups");
  const size_t alignment = listed ? 128 : 1;
  const auto place = [&](size_t& end, size_t rows, size_t cols) {
    return std::exchange(end, end + (rows * cols + alignment - 1) / alignment * alignment);
  };
  for (const Json& group : entry.at(listed ? "groups" : "rows")) {
    const int m = read_size(listed ? group.at(0) : group, "m", 0);
    const int n = read_size(listed ? group.at(1) : entry.at("n"), "n", 0);
    const int k = read_size(listed ? group.at(2) : entry.at("k"), "k");
    if (m == 0 || n == 0) continue;
    gemm.groups.push_back(
        {m, n, k, place(gemm.a_elements, m, k), place(gemm.b_elements, n, k), place(gemm.d_elements, m, n)});
  }
  return gemm;
}

Problem read_problem(const Json& entry) {
  const auto size = [&](const char* key) { return read_size(entry.at(key), key); };
  const auto size_or_one = [&](const char* key) { return entry.contains(key) ? size(key) : 1; };
  const std::string op = entry.at("op");
  if (op == "gemm") return read_gemm(entry);
  if (op == "sum") return Sum{size("inputs"), size("elements")};
  if (op != "gru") return {};
  const int directions = size_or_one("directions");
  if (directions > 2) throw std::invalid_argument("directions is " + std::to_string(directions) + ", not 1 or 2");
  return Gru{size("steps"), size("batch"), size("input"), size("hidden"), size_or_one("layers"), directions};
}

bool has(const std::vector<std::string>& list, const std::string& item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

void add_cases(const Json& entry, const Options& options, const PeerInfo& info, std::vector<Case>& cases) {
  const Problem problem = read_problem(entry);
  for (const Dtype measured : kDtypes) {
    Case added{entry.at("name"), entry.at("op"), problem, measured};
    for (const Dtype asked : kDtypes) {
      if (has(options.dtypes, name_of(asked)) && info.applies(problem, asked) == measured) {
        added.reported_as.push_back(asked);
      }
    }
    if (!added.reported_as.empty()) cases.push_back(std::move(added));
  }
}

std::vector<Case> read_cases(const Options& options, const PeerInfo& info) {
  std::vector<Case> cases;
  for (const std::string& file : options.files) {
    std::string where = file;
    try {
      const Json entries = Json::parse(std::ifstream(file));
      if (!entries.is_array()) throw std::invalid_argument("not a JSON list");
      for (const Json& entry : entries) {
        where = file;
        const std::string name = entry.at("name");
        where += ": " + name;
        if (options.only.empty() || has(options.only, name)) add_cases(entry, options, info, cases);
      }
    } catch (const std::exception& error) {
      throw std::invalid_argument(where + ": " + error.what());
    }
  }
  return cases;
}

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

struct Timing {
  double us;
  bool complete;
};

// `round(calls)` gives the time of one call.
Timing measure(const std::function<double(int)>& round, double best_us) {
  constexpr int kCalls = 10;
  constexpr size_t kRounds = 7;
  constexpr double kWarmUpUs = 3e3;
  constexpr double kSamplingUs = 20e3;  // Short calls get more rounds, until this has passed.
  constexpr double kFinishUs = 100;     // Bounds what a lone call pays for having a finish to itself.
  constexpr double kTie = 0.99;         // Methods often launch the same kernels; those are not timed in full again.

  round(1);
  const auto warming = Clock::now();
  double lone_us = round(1);
  while (microseconds_since(warming) < kWarmUpUs) lone_us = std::min(lone_us, round(1));
  if (lone_us > 2 * best_us + kFinishUs) return {lone_us, false};

  std::vector<double> rounds;
  const auto sampling = Clock::now();
  while (true) {
    rounds.push_back(round(kCalls));
    if (microseconds_since(sampling) < kSamplingUs) continue;
    std::sort(rounds.begin(), rounds.end());
    const double median = rounds[(rounds.size() - 1) / 2];
    const bool complete = rounds.size() >= kRounds;
    if (complete || median > kTie * best_us) return {median, complete};
  }
}

class Worker final : public Contest {
 public:
  Worker(const Options& options, const PeerInfo& info, int pipe) : options_(options), pipe_(pipe) {
    alarm(kFirstUseFactor * options.timeout_seconds);
    peer_ = info.open(options.device);
    std::cerr << info.name << " on " << peer_->device() << '\n';
  }

  void run(std::vector<Case>& cases) {
    for (index_ = 0; index_ < cases.size(); ++index_) {
      case_ = &cases[index_];
      attempt("", [&] { peer_->run(case_->problem, case_->dtype, *this); });
    }
  }

  void attempt(const std::string& name, const Action& body) override {
    const std::string method = method_.empty() ? name : method_ + ", " + name;
    const auto matches = [&](const std::string& part) { return method.find(part) != std::string::npos; };
    if (case_->settled.contains(method) || std::any_of(options_.skip.begin(), options_.skip.end(), matches)) return;

    const std::string parent = std::exchange(method_, method);
    send("begin");
    restart_watchdog();
    try {
      body();
    } catch (const std::exception& error) {
      log(error.what());
      if (!peer_->healthy()) _exit(1);
    }
    send("end");
    method_ = parent;
  }

  void time(const Action& call, const Action& finish) override {
    const auto round = [&](int calls) {
      restart_watchdog();
      const auto start = Clock::now();
      for (int i = 0; i < calls; ++i) call();
      finish();
      return microseconds_since(start) / calls;
    };
    const Timing timing = measure(round, case_->best_us);
    loaded_ = true;
    char text[64];
    std::snprintf(text, sizeof text, "%.1f us%s", timing.us, timing.complete ? "" : " (dropped)");
    log(text);
    if (timing.complete && timing.us < case_->best_us) {
      case_->best_us = timing.us;
      send("best");
    }
  }

 private:
  // Libraries load their kernels on first use.
  static constexpr unsigned kFirstUseFactor = 4;

  // SIGALRM ends the process.
  void restart_watchdog() const { alarm(options_.timeout_seconds * (loaded_ ? 1 : kFirstUseFactor)); }

  void send(const char* kind) const {
    const Json event = {
        {"kind", kind}, {"case", index_}, {"method", method_}, {"us", case_->best_us}, {"device", peer_->device()}};
    dprintf(pipe_, "%s\n", event.dump().c_str());
  }

  void log(const char* text) const {
    std::fprintf(stderr, "[%5.1f s] %s %s: %s: %s\n", microseconds_since(started_) / 1e6, case_->name.c_str(),
                 name_of(case_->dtype).c_str(), method_.c_str(), text);
  }

  const Options& options_;
  const int pipe_;
  const Clock::time_point started_ = Clock::now();
  std::unique_ptr<Peer> peer_;
  size_t index_ = 0;
  Case* case_ = nullptr;
  std::string method_;
  bool loaded_ = false;
};

[[noreturn]] void work(const Options& options, const PeerInfo& info, std::vector<Case>& cases, int pipe) {
  dup2(STDERR_FILENO, STDOUT_FILENO);  // Keeps a library's messages out of the JSON.
  try {
    Worker worker(options, info, pipe);
    worker.run(cases);
    _exit(0);
  } catch (const std::exception& error) {
    std::cerr << info.name << ": " << error.what() << '\n';
    _exit(1);
  }
}

volatile std::sig_atomic_t worker_pid = 0;
volatile std::sig_atomic_t interrupted = 0;

void interrupt(int) {
  interrupted = 1;
  if (worker_pid > 0) kill(worker_pid, SIGKILL);
}

// Applies a worker's events to `cases` until it ends. Returns the beginnings of the attempts that it left open.
std::vector<Json> follow(int pipe, std::vector<Case>& cases) {
  std::vector<Json> open;
  std::string line;
  for (char c; read(pipe, &c, 1) == 1;) {
    line += c;
    if (c != '\n') continue;
    const Json event = Json::parse(std::exchange(line, ""));
    Case& current = cases.at(event["case"]);
    if (event["kind"] == "begin") {
      open.push_back(event);
    } else if (event["kind"] == "end") {
      open.pop_back();
      current.settled.insert(event["method"]);
    } else {
      current.best_us = event["us"];
      current.method = event["method"];
      current.device = event["device"];
    }
  }
  return open;
}

// Returns whether every case was reached.
bool supervise(const Options& options, const PeerInfo& info, std::vector<Case>& cases) {
  std::signal(SIGINT, interrupt);
  std::signal(SIGTERM, interrupt);
  while (!interrupted) {
    int ends[2];
    const pid_t pid = pipe(ends) == 0 ? fork() : -1;
    if (pid < 0) throw std::system_error(errno, std::generic_category(), "starting a worker");
    if (pid == 0) {
      close(ends[0]);
      work(options, info, cases, ends[1]);
    }
    worker_pid = pid;
    close(ends[1]);
    const std::vector<Json> open = follow(ends[0], cases);
    close(ends[0]);
    worker_pid = 0;
    int status = 0;
    waitpid(pid, &status, 0);
    if (open.empty()) return status == 0;

    Case& failed = cases.at(open.back()["case"]);
    const std::string method = open.back()["method"];
    failed.settled.insert(method);
    std::cerr << failed.name << ": " << method
              << ": worker ended: " << (WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "device fault") << '\n';
  }
  return false;
}

// Returns whether every case has a time.
bool print_results(const PeerInfo& info, const std::vector<Case>& cases) {
  bool complete = true;
  Json results = Json::array();
  for (const Case& done : cases) {
    if (done.best_us == kNever) {
      std::cerr << done.name << ' ' << name_of(done.dtype) << ": no result\n";
      complete = false;
      continue;
    }
    for (const Dtype dtype : done.reported_as) {
      results.push_back({{"name", done.name},
                         {"op", done.op},
                         {"dtype", name_of(dtype)},
                         {"device", done.device},
                         {"microseconds", done.best_us},
                         {"peer", info.name},
                         {"method", done.method}});
    }
  }
  std::cout << results.dump(2) << std::endl;
  return complete;
}

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

}  // namespace

std::string name_of(Dtype dtype) { return dtype == Dtype::f32 ? "f32" : dtype == Dtype::f16 ? "f16" : "bf16"; }

std::vector<float> random_values(size_t count, float scale) {
  constexpr size_t kPeriod = 65521;  // A prime, so that the rows of a matrix differ.
  std::minstd_rand engine;
  std::uniform_real_distribution<float> uniform(-scale, scale);
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = i < kPeriod ? uniform(engine) : values[i - kPeriod];
  return values;
}

size_t find_device(const std::vector<std::string>& names, const std::string& part) {
  std::string found;
  for (size_t i = 0; i < names.size(); ++i) {
    if (lower_case(names[i]).find(lower_case(part)) != std::string::npos) return i;
    found += "\n  " + names[i];
  }
  throw std::invalid_argument("--device is '" + part + "', which is not part of any device's name:" + found);
}

int run_peer(int argc, char** argv, const PeerInfo& info) {
  Options options;
  options.timeout_seconds = info.timeout_seconds;
  CLI::App app("Times " + info.name + " on Gatefold problem files and prints a JSON list");
  const auto add_list = [&](const char* name, std::vector<std::string>& list, const char* help) {
    return app.add_option(name, list, help)->delimiter(',')->allow_extra_args(false);
  };
  app.add_option("files", options.files, "Problem files")->required()->check(CLI::ExistingFile);
  add_list("--dtype", options.dtypes, "Types, comma-separated (default f32)")
      ->check(CLI::IsMember({"f32", "f16", "bf16"}));
  add_list("--only", options.only, "Run only the problems with these names");
  add_list("--skip", options.skip, "Leave out methods whose name contains one of these");
  app.add_option("--device", options.device, "Part of a device's name");
  app.add_option("--timeout", options.timeout_seconds, "Seconds after which a method counts as hung")
      ->capture_default_str();
  try {
    app.parse(argc, argv);
    std::vector<Case> cases = read_cases(options, info);
    const bool reached = cases.empty() || supervise(options, info, cases);
    return print_results(info, cases) && reached ? 0 : 1;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    std::cerr << info.name << ": " << error.what() << '\n';
    return dynamic_cast<const std::invalid_argument*>(&error) ? 2 : 1;
  }
}

}  // namespace peers
