// The tester of the recurrent layers.
#pragma once

#include <optional>

#include "reference/recurrent.hpp"
#include "support/tester.hpp"

namespace gatefold::test {

using reference::Cell;

/// The shapes that `WeightLayout` allows a bias.
enum class BiasForm {
  absent,
  usual,           ///< The layout's own. Of a GRU, that of linear-before-reset.
  four_gates,      ///< [4H]
  input_only,      ///< [GH]
  recurrent_only,  ///< PyTorch's second [GH].
};

enum class State { absent, in_f32, in_data_type };

struct RecurrentCase {
  Cell cell = Cell::gru;
  std::int64_t steps = 5;
  std::int64_t batch = 7;
  std::int64_t input = 19;
  std::int64_t hidden = 37;
  std::int64_t projection = 0;  ///< Zero for none.
  int layers = 1;
  RecurrentOptions options{};
  std::optional<DataType> weight_type{};  ///< If not the data's.
  bool transposed_weights = false;        ///< Stored with the other axis contiguous.
  BiasForm bias = BiasForm::usual;
  bool peepholes = false;
  Placement placement = Placement::odd;
  bool batch_major = false;
  bool y = true;
  State h0 = State::in_f32;
  State h_n = State::in_f32;
  std::optional<State> c0{};   ///< If not as `h0`.
  std::optional<State> c_n{};  ///< If not as `h_n`.
  bool in_place = false;       ///< The final states are the initial ones.
  bool lengths = false;        ///< Unsorted, with T and 0 among them. The padding is NaN.
  std::optional<DataType> attention{};
  bool state_rows = false;
  bool mask = false;  ///< Row 0 is left-padded, and row 4 has no step. What is skipped is NaN.
  bool resets = false;
  bool as_step = false;  ///< Call `step`. Needs one step and no lengths.
  /// Batch rows repeat with this period, which lets the reference check all rows of a large problem.
  std::int64_t distinct_rows = INT64_MAX;
  std::uint64_t seed = 1;

  [[nodiscard]] RecurrentCase with_type(DataType type) const;
};

/// The weights depend on neither `steps` nor `batch`, so testers that differ only in those may share `model`.
class RecurrentTester : public Tester {
 public:
  RecurrentTester(Stream& stream, const RecurrentCase& problem);

  std::vector<CellWeights> weight_arguments() { return views_of(weights); }
  RecurrentSequence arguments();

  std::vector<reference::CellWeights> weights;
  reference::RecurrentInputs inputs;
  Tensor y;
  Tensor h_n;
  Tensor c_n;
  std::optional<Recurrent> model;  ///< Packed on the first call, for the preferred back end.

 protected:
  [[nodiscard]] const RecurrentCase& problem() const { return case_; }
  /// Poisoned, and [T, N, width] as x is.
  [[nodiscard]] Tensor frames(std::int64_t width) const;
  /// Whether a step lies within its row's length, and is not masked.
  [[nodiscard]] bool runs(std::int64_t time, std::int64_t row) const;
  /// Negative for a bad index.
  [[nodiscard]] std::int64_t state_row(const Tensor& state, std::int64_t row) const;
  /// Those that a call writes.
  void add_state_rows(std::vector<Tensor>& written, const Tensor& state) const;
  std::vector<CellWeights> views_of(const std::vector<reference::CellWeights>& cells);
  const Recurrent& packed_for(std::optional<Backend> backend);

  void invoke(Stream& stream, const Call& call) override;
  [[nodiscard]] std::vector<Tensor> outputs() const override;
  [[nodiscard]] std::vector<Expectation> expectations() const override;

 private:
  void draw_weights(Random& random);
  void draw_inputs(Random& random);
  void draw_lengths(Random& random);
  void draw_flags(Random& random);
  void repeat_rows();
  [[nodiscard]] std::int64_t length(std::int64_t row) const;

  RecurrentCase case_;
};

using GruCase = RecurrentCase;
using GruTester = RecurrentTester;

/// Of a tensor whose second axis is the batch.
inline Tensor batch_row(const Tensor& tensor, std::int64_t row) { return tensor.transposed(0, 1).at(row); }

/// Puts NaNs with every bit set into `x` of batch row 0 and `h0` of row 3. Rows 1 and 2 stay between them.
void plant_nans(RecurrentTester& tester);

}  // namespace gatefold::test
