// The sum of gatefold/sum.hpp, in double precision.
#pragma once

#include <span>
#include <vector>

#include "reference/tensor.hpp"

namespace gatefold::reference {

/// In row-major order. No scales mean all ones. For a sample of a large sum, pass the same slice of every input.
std::vector<double> sum(std::span<const Tensor> inputs, std::span<const float> scales = {});

}  // namespace gatefold::reference
