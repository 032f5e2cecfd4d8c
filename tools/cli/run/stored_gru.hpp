// Finding a GRU among a checkpoint's tensors, by the names that its framework gives them.
#pragma once

#include "reference/gru.hpp"
#include "run/run.hpp"

namespace gatefold::cli {

struct StoredGru {
  std::vector<reference::GruWeights> cells;  ///< In the order that `Gru` takes.
  GruOptions options;
  std::int64_t input = 0;
  std::int64_t hidden = 0;

  [[nodiscard]] int directions() const { return options.direction == Direction::bidirectional ? 2 : 1; }
  [[nodiscard]] std::int64_t output() const { return options.merge == Merge::concat ? directions() * hidden : hidden; }
};

/// Checks every shape, and converts the weights to `type`.
StoredGru load_gru(const TensorFiles& files, const RunGruOptions& options, DataType type);

}  // namespace gatefold::cli
