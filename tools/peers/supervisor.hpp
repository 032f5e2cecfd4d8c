// Measurements run in a forked worker, which reports through a pipe, one JSON event a line. When a worker dies, the
// supervisor starts another, which passes over the attempts already made.
#pragma once

#include <limits>
#include <set>

#include "harness.hpp"

namespace peers {

inline constexpr double kNever = std::numeric_limits<double>::infinity();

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

// Fills in each case's best time. Returns whether every case was reached.
bool supervise(const Options& options, const PeerInfo& info, std::vector<Case>& cases);

}  // namespace peers
