// Runs a GRU, a grouped GEMM and a sum on constant data, whose results have closed forms.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <gatefold/checkpoint.hpp>
#include <gatefold/gatefold.hpp>
#include <string>
#include <vector>

namespace {

using gatefold::DataType;
using gatefold::View;

constexpr int width = 4;

template <class Value>
gatefold::Buffer upload(const gatefold::Context& context, const std::vector<Value>& values) {
  return {context, std::as_bytes(std::span(values))};
}

bool holds(gatefold::Stream& stream, const char* operation, const View& view, double expected) {
  std::vector<float> values(view.elements());
  stream.read(view.buffer, std::as_writable_bytes(std::span(values)));
  std::printf("%s: %f, expected %f\n", operation, values.back(), expected);
  return std::all_of(values.begin(), values.end(), [&](float value) { return std::abs(value - expected) < 1e-5; });
}

/// A safetensors file with a Keras GRU of halves, whose variant only its metadata can tell.
std::string checkpoint() {
  const std::string header = R"({"__metadata__": {"gatefold.linear_before_reset": "1"},
      "kernel": {"dtype": "F32", "shape": [4, 12], "data_offsets": [0, 192]},
      "recurrent_kernel": {"dtype": "F32", "shape": [4, 12], "data_offsets": [192, 384]}})";
  const std::uint64_t length = header.size();
  const std::vector<float> halves(96, 0.5F);
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header +
         std::string(reinterpret_cast<const char*>(halves.data()), 384);
}

bool refuses_an_empty_sum(gatefold::Stream& stream) {
  try {
    gatefold::sum(stream, {});
    return false;
  } catch (const gatefold::InvalidArgument& error) {
    std::printf("refused: %s\n", error.what());
    return true;
  }
}

}  // namespace

int main() {
  const gatefold::Context context;
  gatefold::Stream stream(context);
  const gatefold::Buffer halves = upload(context, std::vector(3 * width * width, 0.5F));
  const gatefold::Buffer offsets = upload(context, std::vector<std::int32_t>{1, 3});
  const gatefold::Buffer output(context, sizeof(float) * 3 * width);
  const View rows(halves, DataType::f32, {3, width});
  const View result(output, DataType::f32, {3, width});

  // From a zero state every gate's sum is 1, so one step gives (1 - sigmoid(1)) * tanh(1).
  const View matrix(halves, DataType::f32, {3 * std::int64_t{width}, width});
  const gatefold::Gru gru(stream, std::array{gatefold::GruWeights{.input = matrix, .recurrent = matrix}});
  gru.step(stream, {.x = rows, .y = result});
  bool right = holds(stream, "gru", result, std::tanh(1.0) / (1 + std::exp(1.0)));

  gatefold::grouped_gemm(stream, {.a = rows,
                                  .b = View(halves, DataType::f32, {2, width, width}),
                                  .offsets = View(offsets, DataType::i32, {2}),
                                  .d = result,
                                  .alpha = 3});
  right &= holds(stream, "grouped gemm", result, 3);

  gatefold::sum(stream, {.inputs = std::array{result, rows}, .y = result});
  right &= holds(stream, "sum", result, 3.5);

  const std::string file = checkpoint();
  gatefold::load_recurrent(stream, std::as_bytes(std::span(file))).step(stream, {.x = rows, .y = result});
  right &= holds(stream, "loaded gru", result, std::tanh(1.0) / (1 + std::exp(1.0)));
  return right && refuses_an_empty_sum(stream) ? 0 : 1;
}
