#include "support/gru_checks.hpp"

namespace gatefold::test {
namespace {

void skip_if_refused(GruTester& tester, const Preference& prefer) {
  if (prefer.strategy != Strategy::resident) return;
  try {
    tester.explain(prefer);
  } catch (const InvalidArgument& error) {
    REQUIRE_THAT(error.what(), ContainsSubstring("resident"));
    skip(error.what());
  }
}

}  // namespace

void check_gru(GruTester& tester, const Preference& prefer) {
  skip_if_refused(tester, prefer);
  check(tester, prefer);
}

void check_gru(Stream& stream, const GruCase& problem, const Preference& prefer) {
  GruTester tester(stream, problem);
  check_gru(tester, prefer);
}

Preference pin_gru(Stream& stream, const GruCase& problem, const Preference& prefer) {
  GruTester tester(stream, problem);
  skip_if_refused(tester, prefer);
  return tester.pin(prefer);
}

void check_gru(Stream& stream, const GruCase& problem, const Preference& pinned, const Preference& otherwise) {
  GruTester tester(stream, problem);
  check_gru(tester, accepts(tester, pinned) ? pinned : otherwise);
}

}  // namespace gatefold::test
