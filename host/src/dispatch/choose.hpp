// The order of choice: the caller's, a prepared one, the user's tuning, shipped tuning, the heuristic. A configuration
// whose programs the device cannot build or launch gives way to the next.
#pragma once

#include "backend/tiles.hpp"
#include "dispatch/request.hpp"
#include "dispatch/settings.hpp"
#include "runtime/submission.hpp"

namespace gatefold::detail {

/// A problem of any operation, as functions of its varying sizes.
struct AnyProblem {
  std::function<std::string(const Sizes&)> shape_class;
  std::function<std::vector<Candidate>(const Sizes&, const DeviceInfo&)> candidates;
  std::function<bool(const Sizes&, const Config&)> is_usable;
  std::function<void(const Sizes&, const Config&)> enqueue;
};

void dispatch_anew(Submission& submission, Choice* report, const Request& request, const AnyProblem& problem);

/// Chooses, and calls `enqueue(config, problem)`. The action is the submission's. `sizes` are those that `prepare`
/// covers smaller values of. Unless the submission runs, `enqueue` may be called many times, with smaller problems too.
///
/// A problem's type brings `request_of(problem)`, `shape_class(problem)` and `candidates(problem, device)`. It may
/// bring `why_unusable(problem, context, config)` too, which drops a candidate by giving a reason, and may run a probe.
template <class Problem, class Enqueue>
void dispatch(Submission& submission, const Call& call, const Problem& problem,
              std::initializer_list<Index Problem::*> sizes, const Enqueue& enqueue, std::uint64_t variant = 0) {
  const auto resized = [&](const Sizes& values) {
    Problem copy = problem;
    for (std::size_t i = 0; i < sizes.size(); ++i) copy.*sizes.begin()[i] = values[i];
    return copy;
  };
  Request request = request_of(resized({}));
  std::ranges::transform(sizes, request.varying.begin(), [&](auto size) { return problem.*size; });
  request.variant = variant;
  request.prefer = call.prefer;

  StreamState& stream = submission.stream();
  auto& memory = stream.state<ChoiceMemory>();
  const Config* known = memory.recall(request);
  const Index launched = submission.launches();
  if (known != nullptr && (submission.runs() || submission.in_dry_run()) && call.choice == nullptr &&
      !stream.shared().logs()) {
    try {
      return enqueue(Config(*known), problem);  // A copy, since a nested call may empty the memory.
    } catch (const Unfit&) {
      memory.forget();
      if (submission.launches() > launched) throw;
    }
  }
  const auto is_usable = [&]([[maybe_unused]] const Sizes& at, [[maybe_unused]] const Config& config) {
    if constexpr (requires { why_unusable(problem, stream.context(), config); }) {
      return why_unusable(resized(at), stream.context(), config).empty();
    }
    return true;
  };
  dispatch_anew(submission, call.choice, request,
                {[&](const Sizes& at) { return shape_class(resized(at)); },
                 [&](const Sizes& at, const DeviceInfo& device) { return candidates(resized(at), device); }, is_usable,
                 [&](const Sizes& at, const Config& config) { enqueue(config, resized(at)); }});
}

/// Only chooses.
template <class Problem>
Config choose(StreamState& stream, const Call& call, const Problem& problem) {
  Choice own;
  Choice& choice = call.choice != nullptr ? *call.choice : own;
  Submission explaining(stream, {.action = Action::explain});
  dispatch(explaining, {.prefer = call.prefer, .choice = &choice}, problem, {}, [](const Config&, const Problem&) {});
  return choice.config;
}

}  // namespace gatefold::detail
