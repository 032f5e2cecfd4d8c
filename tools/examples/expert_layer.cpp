// Runs a mixture-of-experts layer on random data, and checks it against the reference.
#include "expert_layer.hpp"

#include <cstdio>
#include <exception>

#include "expert_layer_reference.hpp"
#include "reference/transfer.hpp"

namespace {

namespace reference = gatefold::reference;

constexpr std::int64_t experts = 8;
constexpr std::int64_t tokens = 48;
constexpr std::int64_t top_k = 2;
constexpr std::int64_t hidden = 128;
constexpr std::int64_t intermediate = 96;
constexpr gatefold::DataType type = gatefold::DataType::bf16;

reference::Tensor random_tensor(std::uint64_t seed, const reference::Shape& shape, double low, double high) {
  const reference::Tensor tensor(type, shape);
  tensor.fill_random(seed, low, high);
  return tensor;
}

bool run_and_check() {
  const gatefold::examples::ExpertLayerInputs host{
      .x = random_tensor(1, {tokens, hidden}, -1, 1),
      .up = random_tensor(2, {experts, 2 * intermediate, hidden}, -0.15, 0.15),
      .down = random_tensor(3, {experts, hidden, intermediate}, -0.15, 0.15),
      .expert_ids = gatefold::examples::random_expert_ids(tokens, top_k, experts),
      .weights = random_tensor(4, {tokens, top_k}, 0, 1)};

  const gatefold::Context context;
  gatefold::Stream stream(context);
  const auto x = upload(stream, host.x);
  const auto up = upload(stream, host.up);
  const auto down = upload(stream, host.down);
  const auto expert_ids = upload(stream, host.expert_ids);
  const auto weights = upload(stream, host.weights);
  const auto y = upload(stream, reference::Tensor(type, {tokens, hidden}));

  const gatefold::examples::ExpertLayer layer(context, up.view, down.view, tokens, top_k);
  layer.route(stream, expert_ids.view, weights.view);
  layer.run(stream, x.view, y.view);

  std::vector<double> expected;
  for (std::int64_t token = 0; token < tokens; ++token) {
    const std::vector<double> row = host.expected(token);
    expected.insert(expected.end(), row.begin(), row.end());
  }
  const double error = reference::compare(reference::download(stream, y.view).values(), expected).error;
  std::printf("%s: error %.1e, tolerance %.1e\n", context.device().name.c_str(), error, host.tolerance());
  return error <= host.tolerance();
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
