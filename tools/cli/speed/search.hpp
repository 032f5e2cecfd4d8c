// The tuner's search for one call's fastest configuration.
#pragma once

#include <functional>

#include "speed/measure.hpp"

namespace gatefold::cli {

/// Hands out each candidate once. It alternates between the nearest neighbour of the best so far and the dispatcher's
/// next suggestion, taking first a suggestion for each back end and strategy that has had none.
class CandidateQueue {
 public:
  /// `candidates` has the most promising first. `start` counts as tried.
  CandidateQueue(std::vector<Config> candidates, const Config& start);

  [[nodiscard]] std::size_t size() const { return untried_.size(); }
  Config take(const Config& best);

 private:
  std::vector<Config> untried_;
  std::vector<std::pair<Backend, Strategy>> families_tried_;
  bool explore_next_ = true;
};

/// Whether a challenger is faster than the holder beyond noise, from times taken in turns.
class Duel {
 public:
  void add_round(double challenger_time, double holder_time);

  [[nodiscard]] bool is_over() const;
  [[nodiscard]] bool challenger_won() const;
  [[nodiscard]] double challenger_time() const { return median(challenger_times_); }

 private:
  std::vector<double> challenger_times_;
  double holders_fastest_ = std::numeric_limits<double>::infinity();
  int rounds_lost_ = 0;
};

struct SearchState {
  Config best;
  double microseconds_before = 0;  ///< Of the whole workload, measured in turns with `microseconds_after`.
  double microseconds_after = 0;
  std::size_t tried = 0;
  std::size_t skipped = 0;
  std::size_t candidates = 0;
};

struct SearchHooks {
  std::function<bool()> should_stop;
  std::function<void(const SearchState&)> on_progress;
  /// Called as soon as a new best has won again, so that an interruption loses nothing.
  std::function<void(const Config&)> on_winner;
  std::function<void(const Config&, const std::string& reason)> on_skipped;
};

/// Looks among `candidates` for a configuration of one part that is right and clearly faster than `start`.
/// If `start` fails, its time is infinite. Throws `Error` if nothing that was tried is right.
SearchState search(Stream& stream, const Workload& workload, std::size_t part, const Config& start,
                   std::vector<Config> candidates, const SearchHooks& hooks);

}  // namespace gatefold::cli
