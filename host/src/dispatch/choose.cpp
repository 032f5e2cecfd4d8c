#include "dispatch/choose.hpp"

#include <algorithm>

#include "dispatch/cover.hpp"
#include "refuse.hpp"

namespace gatefold::detail {
namespace {

// Keeps those of a back end, or if there are none, those of its helper.
void keep_backend(std::vector<Candidate>& found, Backend backend) {
  const bool has_own = std::ranges::any_of(found, [&](const Candidate& c) { return c.config.backend == backend; });
  const Backend kept = has_own ? backend : traits_of(backend).helper.value_or(backend);
  std::erase_if(found, [&](const Candidate& c) { return c.config.backend != kept; });
}

class Chooser {
 public:
  Chooser(StreamState& stream, const Request& request, const AnyProblem& problem)
      : context_(stream.context()),
        memory_(stream.state<ChoiceMemory>()),
        tuning_(stream.shared().settings().tuning),
        request_(request),
        problem_(problem),
        prefer_(request.prefer),
        backend_(prefer_.config ? prefer_.config->backend : prefer_.backend),
        has_strategy_(prefer_.strategy && request.operation == Operation::rnn) {
    if (const std::string why = backend_ ? context_.why_unavailable(*backend_) : ""; !why.empty()) {
      refuse("{}: backend {} cannot run on {}: {}", name(), to_string(*backend_), context_.device().name, why);
    }
  }

  [[nodiscard]] Choice choose(bool may_be_prepared) const {
    const Sizes& sizes = request_.varying;
    Choice choice{{}, prefer_.config ? "caller" : "heuristic", problem_.shape_class(sizes), {}};
    for (const Candidate& candidate : allowed(sizes)) choice.candidates.push_back(candidate.config);
    if (choice.candidates.empty()) refuse_preference();
    choice.config = choice.candidates.front();
    if (prefer_.config) return choice;

    std::string caveat = tuning_.fault().empty() ? "" : "; ignored " + tuning_.fault();
    for (const TuningTable::Entry& entry : tuning_.find(choice.shape_class)) {
      if (std::ranges::count(choice.candidates, entry.config) > 0 && works(sizes, entry.config)) {
        choice.config = entry.config;
        choice.source = entry.source;
        break;
      }
      caveat += fmt::format("; the {} has a configuration that cannot run this call", entry.source);
    }
    choice.source += caveat;

    const auto is_prepared = [&](const Config& c) { return memory_.is_prepared(request_, c) && works(sizes, c); };
    const auto prepared = std::ranges::find_if(choice.candidates, is_prepared);
    if (may_be_prepared && prepared != choice.candidates.end()) {
      if (!is_prepared(choice.config)) choice.config = *prepared;
      choice.source = "prepared";
    }
    return choice;
  }

  // For `cover`. It tests every candidate, since a smaller call must not be the one to compile a known-answer test.
  [[nodiscard]] std::vector<Candidate> rank(const Sizes& sizes) const {
    std::vector<Candidate> found = allowed(sizes);
    if (found.empty()) return found;
    found.erase(std::remove_if(found.begin() + 1, found.end(), [&](auto& c) { return !works(sizes, c.config); }),
                found.end());
    const double launch_ns = figures_of(context_.device()).launch_ns;  // No call is quicker.
    for (Candidate& candidate : found) candidate.ns += launch_ns;
    for (const TuningTable::Entry& entry : tuning_.find(problem_.shape_class(sizes))) {
      if (std::ranges::count(found, entry.config, &Candidate::config) > 0) return {{entry.config, 0}};
    }
    return found;
  }

 private:
  // A shape class starts with its operation's.
  [[nodiscard]] std::string name() const {
    const std::string shape_class = problem_.shape_class(request_.varying);
    return shape_class.substr(0, shape_class.find(' '));
  }

  [[nodiscard]] bool works(const Sizes& sizes, const Config& config) const {
    return !memory_.is_rejected(request_, config) && context_.why_unavailable(config.backend).empty() &&
           problem_.is_usable(sizes, config);
  }

  // All that may run these sizes, fastest first. The first has passed its known-answer tests.
  [[nodiscard]] std::vector<Candidate> allowed(const Sizes& sizes) const {
    // The sum multiplies nothing, so every back end's is the same.
    const bool multiplies = request_.operation != Operation::sum;
    const bool may_need_probe = multiplies && (!backend_ || traits_of(*backend_).needs_probe);
    std::vector<Candidate> found =
        problem_.candidates(sizes, may_need_probe ? proven_device(context_) : context_.device());
    std::ranges::stable_sort(found, {}, &Candidate::ns);
    std::erase_if(found, [&](const Candidate& c) {
      return prefer_.config ? c.config != *prefer_.config : has_strategy_ && c.config.strategy != *prefer_.strategy;
    });
    if (backend_ && multiplies) keep_backend(found, *backend_);
    // Rejected ones come last. If no other is left they are tried again, in case the failure has passed.
    std::stable_partition(found.begin(), found.end(),
                          [&](const Candidate& c) { return !memory_.is_rejected(request_, c.config); });
    while (!found.empty()) {
      const Config first = found.front().config;
      const bool available = context_.why_unavailable(first.backend).empty();
      if (available && problem_.is_usable(sizes, first)) break;
      std::erase_if(found, [&](auto& c) { return available ? c.config == first : c.config.backend == first.backend; });
    }
    return found;
  }

  [[noreturn]] void refuse_preference() const {
    std::string what = backend_ ? fmt::format("backend {}", to_string(*backend_)) : "any back end";
    if (has_strategy_) what = fmt::format("strategy {} with {}", to_string(*prefer_.strategy), what);
    if (prefer_.config) what = "config " + to_string(*prefer_.config);
    refuse("{}: {} cannot run this problem on {}", name(), what, context_.device().name);
  }

  const Context& context_;
  const ChoiceMemory& memory_;
  const TuningTable& tuning_;
  const Request& request_;
  const AnyProblem& problem_;
  const Preference& prefer_;
  std::optional<Backend> backend_;
  bool has_strategy_;
};

// Readies a choice as far as the action asks, and launches nothing. False if it had to reject a configuration.
bool make_ready(Submission& submission, const Chooser& chooser, Request request, const AnyProblem& problem,
                Config config) {
  auto& memory = submission.stream().state<ChoiceMemory>();
  try {
    if (submission.runs()) submission.dry_run([&] { problem.enqueue(request.varying, config); });
    if (submission.action() == Action::compile) problem.enqueue(request.varying, config);
    if (!submission.prepares()) return true;
    for (const Range& range : cover(request.varying, [&](const Sizes& sizes) { return chooser.rank(sizes); })) {
      config = range.config;
      request.varying = range.largest;
      problem.enqueue(range.largest, config);
      memory.prepare(request, config);
    }
    return true;
  } catch (const Unfit& error) {
    if (request.prefer.config || memory.is_rejected(request, config)) throw;
    memory.reject(request, config);
    submission.stream().shared().log(fmt::format("passed over {}: {}", to_string(config), error.what()));
    return false;
  }
}

}  // namespace

void dispatch_anew(Submission& submission, Choice* report, const Request& request, const AnyProblem& problem) {
  StreamState& stream = submission.stream();
  const Chooser chooser(stream, request, problem);
  for (;;) {
    Choice choice = chooser.choose(!submission.prepares());
    const Config config = choice.config;
    if (stream.shared().logs() && !submission.in_dry_run()) {
      stream.shared().log(fmt::format("{}: {} ({})", choice.shape_class, to_string(config), choice.source));
    }
    if (report != nullptr) *report = std::move(choice);
    if (!make_ready(submission, chooser, request, problem, config)) continue;
    if (submission.action() != Action::explain) stream.state<ChoiceMemory>().remember(request, config);
    if (submission.runs()) problem.enqueue(request.varying, config);
    return;
  }
}

}  // namespace gatefold::detail
