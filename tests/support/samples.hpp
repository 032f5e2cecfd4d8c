// One problem of each kind, for the tests of what all operations promise.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "support/tester.hpp"

namespace gatefold::test {

struct Sample {
  std::function<std::unique_ptr<Tester>(Stream&)> make;
  Preference prefer{};
};

template <class Kind, class... Arguments>
decltype(Sample::make) maker(const Arguments&... arguments) {
  return [=](Stream& stream) { return std::make_unique<Kind>(stream, arguments...); };
}

/// Each operation, and each GRU strategy that the device has. They favour several launches and scratch memory, and
/// are aligned bf16 for the fastest load paths.
std::vector<Sample> samples();

}  // namespace gatefold::test
