// Recurrent layers from safetensors checkpoints. Link gatefold::checkpoint to use this header.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "gatefold/recurrent.hpp"

namespace gatefold {

enum class CellKind { gru, lstm, rnn };

/// What neither the weights nor the checkpoint's metadata say. A value that contradicts them is refused.
struct LoadOptions {
  DataType type = DataType::f32;  ///< Of `x` and `y`. The matrices are converted to it.
  std::string prefix{};           ///< Text before each weight's name and each key of the metadata
  std::optional<CellKind> cell{};
  std::optional<bool> batch_first{};
  std::optional<bool> reverse{};  ///< Of a single direction
  std::optional<Merge> merge{};
  std::optional<bool> linear_before_reset{};
  std::optional<GateActivation> gate_activation{};
  std::optional<GateActivation> activation{};
  std::optional<float> clip{};
  std::optional<Backend> backend{};
};

struct LoadedLayer : Recurrent {
  CellKind cell;
  RecurrentOptions options;  ///< As packed
  bool batch_first;  ///< Whether the model's data are [N, T, ...], which `run` takes as `view.transposed(0, 1)`.
};

/// Finds a layer's weights by the names that PyTorch, ONNX or Keras gives them, and packs them. Throws
/// `InvalidArgument` for a damaged file, and for tensors that look like a part of the layer but would be left out.
LoadedLayer load_recurrent(Stream& stream, const std::filesystem::path& checkpoint, const LoadOptions& options = {},
                           const Call& call = {});

/// The same from a file's contents.
LoadedLayer load_recurrent(Stream& stream, std::span<const std::byte> checkpoint, const LoadOptions& options = {},
                           const Call& call = {});

}  // namespace gatefold
