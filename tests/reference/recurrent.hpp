// The GRU, the LSTM and the plain RNN, in double precision.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "gatefold/recurrent.hpp"
#include "reference/arithmetic.hpp"
#include "reference/tensor.hpp"

namespace gatefold::reference {

enum class Cell { gru, lstm, rnn };

inline constexpr std::array all_cells{Cell::gru, Cell::lstm, Cell::rnn};

constexpr std::string_view name_of(Cell cell) {
  return cell == Cell::gru ? "gru" : cell == Cell::lstm ? "lstm" : "rnn";
}
constexpr int gates_of(Cell cell) { return cell == Cell::gru ? 3 : cell == Cell::lstm ? 4 : 1; }

/// As `gatefold::CellWeights`.
struct CellWeights {
  Tensor input{};
  Tensor recurrent{};
  Tensor bias{};
  Tensor recurrent_bias{};
  Tensor peepholes{};
  Tensor projection{};
};

/// The inputs of `gatefold::RecurrentSequence`.
struct RecurrentInputs {
  Tensor x{};
  Tensor h0{};
  Tensor lengths{};
  Tensor attention{};
  Tensor state_rows{};
  Tensor mask{};
  Tensor resets{};
  Tensor c0{};
};

/// The results of one batch row.
struct RecurrentRow {
  std::vector<double> y;    ///< [T, output size]
  std::vector<double> h_n;  ///< [L * D, P]
  std::vector<double> c_n;  ///< [L * D, H]. Zeros but for an LSTM.
};

/// The inputs of `gatefold::RecurrentGradients`.
struct OutputGradients {
  Tensor dy{};
  Tensor dh_n{};
  Tensor dc_n{};
};

/// The gradients of one batch row.
struct RowGradients {
  std::vector<double> dx;   ///< [T, I]
  std::vector<double> dh0;  ///< [L * D, P]
  std::vector<double> dc0;  ///< [L * D, H]
};

/// Each in the order of its weight's `values()`, and empty if that is absent.
struct CellGradients {
  std::vector<double> input, recurrent, bias, recurrent_bias, projection;
};

std::vector<CellGradients> zero_gradients(std::span<const CellWeights> weights);

/// Rounds nothing, so `options.type` has no effect. Batch rows are independent, and computed one at a time.
class Recurrent {
 public:
  Recurrent(Cell cell, std::span<const CellWeights> weights, const RecurrentOptions& options);

  [[nodiscard]] RecurrentRow run_row(const RecurrentInputs& inputs, std::int64_t row) const {
    return run_row(inputs, row, {});
  }

  /// Adds the row's share to `weights`, unless that is empty. Knows no peepholes, attention, clip or reset-before.
  RowGradients backward_row(const RecurrentInputs& inputs, const OutputGradients& given, std::int64_t row,
                            std::span<CellGradients> weights = {}) const;

 private:
  using Vector = std::vector<double>;

  struct Gate {
    Matrix input;
    Matrix recurrent;
    Vector input_bias;
    Vector recurrent_bias;
    Vector peephole;
    int position;                       ///< Among the stored gates.
    std::optional<int> recurrent_part;  ///< Of the stored `bias`, if that holds the recurrent one too.

    [[nodiscard]] Vector from_input(const Vector& x) const;
    [[nodiscard]] Vector from_state(const Vector& h) const;
    [[nodiscard]] Vector from_both(const Vector& x, const Vector& h) const;
  };

  /// One layer and direction.
  struct Layer {
    std::vector<Gate> gates{};  ///< In PyTorch's order.
    std::optional<Matrix> projection{};
  };

  struct State {
    Vector h, c;
  };

  struct Step {
    std::int64_t time;
    bool resets, runs;
    Vector x;
    State old;
  };

  [[nodiscard]] bool gates_are_rows() const {
    return options_.layout == WeightLayout::pytorch || options_.layout == WeightLayout::onnx;
  }
  /// [depth, outputs], whatever the layout.
  [[nodiscard]] Tensor depth_first(const Tensor& matrix) const;
  [[nodiscard]] Gate read_gate(const CellWeights& weights, int position) const;
  [[nodiscard]] Vector activated(const GateActivation& activation, Vector sums) const;
  [[nodiscard]] State gru_step(const Layer& layer, const Vector& x, const State& old, double attention) const;
  [[nodiscard]] State lstm_step(const Layer& layer, const Vector& x, const State& old) const;
  [[nodiscard]] State step(const Layer& layer, const Vector& x, const State& old, double attention) const;
  /// Zeros where a tensor or its row is absent.
  [[nodiscard]] State state_in(const Tensor& h, const Tensor& c, const RecurrentInputs& inputs, std::int64_t cell,
                               std::int64_t row) const;
  /// `history` is empty, or gets each cell's steps.
  [[nodiscard]] RecurrentRow run_row(const RecurrentInputs& inputs, std::int64_t row,
                                     std::span<std::vector<Step>> history) const;
  /// From the gradient of a product to that of its factor. Adds the matrix's to `stored`, at a gate's position.
  Vector through(const Matrix& matrix, Vector* stored, int position, const Vector& factor,
                 const Vector& gradient) const;
  /// Turns the gradient of the new state into that of the old one, and returns that of x.
  Vector step_back(const Layer& layer, const Step& step, State& gradient, CellGradients* weights) const;

  Cell cell_;
  RecurrentOptions options_;
  std::int64_t hidden_ = 0;
  std::int64_t state_size_ = 0;
  std::vector<Layer> layers_;
};

}  // namespace gatefold::reference
