// The reference and the testers, against known answers: a blind check would pass every other test.
#include <cmath>
#include <map>
#include <numeric>

#include "reference/accuracy.hpp"
#include "reference/formats.hpp"
#include "reference/gemm.hpp"
#include "reference/recurrent.hpp"
#include "reference/transfer.hpp"
#include "support/checks.hpp"
#include "support/sum_tester.hpp"

namespace gatefold::test {
namespace {

using reference::compare;
using reference::encode;
using Values = std::vector<double>;

TEST_CASE("reference rounds once to nearest even", "[reference]") {
  CHECK(encode(f16, 1) == 0x3C00);
  CHECK(encode(f16, -0.0) == 0x8000);
  CHECK(encode(f16, 1 + 0x1p-11) == 0x3C00);
  CHECK(encode(f16, 1 + 0x1p-11 + 0x1p-40) == 0x3C01);  // By way of f32 this would be a tie.
  CHECK(encode(f16, 1 + 0x3p-11) == 0x3C02);
  CHECK(encode(f16, 0x1p-25) == 0);
  CHECK(encode(f16, 0x3p-25) == 2);
  CHECK(encode(f16, 65519) == 0x7BFF);
  CHECK(encode(f16, 65520) == 0x7C00);
  CHECK(encode(bf16, -1e300) == 0xFF80);
  CHECK(encode(bf16, 257) == 0x4380);
  CHECK(encode(bf16, 259) == 0x4382);
  for (const DataType type : {f16, bf16}) {
    int changed = 0;
    for (std::uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
      const double value = reference::decode(type, bits);
      changed += std::isnan(value) ? !std::isnan(reference::round_to(type, value)) : encode(type, value) != bits;
    }
    CHECK(changed == 0);
  }
}

TEST_CASE("reference compares NaN and infinity by place", "[reference][pitfalls]") {
  CHECK(compare(Values{nan, infinity, 1, 4}, Values{nan, infinity, 2, 4}).error == 0.25);
  CHECK(compare(Values{nan, infinity, 1, 4}, Values{nan, infinity, 2, 4}).index == 2);
  CHECK(compare(Values{0.5}, Values{0}, 2).error == 0.25);
  for (const auto& [actual, expected] :
       {std::pair{nan, 1.0}, {1, nan}, {infinity, -infinity}, {nan, infinity}, {1, 0}}) {
    CHECK(compare(Values{actual}, Values{expected}).error == infinity);
  }
}

TEST_CASE("reference gemm with every fusion", "[reference]") {
  const reference::Product product{.a = {f32, {2, 1}, {1, 2}},
                                   .b = {f16, {2, 1, 2}, {1, 2, 3, 4}},
                                   .offsets = {i32, {2}, {1, 2}},
                                   .c = {f32, {3, 2}, {1, 1, 2, 2, nan, nan}},
                                   .bias = {bf16, {2, 2}, {-7, 1, 0, -1}},
                                   .gather = {i32, {3}, {1, 0, 0}},
                                   .scatter = {i32, {3}, {3, 0, 1}},
                                   .row_scale = {f32, {3}, {10, 100, nan}},
                                   .alpha = 2,
                                   .beta = 3,
                                   .activation = Activation::swiglu};
  // Before swiglu the rows are (0, 12) and (12, 13).
  const Values expected{100 * 12 / (1 + std::exp(-12)) * 13, 0, 7, 0};
  CHECK(compare(reference::gemm(product, {f32, {4, 1}, {7, 7, 7, 7}}), expected).error < 1e-15);
}

TEST_CASE("reference gru tells the variants and gate orders apart", "[reference][pitfalls]") {
  const auto h_n = [](const GruOptions& options, const Tensor& bias, const Tensor& recurrent_bias = {}) {
    const Shape shape =
        options.layout == WeightLayout::pytorch || options.layout == WeightLayout::onnx ? Shape{3, 1} : Shape{1, 3};
    const reference::CellWeights weights[]{{{f32, shape}, {f32, shape}, bias, recurrent_bias}};
    return reference::Recurrent(reference::Cell::gru, weights, options).run_row({.x = {f32, {1, 1, 1}}}, 0).h_n.front();
  };
  CHECK(h_n({}, {}, {f32, {3}, {0, 0, 1}}) == Approx(0.2310586));
  CHECK(h_n({.linear_before_reset = false}, {}, {f32, {3}, {0, 0, 1}}) == Approx(0.3807971));

  // With r = 1 and z = 0 the state is tanh(1); with the two exchanged it is zero.
  const Approx open = Approx(0.7615942);
  CHECK(h_n({}, {f32, {3}, {99, -99, 0}}, {f32, {3}, {0, 0, 1}}) == open);
  CHECK(h_n({.layout = WeightLayout::onnx}, {f32, {6}, {-99, 0, 0, 0, 99, 1}}) == open);
  CHECK(h_n({.layout = WeightLayout::keras}, {f32, {2, 3}, {0, 99, 0, -99, 0, 1}}) == open);
  CHECK(h_n({.layout = WeightLayout::onednn}, {f32, {4}, {-99, 99, 0, 1}}) == open);
}

TEST_CASE("reference resets come before a step, skipped or not, in each direction's order", "[reference]") {
  // h' = relu(x + h) counts the steps since the last reset.
  const reference::CellWeights weights[]{{{f32, {1, 1}, {1}}, {f32, {1, 1}, {1}}}};
  const reference::RecurrentInputs inputs{.x = {f32, {6, 1, 1}, {1, 1, nan, 1, nan, 1}},
                                          .h0 = {f32, {1, 1, 1}, {10}},
                                          .mask = {i32, {6, 1}, {1, 1, 0, 1, 0, 1}},
                                          .resets = {i32, {6, 1}, {0, 1, 0, 0, 1, 0}}};
  const auto y = [&](Direction direction) {
    return reference::Recurrent(reference::Cell::rnn, weights,
                                {.direction = direction, .activation = {Activation::relu}})
        .run_row(inputs, 0)
        .y;
  };
  CHECK(y(Direction::forward) == Values{11, 1, 0, 2, 0, 1});
  CHECK(y(Direction::reverse) == Values{2, 1, 0, 1, 0, 11});
}

TEST_CASE("reference decodes known bytes", "[reference]") {
  const auto bytes = [](std::int64_t count, const std::map<std::int64_t, double>& set) {
    const Tensor tensor(DataType::u8, {1, 1, count});
    for (const auto& [position, value] : set) element(tensor, {0, 0, position}).fill(value);
    return tensor;
  };
  const auto weight = [](const reference::StoredMatrix& matrix, std::size_t k) { return matrix.row(0, 0).at(k); };
  using enum WeightFormat;
  // 0x4000 is 2 in f16, and 0x3C00 is 1.
  CHECK(weight({q8_0, bytes(34, {{1, 0x40}, {5, 0x80}})}, 3) == -256);
  CHECK(weight({q4_0, bytes(18, {{1, 0x40}, {3, 0xF0}})}, 17) == 14);
  CHECK(weight({mxfp4, bytes(17, {{0, 128}, {1, 0xF0}})}, 16) == -12);
  CHECK(weight({mxfp4, bytes(16, {{0, 0xF0}}), bytes(1, {{0, 128}})}, 1) == -12);
  // Sub-block 5 has the scale 3 + 16 * 1 and the minimum 2 + 16 * 2.
  const std::map<std::int64_t, double> header{{1, 0x40}, {3, 0x3C}, {5, 0x40}, {9, 0x80}, {13, 0x23}};
  std::map<std::int64_t, double> four = header, five = header;
  four[16 + 65] = five[48 + 65] = 0x70;
  five[16 + 1] = 1 << 5;
  CHECK(weight({q4_k, bytes(144, four)}, 161) == 2 * 19 * 7 - 34);
  CHECK(weight({q5_k, bytes(176, five)}, 161) == 2 * 19 * 23 - 34);
  CHECK(weight({q6_k, bytes(210, {{97, 0x50}, {161, 0xC0}, {206, 0xFD}, {209, 0x40}})}, 225) == 2 * -3 * (53 - 32));
  const Tensor two(f32, {1, 1, 1}, {2});
  CHECK(reference::StoredMatrix{fp8, bytes(2, {{0, 0xFE}, {1, 1}}), two}.row(0, 0) ==
        std::vector<double>{-896, 0x1p-8});
  CHECK(weight({int4, Tensor(i32, {1, 1, 4}, {0, 0xB00, 0, 0}), two, bytes(1, {{0, 1}})}, 10) == 20);
}

TEST_CASE("random weights of each format keep the variance of their input", "[reference]") {
  for (const WeightFormat format : all_weight_formats) {
    INFO(to_string(format));
    const std::vector<double> weights = reference::random_matrix({format}, {4, 16, 1024}, 1).decoded(0, 16).values();
    const double variance = std::inner_product(weights.begin(), weights.end(), weights.begin(), 0.0) / (4 * 16);
    CHECK((variance > 0.5 && variance < 2));
  }
}

DEVICE_TEST_CASE("a tensor of one repeated block is the same on the device", "[reference]") {
  const Tensor tensor(reference::dense_layout(bf16, {30, 11}), 7);
  tensor.fill_random(1);
  CHECK(tensor.get(0, 7) == tensor.get(0, 0));
  CHECK(tensor.get(0, 1) != tensor.get(0, 0));
  const reference::DeviceTensor copy = reference::upload(stream, tensor);
  CHECK(reference::download(stream, copy.view).bits() == tensor.bits());
  CHECK(reference::download(stream, copy.view.at(29)).bits() == tensor.at(29).bits());
}

DEVICE_TEST_CASE("a tester sees a missing result and a wrong one and a stray write", "[reference]") {
  SumTester tester(stream, {});
  CHECK_THAT(tester.fault(), ContainsSubstring("y at (0, 0)"));
  check(tester);
  CHECK_THAT(tester.any_write(), ContainsSubstring("stray write"));

  const std::vector<View> inputs = tester.input_views();
  View early = tester.mirror.view(tester.y);
  --early.offset;
  sum(stream, {inputs, tester.scales, early});
  tester.enqueue();
  CHECK_THAT(tester.fault(), ContainsSubstring("stray write"));
  tester.scales.back() *= 1.001F;
  CHECK_THAT(tester.fault(), ContainsSubstring("tolerance"));
}

}  // namespace
}  // namespace gatefold::test
