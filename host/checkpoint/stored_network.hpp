// Finding a recurrent network among a checkpoint's tensors, by the names that its framework gives them.
#pragma once

#include "checkpoint/tensor_files.hpp"
#include "gatefold/checkpoint.hpp"

namespace gatefold::checkpoint {

/// The tensors that hold one layer and direction, as in `CellWeights`. An absent one has no name.
struct CellNames {
  std::string input{};
  std::string recurrent{};
  std::string bias{};
  std::string recurrent_bias{};
  std::string peepholes{};
  std::string projection{};
  std::optional<std::int64_t> part{};  ///< ONNX keeps all directions in one tensor, along its first axis.
};

struct StoredNetwork {
  CellKind cell = CellKind::gru;
  RecurrentOptions options{};
  bool batch_first = false;
  std::map<std::string, Array> tensors{};  ///< The weights, by their names in the checkpoint
  std::vector<CellNames> cells{};          ///< In the order that the library takes
  std::int64_t input = 0;
  std::int64_t hidden = 0;
  std::int64_t state = 0;  ///< The width of h: the projection's, or `hidden`.

  [[nodiscard]] int directions() const { return options.direction == Direction::bidirectional ? 2 : 1; }
  [[nodiscard]] std::int64_t output() const { return options.merge == Merge::concat ? directions() * state : state; }
  /// For a person, in a line.
  [[nodiscard]] std::string describe() const;

  /// Views of the shapes and names of `tensors`, such as their copies or their gradients, as the library takes them.
  [[nodiscard]] std::vector<CellWeights> arrange(const std::map<std::string, View>& views) const;
  /// Keeps no unpacked weights on the device.
  [[nodiscard]] LoadedLayer pack(Stream& stream, const Call& call = {}) const;
};

Recurrent make_layer(Stream& stream, CellKind cell, std::span<const CellWeights> weights,
                     const RecurrentOptions& options, const Call& call = {});

/// Checks every shape, and converts the matrices to `options.type`. Refuses weights that it would leave out.
StoredNetwork load_network(const TensorFiles& files, const LoadOptions& options);

}  // namespace gatefold::checkpoint
