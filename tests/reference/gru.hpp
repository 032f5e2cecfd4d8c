// The GRU of gatefold/gru.hpp, in double precision.
#pragma once

#include <span>
#include <vector>

#include "gatefold/gru.hpp"
#include "reference/arithmetic.hpp"
#include "reference/tensor.hpp"

namespace gatefold::reference {

/// As `gatefold::GruWeights`.
struct GruWeights {
  Tensor input{};
  Tensor recurrent{};
  Tensor bias{};
  Tensor recurrent_bias{};
};

/// The inputs of `gatefold::GruSequence`.
struct GruInputs {
  Tensor x{};
  Tensor h0{};
  Tensor lengths{};
  Tensor attention{};
  Tensor state_rows{};
};

/// The results of one batch row.
struct GruRow {
  std::vector<double> y;    ///< [T, output size]
  std::vector<double> h_n;  ///< [L * D, H]
};

/// Rounds nothing, so `options.type` has no effect. Batch rows are independent, and computed one at a time.
class Gru {
 public:
  Gru(std::span<const GruWeights> weights, const GruOptions& options);

  [[nodiscard]] GruRow run_row(const GruInputs& inputs, std::int64_t row) const;

 private:
  using Vector = std::vector<double>;

  struct Gate {
    Matrix input;
    Matrix recurrent;
    Vector input_bias;
    Vector recurrent_bias;
  };

  /// One layer and direction.
  struct Cell {
    Gate r, z, n;
  };

  [[nodiscard]] Gate read_gate(const GruWeights& weights, int position) const;
  [[nodiscard]] Vector initial_state(const GruInputs& inputs, std::int64_t cell, std::int64_t row) const;
  [[nodiscard]] Vector step(const Cell& cell, const Vector& x, const Vector& h, double attention) const;

  GruOptions options_;
  std::int64_t hidden_;
  std::vector<Cell> cells_;
};

}  // namespace gatefold::reference
