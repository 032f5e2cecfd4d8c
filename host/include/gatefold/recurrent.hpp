// Recurrent layers, for T steps, N batch rows, input width I, hidden size H, L layers and D directions. A cell has G
// gates, and its state h has the width P: that of an LSTM's projection, or else H.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "gatefold/activation.hpp"
#include "gatefold/call.hpp"
#include "gatefold/context.hpp"

namespace gatefold {

namespace detail {
struct Cell;
struct RnnModel;
}  // namespace detail

/// The shapes of one layer and direction, and the order of its gates.
enum class WeightLayout {
  pytorch,  ///< [GH, I] and [GH, P]; `bias` [GH] and `recurrent_bias` [GH]. r z n, or i k n o. cuDNN's too.
  onnx,     ///< [GH, I] and [GH, P]; `bias` [2GH], or but for an LSTM OpenVINO's, which is oneDNN's. z r n, or i o k n.
  keras,    ///< [I, GH] and [P, GH]; `bias` [GH], or [2, 3H] for a linear-before-reset GRU. z r n, or i k n o.
  onednn,   ///< As Keras, but a linear-before-reset GRU's `bias` is [4H]: z, r, bWn, bRn.
};

/// One layer and direction, in any floating types and strides. The last four are optional.
struct CellWeights {
  View input{};
  View recurrent{};
  View bias{};
  View recurrent_bias{};  ///< Only in the PyTorch layout.
  View peepholes{};       ///< LSTM: [3H] in the order i o k, only in the ONNX layout.
  View projection{};      ///< LSTM: [P, H], or [H, P] for Keras and oneDNN, with P at most H. In all cells or none.
};

enum class Direction { forward, reverse, bidirectional };

/// How two directions are joined after each layer.
enum class Merge { concat, sum };

/// sigmoid, tanh, relu or hard_sigmoid.
struct GateActivation {
  Activation function = Activation::sigmoid;
  float slope = 0.2F;  ///< Of hard_sigmoid.

  bool operator==(const GateActivation&) const = default;
};

struct RecurrentOptions {
  DataType type = DataType::f32;  ///< Of `x`, `y` and the packed weights.
  WeightLayout layout = WeightLayout::pytorch;
  Direction direction = Direction::forward;
  Merge merge = Merge::concat;
  /// GRU only. If false, `n = g(Wn x + bWn + Rn (r * h) + bRn)`. Required unless the weights show it: PyTorch's layout
  /// and biases of [2, 3H] or [4H] mean true, and a bias of [3H] in the other layouts means false.
  std::optional<bool> linear_before_reset{};
  GateActivation gate_activation{Activation::sigmoid};  ///< f
  GateActivation activation{Activation::tanh};          ///< g
  std::optional<float> clip{};                          ///< Bounds each gate's input to [-clip, clip].
  std::optional<Backend> backend{};  ///< The back end to pack for and run on. By default the device's own.
};

/// Only `x` is required. The last axis of `x`, `y` and the states has stride one. Batch-major data is passed as
/// `view.transposed(0, 1)`. A final state may be exactly its initial one; outputs overlap nothing else.
struct RecurrentSequence {
  View x{};          ///< [T, N, I]
  View y{};          ///< [T, N, D * P], or [T, N, P] when summed. Zero past a row's length.
  View h0{};         ///< [L * D, N, P] in f32 or the data's type. Absent means zeros.
  View h_n{};        ///< As `h0`. In f32 it carries a stream from call to call without loss.
  View lengths{};    ///< [N] i32 on the device. Clamped to [0, T]. Padding is never used.
  View attention{};  ///< GRU: [T, N] of any floating type and strides: `z = (1 - a) * z` in every layer.
  /// [N] i32, distinct: batch row i uses row `state_rows[i]` of the states, which may then have any number of rows. A
  /// bad index reads zeros and writes nothing.
  View state_rows{};
  View mask{};    ///< [T, N] i32. Where it is zero the step is skipped: the states stay, y is zero and x is not used.
  View resets{};  ///< [T, N] i32. Where it is not zero the row's states become zero before the step, in every layer.
  View c0{};      ///< LSTM: [L * D, N, H], as `h0`.
  View c_n{};     ///< LSTM: the same, as `h_n`.
  /// [T, N, workspace_width()] in the data's type. If given, the run is a training pass, and fills it for `backward`.
  View workspace{};
};

/// The gradients of a loss, each with the shape and type rules of what it is the gradient of. All are optional: an
/// absent `dy`, `dh_n` or `dc_n` is zero, and the others are written only if given. `dh0` may be exactly `dh_n`, and
/// `dc0` exactly `dc_n`; outputs overlap nothing else.
struct RecurrentGradients {
  View dy{};
  View dh_n{};
  View dc_n{};
  View dx{};  ///< Zero at padding and masked steps.
  View dh0{};
  View dc0{};
  /// Empty, or one entry for each layer and direction: f32 views in the layout that the weights came in.
  std::span<const CellWeights> weights{};
  bool accumulate = false;  ///< Whether to add to the weights' gradients. The others are always overwritten.
};

/// One step: `RecurrentSequence` without the time axis.
struct RecurrentStep {
  View x{};  ///< [N, I]
  View y{};
  View h0{};
  View h_n{};
  View attention{};
  View state_rows{};
  View mask{};
  View resets{};
  View c0{};
  View c_n{};
};

/// Packed weights. Copies share them, and any number of threads and streams of the context may run them at once.
///
/// Each constructor below enqueues the packing of `weights`: one entry for each layer and direction, layer by layer,
/// forward first. Their buffers may be released at once, and changed once the packing is done. Of `call`, only the
/// events count.
class GATEFOLD_EXPORT Recurrent {
 public:
  void run(Stream& stream, const RecurrentSequence& sequence, const Call& call = {}) const;
  void step(Stream& stream, const RecurrentStep& frame, const Call& call = {}) const;

  /// Follows a training pass over `sequence`. Its `x`, `lengths`, `mask`, `resets`, `state_rows` and `workspace`, and
  /// the weights, must be as they were then, and stay so; its other views are ignored. Peepholes, attention, a clip and
  /// the reset-before GRU have no backward form, and are refused here and in a training pass.
  void backward(Stream& stream, const RecurrentSequence& sequence, const RecurrentGradients& gradients,
                const Call& call = {}) const;

  /// Packs new values for weights of the same shapes, in place, and so for all copies. Calls on other streams must be
  /// ordered with it by events.
  void repack(Stream& stream, std::span<const CellWeights> weights, const Call& call = {});

  [[nodiscard]] int input_size() const;
  [[nodiscard]] int hidden_size() const;
  [[nodiscard]] int state_size() const;  ///< P
  [[nodiscard]] int output_size() const;
  [[nodiscard]] int layers() const;
  [[nodiscard]] int directions() const;
  /// Values for each step and row: L * D times 5H for a GRU, 6H for an LSTM (5H + P with a projection), or 2H.
  [[nodiscard]] std::int64_t workspace_width() const;

 protected:
  Recurrent(const detail::Cell& cell, Stream& stream, std::span<const CellWeights> weights,
            const RecurrentOptions& options, const Call& call);

 private:
  std::shared_ptr<const detail::RnnModel> model_;
};

///     r = f(Wr x + bWr + Rr h + bRr)          z = f(Wz x + bWz + Rz h + bRz)
///     n = g(Wn x + bWn + r * (Rn h + bRn))    h' = z * h + (1 - z) * n
class GATEFOLD_EXPORT Gru : public Recurrent {
 public:
  Gru(Stream& stream, std::span<const CellWeights> weights, const RecurrentOptions& options = {},
      const Call& call = {});
};

///     i = f(Wi x + Ri h + Pi * c + bi)    k = f(Wk x + Rk h + Pk * c + bk)     n = g(Wn x + Rn h + bn)
///     c' = k * c + i * n                  o = f(Wo x + Ro h + Po * c' + bo)    h' = Q (o * g(c'))
class GATEFOLD_EXPORT Lstm : public Recurrent {
 public:
  Lstm(Stream& stream, std::span<const CellWeights> weights, const RecurrentOptions& options = {},
       const Call& call = {});
};

///     h' = g(W x + R h + b)
class GATEFOLD_EXPORT Rnn : public Recurrent {
 public:
  Rnn(Stream& stream, std::span<const CellWeights> weights, const RecurrentOptions& options = {},
      const Call& call = {});
};

// The same structs, named after each cell.
using GruWeights = CellWeights;
using GruOptions = RecurrentOptions;
using GruSequence = RecurrentSequence;
using GruStep = RecurrentStep;
using LstmWeights = CellWeights;
using LstmOptions = RecurrentOptions;
using LstmSequence = RecurrentSequence;
using LstmStep = RecurrentStep;
using RnnWeights = CellWeights;
using RnnOptions = RecurrentOptions;
using RnnSequence = RecurrentSequence;
using RnnStep = RecurrentStep;

}  // namespace gatefold
