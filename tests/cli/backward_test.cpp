#include "catch.hpp"
#include "files/tensor_files.hpp"
#include "reference/accuracy.hpp"
#include "reference/recurrent.hpp"
#include "support.hpp"

namespace gatefold::cli::test {
namespace {

// The options are those of the library's own tests, whose programs it then shares.
TEST_CASE("run --backward names each gradient after its weight", "[command]") {
  const std::vector tensors{named_random("x", {2, 5, 3}),
                            named_random("dy", {2, 5, 10}),
                            named_random("W", {2, 15, 3}),
                            named_random("R", {2, 15, 5}),
                            named_random("B", {2, 30}),
                            named("lengths", {2}, {5, 4}, DataType::i32),
                            named("mask", {2, 5}, {1, 1, 0, 1, 1, 1, 1, 1, 1, 1}, DataType::i32),
                            named("resets", {2, 5}, {0, 0, 0, 0, 0, 0, 1, 0, 0, 0}, DataType::i32)};
  const Folder folder;
  std::vector<std::string> words{"run", "gru", folder.write_tensors("in", tensors), "-o", folder.path("out")};
  words.insert(words.end(), {"--batch-first", "--linear-before-reset", "1", "--strategy", "cell"});
  CHECK_THAT(run(folder, words).err, ContainsSubstring("dy would be ignored"));
  words.emplace_back("--backward");
  const Outcome outcome = run(folder, words);
  INFO(outcome.err);
  REQUIRE(outcome.exit_code == 0);

  const auto tensor = [&](int number) { return tensors[number].elements; };
  const std::vector<reference::CellWeights> cells{{tensor(2).at(0), tensor(3).at(0), tensor(4).at(0)},
                                                  {tensor(2).at(1), tensor(3).at(1), tensor(4).at(1)}};
  const reference::Recurrent network(reference::Cell::gru, cells,
                                     {.layout = WeightLayout::onnx, .direction = Direction::bidirectional});
  const reference::RecurrentInputs inputs{.x = tensor(0).transposed(0, 1),
                                          .lengths = tensor(5),
                                          .mask = tensor(6).transposed(0, 1),
                                          .resets = tensor(7).transposed(0, 1)};
  const TensorFiles results({folder.path("out")});
  const auto result = [&](const std::string& name) {
    return results.load(name, DataType::f32, results.shape(name), "");
  };
  const auto agrees = [](const Tensor& actual, const std::vector<double>& right) {
    return reference::compare(actual.values(), right, 1).error <= reference::recurrent_tolerance(DataType::f32, 25);
  };
  std::vector<reference::CellGradients> totals = reference::zero_gradients(cells);
  for (const int row : {0, 1}) {
    const reference::RowGradients right = network.backward_row(inputs, {tensor(1).transposed(0, 1)}, row, totals);
    CHECK(agrees(result("dx").at(row), right.dx));
    CHECK(agrees(result("dh0").transposed(0, 1).at(row), right.dh0));
  }
  for (const int direction : {0, 1}) {
    CHECK(agrees(result("grad.W").at(direction), totals[direction].input));
    CHECK(agrees(result("grad.R").at(direction), totals[direction].recurrent));
    CHECK(agrees(result("grad.B").at(direction), totals[direction].bias));
  }
}

}  // namespace
}  // namespace gatefold::cli::test
