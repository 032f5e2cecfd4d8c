// The order of choice: the caller's, a prepared one, the user's tuning, shipped tuning, the heuristic.
#pragma once

#include <functional>

#include "backend/tiles.hpp"
#include "dispatch/probe.hpp"
#include "gatefold/call.hpp"
#include "runtime/stream_state.hpp"

namespace gatefold::detail {

using ListCandidates = std::function<std::vector<Candidate>(const DeviceInfo&)>;

Config choose_anew(StreamState& stream, const Call& call, const Request& request, const std::string& shape_class,
                   const ListCandidates& list);

template <class Problem>
Config choose(StreamState& stream, const Call& call, const Problem& problem) {
  Request request = request_of(problem);
  request.prefer = call.prefer;
  if (call.action == Action::run && call.choice == nullptr && !stream.shared().logs()) {
    if (const Config* known = stream.choices().recall(request)) return *known;
    if (const auto prepared = stream.choices().prepared_for(request)) return *prepared;
  }
  return choose_anew(stream, call, request, shape_class(problem),
                     [&](const DeviceInfo& device) { return candidates(problem, device); });
}

}  // namespace gatefold::detail
