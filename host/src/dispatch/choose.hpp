// The order of choice: the caller's, a prepared one, the user's tuning, shipped tuning, the heuristic.
#pragma once

#include <functional>

#include "backend/tiles.hpp"
#include "dispatch/request.hpp"
#include "dispatch/settings.hpp"
#include "gatefold/call.hpp"
#include "runtime/submission.hpp"

namespace gatefold::detail {

using ListCandidates = std::function<std::vector<Candidate>(const DeviceInfo&)>;
using IsUsable = std::function<bool(const Config&)>;

Config choose_anew(StreamState& stream, const Call& call, const Request& request, const std::string& shape_class,
                   const ListCandidates& list, const IsUsable& is_usable);

/// A problem's type brings `request_of(problem)`, `shape_class(problem)` and `candidates(problem, device)`. It may
/// bring `why_unusable(problem, context, config)` too, which drops a candidate by returning a reason, and may run a
/// probe.
template <class Problem>
Config choose(StreamState& stream, const Call& call, const Problem& problem) {
  Request request = request_of(problem);
  request.prefer = call.prefer;
  if (call.action == Action::run && call.choice == nullptr && !stream.shared().logs()) {
    if (const Config* known = stream.state<ChoiceMemory>().recall(request)) return *known;
    if (const auto prepared = stream.state<ChoiceMemory>().prepared_for(request)) return *prepared;
  }
  const auto is_usable = [&]([[maybe_unused]] const Config& config) {
    if constexpr (requires { why_unusable(problem, stream.context(), config); }) {
      if (!why_unusable(problem, stream.context(), config).empty()) return false;
    }
    return stream.context().why_unavailable(config.backend).empty();
  };
  return choose_anew(
      stream, call, request, shape_class(problem),
      [&](const DeviceInfo& device) { return candidates(problem, device); }, is_usable);
}

/// Chooses, and calls `enqueue(config, problem)`. The action is the submission's. `sizes` are those that `prepare`
/// covers smaller values of. Unless the submission runs, `enqueue` may be called many times, with smaller problems too.
template <class Problem, class Enqueue>
void dispatch(Submission& submission, Call call, const Problem& problem,
              [[maybe_unused]] std::initializer_list<Index Problem::*> sizes, const Enqueue& enqueue) {
  call.action = submission.action();
  const Config config = choose(submission.stream(), call, problem);
  if (call.action != Action::explain) enqueue(config, problem);
}

}  // namespace gatefold::detail
