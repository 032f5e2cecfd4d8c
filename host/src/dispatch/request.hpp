// Remembers choices, so that a repeated call does not rank its candidates again.
#pragma once

#include <array>
#include <optional>
#include <unordered_map>
#include <vector>

#include "gatefold/config.hpp"
#include "integers.hpp"

namespace gatefold::detail {

enum class Operation { gemm, gru, sum };

/// All that a choice depends on.
struct Request {
  Operation operation;
  std::array<Index, 12> kind{};  ///< What a configuration is compiled for.
  std::array<Index, 4> sizes{};  ///< What it is not.
  Preference prefer{};

  bool operator==(const Request&) const = default;
};

class ChoiceMemory {
 public:
  [[nodiscard]] const Config* recall(const Request& request) const;
  void remember(const Request& request, const Config& config);

  /// The configuration of the smallest prepared request that differs only by sizes that are no smaller.
  [[nodiscard]] std::optional<Config> prepared_for(const Request& request) const;
  void prepare(const Request& request, const Config& config);

 private:
  struct RequestHash {
    std::size_t operator()(const Request& request) const;
  };

  std::unordered_map<Request, Config, RequestHash> remembered_;
  std::vector<std::pair<Request, Config>> prepared_;
};

}  // namespace gatefold::detail
