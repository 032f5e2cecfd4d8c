// Finding a recurrent network among a checkpoint's tensors, by the names that its framework gives them.
#pragma once

#include "reference/recurrent.hpp"
#include "run/run.hpp"

namespace gatefold::cli {

struct StoredNetwork {
  reference::Cell cell;
  RecurrentOptions options;
  std::vector<reference::CellWeights> weights{};  ///< In the order that the library takes.
  std::int64_t input = 0;
  std::int64_t hidden = 0;
  std::int64_t state = 0;  ///< The width of h: the projection's, or `hidden`.

  [[nodiscard]] int directions() const { return options.direction == Direction::bidirectional ? 2 : 1; }
  [[nodiscard]] std::int64_t output() const { return options.merge == Merge::concat ? directions() * state : state; }
  /// For a person, in a line.
  [[nodiscard]] std::string describe() const;
};

/// Checks every shape, and converts the matrices to `type`. Refuses another cell, and weights that it would leave out.
StoredNetwork load_network(const TensorFiles& files, reference::Cell cell, const RunRecurrentOptions& options,
                           DataType type);

}  // namespace gatefold::cli
