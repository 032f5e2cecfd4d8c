#include "support/variants.hpp"

#include <iostream>
#include <set>

namespace gatefold::test {
namespace {

struct Skipped {
  std::string reason;
};

void report_skip(const std::string& reason) {
#if GATEFOLD_CATCH_MAJOR >= 3
  SKIP(reason);
#else
  static std::set<std::string> reported;
  if (reported.insert(reason).second) std::cout << "Skipped: " << reason << std::endl;
#endif
}

void skip_if_left_out(const Preference& prefer, const std::string& tags) {
  const bool core = tags.find("[core]") != std::string::npos;
  // The drivers know no cell, so the GRU's cases and the core ones stand for the other strategies.
  const bool other_cell = tags.find("[rnn]") != std::string::npos;
  if (other_cell && !core && prefer.strategy.value_or(Strategy::cell) != Strategy::cell && !full_run()) {
    skip("LSTM and RNN: only their [core] cases run under every strategy without GATEFOLD_TEST_FULL=1");
  }
  // A CPU's runtime takes several times as long to compile this back end's barriers as it takes for `cpu`.
  if (prefer.backend == Backend::portable && !core && !full_run()) {
    skip("back end portable: only its [core] cases run without GATEFOLD_TEST_FULL=1");
  }
  if (prefer.strategy == Strategy::resident && !runs_resident()) skip("the device has no resident strategy");
  if (prefer.backend) skip_if_unavailable(*prefer.backend);
}

class Invoker final : public Catch::ITestInvoker {
 public:
  Invoker(Registration::Body* body, const Preference& prefer, std::string tags)
      : body_(body), prefer_(prefer), tags_(std::move(tags)) {}

  void invoke() const override {
    try {
      skip_if_left_out(prefer_, tags_);
      Stream stream(shared_context());
      body_(stream, prefer_);
    } catch (const Skipped& skipped) {
      report_skip(skipped.reason);
    }
  }

 private:
  Registration::Body* body_;
  Preference prefer_;
  std::string tags_;
};

void register_variant(std::string name, std::string tags, const Catch::SourceLineInfo& line, Registration::Body* body,
                      const Preference& prefer) {
  if (prefer.backend) {
    name += text(" - ", to_string(*prefer.backend));
    tags += text('[', to_string(*prefer.backend), ']');
  }
  if (prefer.strategy) {
    name += text(' ', to_string(*prefer.strategy));
    tags += text('[', to_string(*prefer.strategy), ']');
  }
#if GATEFOLD_CATCH_MAJOR >= 3
  const Catch::AutoReg registered(Catch::Detail::make_unique<Invoker>(body, prefer, tags), line, {}, {name, tags});
#else
  const Catch::AutoReg registered(new Invoker(body, prefer, tags), line, {}, {name, tags});  // Catch2 owns it.
#endif
}

}  // namespace

void skip(const std::string& reason) { throw Skipped{reason}; }

void skip_if_unavailable(Backend backend) {
  const std::string reason = shared_context().why_unavailable(backend);
  if (!reason.empty()) skip(text("back end ", to_string(backend), ": ", reason));
}

std::vector<DataType> path_types(const Preference& prefer) {
  if (prefer.backend == Backend::portable || prefer.backend == Backend::cpu) return {f32};
  if (prefer.backend == Backend::nvidia_wgmma) return {f16};  // It hands f32 to nvidia-mma.
  if (prefer.backend == Backend::intel_xmx) return {f16};     // And this one to intel-subgroup.
  return {f32, f16};
}

Registration::Registration(Variants variants, const char* name, const char* tags, const Catch::SourceLineInfo& line,
                           Body* body) {
  if (variants == Variants::one) register_variant(name, tags, line, body, {});
  for (const Backend backend : all_backends) {
    if (variants == Variants::each_backend) register_variant(name, tags, line, body, {.backend = backend});
    if (variants != Variants::each_strategy) continue;
    for (const Strategy strategy : all_strategies) {
      register_variant(name, tags, line, body, {.backend = backend, .strategy = strategy});
    }
  }
}

}  // namespace gatefold::test
