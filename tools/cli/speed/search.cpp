#include "speed/search.hpp"

#include <algorithm>
#include <cmath>

#include "refuse.hpp"
#include "speed/parallel.hpp"

namespace gatefold::cli {
namespace {

/// A challenger must take at most this share of the best time. Smaller gains are mostly noise.
constexpr double winning_share = 0.97;
/// By chance, a challenger that is no faster wins all but one of these rounds less than once in 170 times.
constexpr int duel_rounds = 11;
constexpr int most_rounds_lost = 1;
/// Some drivers compile one program at a time, so batches grow only while they are this quick.
constexpr std::chrono::milliseconds quick_batch{1500};

std::pair<Backend, Strategy> family(const Config& config) { return {config.backend, config.strategy}; }

/// Counts doublings of the sizes and flips of the switches. Another family is further than most of the same one.
double distance(const Config& from, const Config& to) {
  double total = family(from) == family(to) ? 0 : 8;
  for (const auto size :
       {&Config::sub_group_size, &Config::tile_m, &Config::tile_n, &Config::tile_k, &Config::sub_groups_m,
        &Config::sub_groups_n, &Config::k_slices, &Config::k_splits, &Config::stages}) {
    total += std::abs(std::log2(std::max(from.*size, 1)) - std::log2(std::max(to.*size, 1)));
  }
  for (const auto flag : {&Config::on_chip, &Config::project_input, &Config::overlap_layers}) {
    total += from.*flag == to.*flag ? 0 : 1;
  }
  return total;
}

class Search {
 public:
  Search(Stream& stream, const Workload& workload, std::size_t part, const Config& start, const SearchHooks& hooks)
      : stream_(stream), workload_(workload), part_(part), start_(start), hooks_(hooks), state_{.best = start} {}

  SearchState run(CandidateQueue queue) {
    state_.candidates = queue.size();
    const std::optional<double> start_time = time_or_skip(start_);
    start_failed_ = !start_time;
    state_.microseconds_before = state_.microseconds_after = start_failed_ ? time_holder(start_) : *start_time;
    std::size_t batch_size = 2;
    while (queue.size() > 0 && !hooks_.should_stop()) {
      std::vector<Config> batch(std::min({batch_size, host_threads(), queue.size()}));
      for (Config& config : batch) config = queue.take(state_.best);
      hooks_.on_progress(state_);
      const auto begun = Clock::now();
      compile_in_parallel(stream_.context(), workload_, part_, batch);
      if (Clock::now() - begun < quick_batch) batch_size = 2 * batch.size();
      try_batch(batch);
    }
    if (start_failed_ && state_.best == start_) throw Error("no configuration that was tried gave the right result");
    return state_;
  }

 private:
  Measurement time(const Config& config) {
    return measure(stream_, workload_, calls_forcing(workload_, part_, config), Timing::quick);
  }

  /// A starting choice that failed takes for ever, so that any right candidate replaces it.
  double time_holder(const Config& config) {
    if (config == start_ && start_failed_) return std::numeric_limits<double>::infinity();
    const Measurement measured = time(config);
    if (!measured.failure.empty()) throw Error(fmt::format("{}: {}", to_string(config), measured.failure));
    return measured.microseconds;
  }

  std::optional<double> time_or_skip(const Config& config) {
    const Measurement measured = time(config);
    if (measured.failure.empty()) return measured.microseconds;
    ++state_.skipped;
    hooks_.on_skipped(config, measured.failure);
    return std::nullopt;
  }

  void try_batch(const std::vector<Config>& batch) {
    std::vector<std::pair<double, Config>> timed;
    for (const Config& config : batch) {
      if (hooks_.should_stop()) break;
      ++state_.tried;
      if (const auto microseconds = time_or_skip(config)) timed.emplace_back(*microseconds, config);
    }
    std::ranges::sort(timed, {}, &std::pair<double, Config>::first);
    for (const auto& [microseconds, config] : timed) {
      if (microseconds > winning_share * state_.microseconds_after) break;
      rematch(config);
      if (hooks_.should_stop()) break;
    }
  }

  /// Checks and times all sides in turns, so that a change in clocks or load favours none of them.
  void rematch(const Config& challenger) {
    Duel duel;
    std::vector<double> start_times, best_times;
    while (!duel.is_over()) {
      const auto microseconds = time_or_skip(challenger);
      if (!microseconds) return;
      start_times.push_back(time_holder(start_));
      best_times.push_back(state_.best == start_ ? start_times.back() : time_holder(state_.best));
      duel.add_round(*microseconds, std::min(start_times.back(), best_times.back()));
    }
    state_.microseconds_before = median(start_times);
    state_.microseconds_after = median(best_times);
    if (!duel.challenger_won()) return;
    state_.best = challenger;
    state_.microseconds_after = duel.challenger_time();
    hooks_.on_winner(challenger);
  }

  Stream& stream_;
  const Workload& workload_;
  std::size_t part_;
  Config start_;
  bool start_failed_ = false;
  const SearchHooks& hooks_;
  SearchState state_;
};

}  // namespace

void Duel::add_round(double challenger_time, double holder_time) {
  challenger_times_.push_back(challenger_time);
  holders_fastest_ = std::min(holders_fastest_, holder_time);
  if (challenger_time > winning_share * holder_time) ++rounds_lost_;
}

bool Duel::is_over() const { return rounds_lost_ > most_rounds_lost || std::ssize(challenger_times_) == duel_rounds; }

// Load only ever adds time. Against the holder's least disturbed round, a busier machine needs a larger gain.
bool Duel::challenger_won() const {
  return rounds_lost_ <= most_rounds_lost && challenger_time() <= winning_share * holders_fastest_;
}

CandidateQueue::CandidateQueue(std::vector<Config> candidates, const Config& start)
    : untried_(std::move(candidates)), families_tried_{family(start)} {
  std::erase(untried_, start);
}

Config CandidateQueue::take(const Config& best) {
  const auto is_tried = [&](const Config& config) { return std::ranges::count(families_tried_, family(config)) > 0; };
  const auto next = std::ranges::min_element(untried_, {}, [&](const Config& config) {
    return explore_next_ ? static_cast<double>(is_tried(config)) : distance(best, config);
  });
  const Config config = *next;
  untried_.erase(next);
  if (!is_tried(config)) families_tried_.push_back(family(config));
  explore_next_ = !explore_next_;
  return config;
}

SearchState search(Stream& stream, const Workload& workload, std::size_t part, const Config& start,
                   std::vector<Config> candidates, const SearchHooks& hooks) {
  return Search(stream, workload, part, start, hooks).run({std::move(candidates), start});
}

}  // namespace gatefold::cli
