#include "speed/measure.hpp"

#include <algorithm>

#include "refuse.hpp"
#include "speed/parallel.hpp"

namespace gatefold::cli {
namespace {

using namespace std::chrono_literals;

double time_round(Stream& stream, const Workload& workload, const Calls& calls, int count) {
  const auto& turns = workload.timed_in_turn;
  const auto start = Clock::now();
  for (int i = 0; i < count; ++i) (turns.empty() ? workload.call : turns[i % turns.size()])(stream, calls);
  stream.finish();
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count() / count;
}

double time_fully(Stream& stream, const Workload& workload, const Calls& calls) {
  // The device idled while the result was checked, and takes a moment to raise its clocks. The peers get the same.
  for (const auto end = Clock::now() + 3ms; Clock::now() < end;) time_round(stream, workload, calls, 1);
  std::vector<double> rounds;
  for (const auto end = Clock::now() + 20ms; rounds.size() < 7 || Clock::now() < end;) {
    rounds.push_back(time_round(stream, workload, calls, calls_in_a_round));
  }
  return median(rounds);
}

double time_quickly(Stream& stream, const Workload& workload, const Calls& calls) {
  constexpr double round_microseconds = 4000;
  const double single = time_round(stream, workload, calls, 1);
  if (single > 5 * round_microseconds) return single;
  const auto count = static_cast<int>(std::clamp<double>(round_microseconds / single, 1, calls_in_a_round));
  std::vector<double> rounds;
  for (const auto end = Clock::now() + 3ms; rounds.size() < 3 || Clock::now() < end;) {
    rounds.push_back(time_round(stream, workload, calls, count));
  }
  return median(rounds);
}

}  // namespace

Calls preferred_calls(const Workload& workload) {
  Calls calls;
  for (const Part& part : workload.parts) calls.push_back({.prefer = part.prefer});
  return calls;
}

Calls calls_forcing(const Workload& workload, std::size_t part, const Config& config) {
  Calls calls = preferred_calls(workload);
  calls[part].prefer.config = config;
  return calls;
}

std::vector<Choice> explain(Stream& stream, const Workload& workload, Calls calls, Action action) {
  std::vector<Choice> choices(calls.size());
  for (std::size_t i = 0; i < calls.size(); ++i) {
    calls[i].action = action;
    calls[i].choice = &choices[i];
  }
  workload.call(stream, calls);
  return choices;
}

void compile_in_parallel(const Context& context, const Workload& workload, std::size_t part,
                         std::span<const Config> configs) {
  parallel_for(configs.size(), [&](std::size_t i) {
    Calls calls = calls_forcing(workload, part, configs[i]);
    for (Call& call : calls) call.action = Action::explain;
    calls[part].action = Action::compile;
    try {
      Stream stream(context);  // A stream belongs to one thread.
      workload.call(stream, calls);
    } catch (const Error&) {
      // `measure` reports it.
    }
  });
}

Measurement measure(Stream& stream, const Workload& workload, const Calls& calls, Timing timing) {
  Measurement result;
  try {
    workload.poison(stream);
    workload.call(stream, calls);
    result.error = workload.error(stream);
    if (result.error > workload.tolerance) {
      result.failure = fmt::format("wrong result: error {:.1e} exceeds {:.1e}", result.error, workload.tolerance);
      return result;
    }
    result.microseconds = (timing == Timing::full ? time_fully : time_quickly)(stream, workload, calls);
  } catch (const Error& error) {
    result.failure = error.what();
  }
  return result;
}

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace gatefold::cli
