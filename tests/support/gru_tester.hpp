// The tester of the GRU.
#pragma once

#include <optional>

#include "reference/recurrent.hpp"
#include "support/tester.hpp"

namespace gatefold::test {

/// The shapes that `WeightLayout` allows a bias.
enum class BiasForm {
  absent,
  usual,           ///< Two of [3H], [6H], [2, 3H] or [4H], by layout.
  four_gates,      ///< [4H]
  input_only,      ///< [3H]
  recurrent_only,  ///< PyTorch's second [3H].
};

enum class State { absent, in_f32, in_data_type };

struct GruCase {
  std::int64_t steps = 5;
  std::int64_t batch = 7;
  std::int64_t input = 19;
  std::int64_t hidden = 37;
  int layers = 1;
  GruOptions options{};
  std::optional<DataType> weight_type{};  ///< If not the data's.
  bool transposed_weights = false;        ///< Stored with the other axis contiguous.
  BiasForm bias = BiasForm::usual;
  Placement placement = Placement::odd;
  bool batch_major = false;
  bool y = true;
  State h0 = State::in_f32;
  State h_n = State::in_f32;
  bool in_place = false;  ///< `h_n` is `h0`.
  bool lengths = false;   ///< Unsorted, with T and 0 among them. The padding is NaN.
  std::optional<DataType> attention{};
  bool state_rows = false;
  bool as_step = false;  ///< Call `step`. Needs one step and no lengths.
  /// Batch rows repeat with this period, which lets the reference check all rows of a large problem.
  std::int64_t distinct_rows = INT64_MAX;
  std::uint64_t seed = 1;

  [[nodiscard]] GruCase with_type(DataType type) const;
};

/// The weights depend on neither `steps` nor `batch`, so testers that differ only in those may share `model`.
class GruTester : public Tester {
 public:
  GruTester(Stream& stream, const GruCase& problem);

  std::vector<GruWeights> weight_arguments();
  GruSequence arguments();

  std::vector<reference::CellWeights> weights;
  reference::RecurrentInputs inputs;
  Tensor y;
  Tensor h_n;
  std::optional<Gru> model;  ///< Packed on the first call, for the preferred back end.

 private:
  void draw_weights(Random& random);
  void draw_inputs(Random& random);
  void repeat_rows();
  [[nodiscard]] std::int64_t length(std::int64_t row) const;
  /// Negative for a bad index.
  [[nodiscard]] std::int64_t state_row(const Tensor& state, std::int64_t row) const;

  void invoke(Stream& stream, const Call& call) override;
  [[nodiscard]] std::vector<Tensor> outputs() const override;
  [[nodiscard]] std::vector<Expectation> expectations() const override;

  GruCase case_;
};

/// Puts NaNs with every bit set into `x` of batch row 0 and `h0` of row 3. Rows 1 and 2 stay between them.
void plant_nans(GruTester& tester);

}  // namespace gatefold::test
