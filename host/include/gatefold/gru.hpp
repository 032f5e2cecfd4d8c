// The gated recurrent unit, for T steps, N batch rows, input width I, hidden size H, L layers and D directions.
//
//   r = f(Wr x + bWr + Rr h + bRr)          z = f(Wz x + bWz + Rz h + bRz)
//   n = g(Wn x + bWn + r * (Rn h + bRn))    h' = z * h + (1 - z) * n
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "gatefold/activation.hpp"
#include "gatefold/call.hpp"
#include "gatefold/context.hpp"

namespace gatefold {

namespace detail {
struct GruModel;
}

/// The gate order and shapes of one layer and direction.
enum class WeightLayout {
  pytorch,  ///< r z n; [3H, I] and [3H, H]; `bias` [3H] and `recurrent_bias` [3H]. cuDNN's too.
  onnx,     ///< z r n; [3H, I] and [3H, H]; `bias` [6H], or as OpenVINO has it, oneDNN's [4H] or [3H].
  keras,    ///< z r n; [I, 3H] and [H, 3H]; `bias` [2, 3H], or [3H] for reset-before.
  onednn,   ///< z r n; [I, 3H] and [H, 3H]; `bias` [4H] (z, r, bWn, bRn), or [3H] for reset-before.
};

/// One layer and direction, in any floating types and strides.
struct GruWeights {
  View input{};
  View recurrent{};
  View bias{};            ///< Optional.
  View recurrent_bias{};  ///< Optional, and only in the PyTorch layout.
};

enum class Direction { forward, reverse, bidirectional };

/// How two directions are joined after each layer.
enum class Merge { concat, sum };

/// sigmoid, tanh, relu or hard_sigmoid.
struct GateActivation {
  Activation function = Activation::sigmoid;
  float slope = 0.2F;  ///< Of hard_sigmoid.
};

struct GruOptions {
  DataType type = DataType::f32;  ///< Of `x`, `y` and the packed weights.
  WeightLayout layout = WeightLayout::pytorch;
  Direction direction = Direction::forward;
  Merge merge = Merge::concat;
  /// If false, `n = g(Wn x + bWn + Rn (r * h) + bRn)`. Required unless the weights show it: PyTorch's layout and
  /// biases of [2, 3H] or [4H] mean true, and a bias of [3H] in the other layouts means false.
  std::optional<bool> linear_before_reset{};
  GateActivation gate_activation{Activation::sigmoid};  ///< f
  GateActivation activation{Activation::tanh};          ///< g
  std::optional<float> clip{};                          ///< Bounds the inputs of f and g to [-clip, clip].
  std::optional<Backend> backend{};  ///< The back end to pack for and run on. By default the device's fastest.
};

/// The last axis of each view has stride one. Batch-major data is passed as `view.transposed(0, 1)`.
/// `h_n` may be exactly `h0`; outputs overlap nothing else.
struct GruSequence {
  View x{};          ///< [T, N, I]
  View y{};          ///< [T, N, D * H], or [T, N, H] when summed. Optional. Zero past a row's length.
  View h0{};         ///< [L * D, N, H] in f32 or the data's type. Optional: zeros.
  View h_n{};        ///< As `h0`, optional. In f32 it carries a stream from call to call without loss.
  View lengths{};    ///< [N] i32 on the device, optional. Clamped to [0, T]. Padding is never used.
  View attention{};  ///< [T, N] of any floating type and strides, optional: `z = (1 - a) * z` in every layer.
  /// [N] i32, distinct, optional: batch row i uses row `state_rows[i]` of `h0` and `h_n`, which may then have any
  /// number of rows. A bad index reads zeros and writes nothing.
  View state_rows{};
};

/// One step: `GruSequence` without the time axis.
struct GruStep {
  View x{};  ///< [N, I]
  View y{};
  View h0{};
  View h_n{};
  View attention{};
  View state_rows{};
};

/// Packed weights. Copies share them, and any number of threads and streams of the context may run them at once.
class GATEFOLD_EXPORT Gru {
 public:
  /// Enqueues the packing of `weights`: one entry for each layer and direction, layer by layer, forward first.
  /// Their buffers may be released at once, and changed once the packing is done. Of `call`, only the events count.
  Gru(Stream& stream, std::span<const GruWeights> weights, const GruOptions& options = {}, const Call& call = {});

  void run(Stream& stream, const GruSequence& sequence, const Call& call = {}) const;
  void step(Stream& stream, const GruStep& frame, const Call& call = {}) const;

  [[nodiscard]] int input_size() const;
  [[nodiscard]] int hidden_size() const;
  [[nodiscard]] int output_size() const;
  [[nodiscard]] int layers() const;
  [[nodiscard]] int directions() const;

 private:
  std::shared_ptr<const detail::GruModel> model_;
};

}  // namespace gatefold
