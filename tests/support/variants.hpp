// Test cases that are registered once for each back end or strategy, and that may be skipped.
#pragma once

#include <string>
#include <vector>

#include "catch.hpp"
#include "support/environment.hpp"

namespace gatefold::test {

/// Ends one of the test cases below, visibly and without failing it.
[[noreturn]] void skip(const std::string& reason);
void skip_if_unavailable(Backend backend);

/// The types that reach every way in which a back end multiplies, each the most precise one that does.
std::vector<DataType> path_types(const Preference& prefer);

enum class Variants { one, each_backend, each_strategy };

struct Registration {
  using Body = void(Stream& stream, const Preference& prefer);
  Registration(Variants variants, const char* name, const char* tags, const Catch::SourceLineInfo& line, Body* body);
};

}  // namespace gatefold::test

#define GATEFOLD_REGISTER(body, variants, name, tags)                                                \
  static Registration::Body body;                                                                    \
  static const Registration INTERNAL_CATCH_UNIQUE_NAME(registration)(Variants::variants, name, tags, \
                                                                     CATCH_INTERNAL_LINEINFO, body); \
  static void body([[maybe_unused]] Stream& stream, [[maybe_unused]] const Preference& prefer)

// The body sees a new `stream` on the shared context, and the variant as `prefer`. A variant's name and tags end in its
// back end and strategy, as in "... - cpu cell" and "[cpu][cell]". Variants that the device lacks are skipped.
#define DEVICE_TEST_CASE(name, tags) GATEFOLD_REGISTER(INTERNAL_CATCH_UNIQUE_NAME(test), one, name, tags)
#define BACKEND_TEST_CASE(name, tags) GATEFOLD_REGISTER(INTERNAL_CATCH_UNIQUE_NAME(test), each_backend, name, tags)
#define STRATEGY_TEST_CASE(name, tags) GATEFOLD_REGISTER(INTERNAL_CATCH_UNIQUE_NAME(test), each_strategy, name, tags)
