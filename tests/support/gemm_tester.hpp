// The testers of the listed and the ragged GEMM.
#pragma once

#include <optional>

#include "reference/gemm.hpp"
#include "support/tester.hpp"

namespace gatefold::test {

enum class Addend {
  absent,  ///< No C, and a beta of NaN.
  separate,
  in_place,  ///< C is D.
  unread,    ///< C is poison, and beta is zero.
};

/// What both forms have besides their sizes.
struct GemmFormat {
  DataType type = f32;
  std::optional<DataType> output{};  ///< Of C and D, if not `type`.
  bool transpose_a = false;
  bool transpose_b = false;
  Placement placement = Placement::odd;
  Addend c = Addend::absent;
  std::uint64_t seed = 1;
  std::optional<reference::Storage> packed{};  ///< Ragged only: B is packed from this.
};

struct GemmSize {
  std::int64_t m, n, k;
};

/// Calls `gemm` if there is exactly one group.
class ListedTester : public Tester {
 public:
  /// `groups_per_buffer` neighbours share their buffers.
  ListedTester(Stream& stream, const std::vector<GemmSize>& sizes, const GemmFormat& format = {},
               std::size_t groups_per_buffer = SIZE_MAX);

  std::vector<Gemm> arguments();

  std::vector<reference::Product> products;
  std::vector<Tensor> d;

 private:
  void invoke(Stream& stream, const Call& call) override;
  [[nodiscard]] std::vector<Tensor> outputs() const override { return d; }
  [[nodiscard]] std::vector<Expectation> expectations() const override;
};

struct RaggedSize {
  std::vector<std::int64_t> group_rows;
  std::int64_t n, k;
  std::int64_t tail_rows = 0;  ///< Past the last offset. Their inputs are poison.
};

struct Fusions {
  std::optional<DataType> bias{};
  Activation activation = Activation::none;
  bool gather = false;
  bool scatter = false;
  bool row_scale = false;
  bool zero_tail = true;
  SwigluClamp clamp{};
};

class RaggedTester : public Tester {
 public:
  RaggedTester(Stream& stream, const RaggedSize& size, const GemmFormat& format = {}, const Fusions& fusions = {});

  RaggedGemm arguments();

  reference::Product product;
  Tensor d;
  reference::StoredMatrix stored_b;      ///< If present, the product's `b` holds its decoded weights.
  std::optional<PackedMatrix> packed_b;  ///< Made from that on the first call, unless a test sets it.

 private:
  void invoke(Stream& stream, const Call& call) override { grouped_gemm(stream, arguments(), call); }
  [[nodiscard]] std::vector<Tensor> outputs() const override;
  [[nodiscard]] std::vector<Expectation> expectations() const override;
};

}  // namespace gatefold::test
