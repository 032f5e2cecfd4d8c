#include "dispatch/choose.hpp"

#include <algorithm>

#include "refuse.hpp"

namespace gatefold::detail {
namespace {

std::string_view name_of(Operation operation) {
  constexpr std::array<std::string_view, 3> names{"gemm", "gru", "sum"};
  return names.at(static_cast<std::size_t>(operation));
}

bool contains(const std::vector<Config>& configs, const Config& config) {
  return std::find(configs.begin(), configs.end(), config) != configs.end();
}

// Keeps those of a back end, or if there are none, those of its helper.
void keep_backend(std::vector<Config>& configs, Backend backend) {
  const bool has_own =
      std::any_of(configs.begin(), configs.end(), [&](const Config& c) { return c.backend == backend; });
  const Backend kept = has_own ? backend : traits_of(backend).helper.value_or(backend);
  std::erase_if(configs, [&](const Config& config) { return config.backend != kept; });
}

// All that may run the request, fastest first. The first has passed its back end's test.
std::vector<Config> allowed_configs(const Context& context, const Request& request, const ListCandidates& list,
                                    const IsUsable& is_usable) {
  const Preference& prefer = request.prefer;
  const std::string_view operation = name_of(request.operation);
  const std::optional<Backend> backend = prefer.config ? prefer.config->backend : prefer.backend;
  if (const std::string why = backend ? context.why_unavailable(*backend) : ""; !why.empty()) {
    refuse("{}: backend {} cannot run on {}: {}", operation, to_string(*backend), context.device().name, why);
  }
  // The sum multiplies nothing, so every back end's is the same.
  const bool multiplies = request.operation != Operation::sum;
  const bool may_be_vendors = multiplies && (!backend || traits_of(*backend).needs_probe);
  std::vector<Config> configs = ranked(list(may_be_vendors ? proven_device(context) : context.device()));

  if (prefer.config) {
    if (!contains(configs, *prefer.config) || !is_usable(*prefer.config)) {
      refuse("{}: config {} cannot run this problem on {}", operation, to_string(*prefer.config),
             context.device().name);
    }
    return {*prefer.config};
  }
  const bool has_strategy = prefer.strategy && request.operation == Operation::gru;
  if (has_strategy) std::erase_if(configs, [&](const Config& config) { return config.strategy != *prefer.strategy; });
  if (backend && multiplies) keep_backend(configs, *backend);
  configs.erase(configs.begin(), std::find_if(configs.begin(), configs.end(), is_usable));
  if (configs.empty()) {
    refuse("{}: {}{} cannot run this problem on {}", operation,
           has_strategy ? fmt::format("strategy {} with ", to_string(*prefer.strategy)) : "",
           backend ? fmt::format("backend {}", to_string(*backend)) : "any back end", context.device().name);
  }
  return configs;
}

void pick(Choice& choice, StreamState& stream, const Call& call, const Request& request, const IsUsable& is_usable) {
  choice.config = choice.candidates.front();
  choice.source = call.prefer.config ? "caller" : "heuristic";
  if (call.prefer.config) return;
  if (const auto prepared = stream.state<ChoiceMemory>().prepared_for(request);
      prepared && call.action != Action::prepare) {
    choice.config = *prepared;
    choice.source = "prepared";
    return;
  }
  const TuningTable& tuning = stream.shared().settings().tuning;
  std::string caveat = tuning.fault().empty() ? "" : "; ignored " + tuning.fault();
  for (const TuningTable::Entry& entry : tuning.find(choice.shape_class)) {
    if (contains(choice.candidates, entry.config) && is_usable(entry.config)) {
      choice.config = entry.config;
      choice.source = entry.source;
      break;
    }
    caveat += fmt::format("; the {} has a configuration that cannot run this call", entry.source);
  }
  choice.source += caveat;
}

}  // namespace

Config choose_anew(StreamState& stream, const Call& call, const Request& request, const std::string& shape_class,
                   const ListCandidates& list, const IsUsable& is_usable) {
  Choice choice{{}, {}, shape_class, allowed_configs(stream.context(), request, list, is_usable)};
  pick(choice, stream, call, request, is_usable);
  const Config config = choice.config;
  if (call.action == Action::prepare) {
    // A smaller call may rank another back end first, and must not be the one to compile its test.
    for (const Config& candidate : choice.candidates) is_usable(candidate);
    stream.state<ChoiceMemory>().prepare(request, config);
  }
  stream.state<ChoiceMemory>().remember(request, config);
  if (stream.shared().logs())
    stream.shared().log(fmt::format("{}: {} ({})", shape_class, to_string(config), choice.source));
  if (call.choice != nullptr) *call.choice = std::move(choice);
  return config;
}

}  // namespace gatefold::detail
