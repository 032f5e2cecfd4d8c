// Devices as their drivers would describe them, for tests of the dispatcher that need no device.
#pragma once

#include <string_view>
#include <vector>

#include "gemm/candidates.hpp"
#include "rnn/candidates.hpp"

namespace gatefold::test {

struct Described {
  DeviceInfo info;
  /// The back ends whose instructions it has, written out apart from the dispatcher's own rules. The last is its
  /// fastest in 16 bits.
  std::vector<Backend> backends;
  std::string_view target{};  ///< Its name to an offline compiler, if one is to build for it.
};

const std::vector<Described>& described_devices();

/// The configuration that the dispatcher ranks first.
template <class Problem>
Config first_choice(const Problem& problem, const DeviceInfo& device) {
  return std::ranges::min(candidates(problem, device), {}, &detail::Candidate::ns).config;
}

/// The back end for which a GRU of this type packs its weights.
Backend packing_backend(DataType type, const DeviceInfo& device);

}  // namespace gatefold::test
