#include "support/checks.hpp"

#include <cctype>

namespace gatefold::test {
namespace {

bool honours(const Config& config, const Preference& prefer) {
  if (prefer.config) return config == *prefer.config;
  const bool handed_on = (prefer.backend == Backend::nvidia_wgmma && config.backend == Backend::nvidia_mma) ||
                         (prefer.backend == Backend::intel_xmx && config.backend == Backend::intel_subgroup);
  return (handed_on || config.backend == prefer.backend.value_or(config.backend)) &&
         config.strategy == prefer.strategy.value_or(config.strategy);
}

bool has_word(const std::string& message, const std::string& word) {
  const auto in_word = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
  };
  const std::string padded = ' ' + message + ' ';
  for (auto at = padded.find(word); at != std::string::npos; at = padded.find(word, at + 1)) {
    if (!in_word(padded[at - 1]) && !in_word(padded[at + word.size()])) return true;
  }
  return false;
}

}  // namespace

void require_no(const std::string& fault) {
  if (!fault.empty()) FAIL(fault);
  SUCCEED();
}

void check(Tester& tester, const Preference& prefer) {
  try {
    const Choice choice = tester.enqueue({.prefer = prefer});
    if (!honours(choice.config, prefer)) FAIL("the preference was ignored\n" << tester.describe());
    require_no(tester.fault());
  } catch (const Error& error) {
    constexpr std::size_t longest_message = 1500;  // A build log can run to pages.
    FAIL(std::string(error.what()).substr(0, longest_message) << '\n' << tester.describe());
  }
}

void require_same_bits(Tester& tester, const Preference& prefer, std::int64_t runs) {
  require_no(tester.drift(prefer, runs));
}

void require_unchanged(const Context& context, const Statistics& before) {
  const Statistics now = context.statistics();
  REQUIRE(now.programs_compiled == before.programs_compiled);
  REQUIRE(now.programs_from_cache == before.programs_from_cache);
  REQUIRE(now.allocations == before.allocations);
}

bool accepts(Tester& tester, const Preference& prefer) {
  try {
    tester.explain(prefer);
    return true;
  } catch (const InvalidArgument&) {
    return false;
  }
}

void require_refusal(Tester& tester, const std::string& name, const std::function<void()>& call) {
  try {
    call();
    FAIL_CHECK("a bad " << name << " was accepted");
    return;
  } catch (const InvalidArgument& error) {
    if (!has_word(error.what(), name)) FAIL_CHECK("the message does not name " << name << ": " << error.what());
  }
  require_no(tester.any_write());
}

}  // namespace gatefold::test
