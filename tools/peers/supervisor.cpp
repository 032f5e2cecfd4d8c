#include "supervisor.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <nlohmann/json.hpp>
#include <system_error>
#include <utility>

namespace peers {
namespace {

using Json = nlohmann::ordered_json;
using Clock = std::chrono::steady_clock;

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

}  // namespace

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

}  // namespace peers
