// A mixture-of-experts layer with GGUF's q8_0 weights, loaded one expert at a time as from a file, and then run on a
// prompt and on one token. Each result is checked against the reference.
#include <cstdio>
#include <exception>
#include <vector>

#include "gatefold/gatefold.hpp"
#include "reference/accuracy.hpp"
#include "reference/experts.hpp"
#include "reference/transfer.hpp"

namespace {

using namespace gatefold;

constexpr std::int64_t experts = 8;
constexpr std::int64_t hidden = 128;
constexpr std::int64_t intermediate = 96;
constexpr DataType type = DataType::bf16;

reference::Tensor random_rows(std::int64_t rows, std::uint64_t seed) {
  const reference::Tensor tensor(type, {rows, hidden});
  tensor.fill_random(seed);
  return tensor;
}

/// Only one expert's stored bytes are on the device at a time.
ExpertLayer load(Stream& stream, const reference::Experts& file) {
  std::vector<Buffer> staged;
  const auto stage = [&](const reference::Tensor& tensor) {
    const reference::DeviceTensor copy = upload(stream, tensor.trimmed());
    staged.push_back(copy.buffer);
    return copy.view;
  };
  const auto expert = [&](std::int64_t e) {
    return ExpertWeights{.gate_up = {WeightFormat::q8_0, stage(file.gate_up.values.sliced(0, e, 1))},
                         .down = {WeightFormat::q8_0, stage(file.down.values.sliced(0, e, 1))}};
  };
  ExpertLayer layer(stream, expert(0),
                    {.router = Router{.weights = stage(file.router), .rule = file.rule}, .experts = experts});
  for (std::int64_t e = 1; e < experts; ++e) {
    staged.clear();
    layer.fill(stream, e, expert(e));
  }
  return layer;
}

bool run_and_check() {
  const reference::Experts file{
      .gate_up = reference::random_matrix({WeightFormat::q8_0}, {experts, 2 * intermediate, hidden}, 1),
      .down = reference::random_matrix({WeightFormat::q8_0}, {experts, hidden, intermediate}, 2),
      .router = random_rows(experts, 3),
      .rule = {.top_k = 2}};
  Stream stream{Context()};
  const ExpertLayer layer = load(stream, file);

  bool right = true;
  for (const int tokens : {48, 1}) {
    const reference::Tensor x = random_rows(tokens, 4);
    const reference::DeviceTensor rows = upload(stream, x);
    layer.run(stream, {.x = rows.view, .y = rows.view});

    const std::vector<double> last = x.at(tokens - 1).values();
    const std::vector<double> y = reference::download(stream, rows.view.at(tokens - 1)).values();
    const double error = reference::compare(y, file.run(last, file.choose(last))).error;
    std::printf("tokens %d: error %.1e, tolerance %.1e\n", tokens, error, file.tolerance(type));
    right = right && error <= file.tolerance(type);
  }
  return right;
}

}  // namespace

int main() {
  try {
    return run_and_check() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "expert_layer: %s\n", error.what());
    return 1;
  }
}
