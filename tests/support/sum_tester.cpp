#include "support/sum_tester.hpp"

#include <cmath>

#include "reference/accuracy.hpp"
#include "reference/sum.hpp"

namespace gatefold::test {
namespace {

std::string describe_sum(const SumCase& c) {
  std::ostringstream out;
  out << "sum of " << c.inputs << " inputs of shape";
  for (const std::int64_t size : c.shape) out << ' ' << size;
  out << ", from";
  for (const DataType type : c.types) out << ' ' << to_string(type);
  out << " to " << to_string(c.output) << ", placed";
  for (const Placement placement : c.placements) out << ' ' << placement;
  out << (c.scaled ? ", scaled" : "") << (c.some_transposed ? ", some transposed" : "")
      << (c.one_buffer ? ", one buffer" : "") << ", seed " << c.seed;
  if (c.in_place) out << ", into input " << *c.in_place;
  return out.str();
}

}  // namespace

SumTester::SumTester(Stream& stream, const SumCase& problem) : Tester(stream, describe_sum(problem)) {
  const SumCase& c = problem;
  Random random(c.seed);
  if (c.one_buffer) inputs = poisoned_list(c.types.front(), std::vector(c.inputs, c.shape), c.placements.front());
  for (std::size_t i = inputs.size(); i < c.inputs; ++i) {
    inputs.push_back(poisoned(c.types[i % c.types.size()], c.shape, c.placements[i % c.placements.size()],
                              c.some_transposed && i % 2 == 1));
  }
  for (const Tensor& input : inputs) {
    random.fill(input, 2 / std::sqrt(static_cast<double>(c.inputs)));
    if (c.scaled) scales.push_back(random.factor());
  }
  y = c.in_place ? inputs.at(*c.in_place) : poisoned(c.output, c.shape, c.placements.front());
}

std::vector<View> SumTester::input_views() {
  std::vector<View> views;
  for (const Tensor& input : inputs) views.push_back(mirror.view(input));
  return views;
}

std::vector<Tester::Expectation> SumTester::expectations() const {
  return {{"y", y, reference::sum(inputs, scales), reference::tolerance(y.type(), std::ssize(inputs))}};
}

}  // namespace gatefold::test
