#include "reference/sum.hpp"

namespace gatefold::reference {

std::vector<double> sum(std::span<const Tensor> inputs, std::span<const float> scales) {
  std::vector<double> total(inputs.front().elements());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const double scale = scales.empty() ? 1 : scales[i];
    const std::vector<double> values = inputs[i].values();
    for (std::size_t j = 0; j < total.size(); ++j) total[j] += scale * values[j];
  }
  return total;
}

}  // namespace gatefold::reference
