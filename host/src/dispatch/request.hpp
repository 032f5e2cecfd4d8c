// Remembers choices, so that a repeated call does not rank its candidates again.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <unordered_map>
#include <vector>

#include "gatefold/config.hpp"
#include "integers.hpp"

namespace gatefold::detail {

enum class Operation { gemm, rnn, sum, experts };

using Sizes = std::array<Index, 4>;

/// All that a choice depends on. An operation gives the first three.
struct Request {
  Operation operation;
  std::array<Index, 16> kind{};  ///< What a configuration is compiled for.
  Sizes sizes{};                 ///< What it is not.
  Sizes varying{};               ///< Those that `prepare` covers smaller values of. They count as zero above.
  std::uint64_t variant = 0;     ///< Tells apart calls that choose alike, but need different programs.
  Preference prefer{};

  bool operator==(const Request&) const = default;
};

inline bool covers(const Sizes& larger, const Sizes& smaller) {
  return std::ranges::equal(larger, smaller, std::greater_equal());
}

class ChoiceMemory {
 public:
  [[nodiscard]] const Config* recall(const Request& request) const;
  void remember(const Request& request, const Config& config);
  void forget() { remembered_.clear(); }

  /// A configuration is prepared for a request and for those that differ only by smaller varying sizes.
  void prepare(const Request& request, const Config& config);
  [[nodiscard]] bool is_prepared(const Request& request, const Config& config) const;

  /// A configuration whose programs the device cannot run is rejected whatever the sizes and the preference.
  void reject(const Request& request, const Config& config) { rejected_.emplace_back(request, config); }
  [[nodiscard]] bool is_rejected(const Request& request, const Config& config) const;

 private:
  struct RequestHash {
    std::size_t operator()(const Request& request) const;
  };

  std::unordered_map<Request, Config, RequestHash> remembered_;
  std::vector<std::pair<Request, Config>> prepared_, rejected_;
};

}  // namespace gatefold::detail
