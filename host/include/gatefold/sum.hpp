// The scaled sum of any number of arrays.
#pragma once

#include <span>

#include "gatefold/call.hpp"
#include "gatefold/context.hpp"

namespace gatefold {

/// `y = sum of scales[i] * inputs[i]`, added in f32 in the order given and rounded once.
struct Sum {
  std::span<const View> inputs{};   ///< One or more, of `y`'s shape, each with its own floating type and strides.
  std::span<const float> scales{};  ///< One for each input, or none for all ones. Copied by the call.
  View y{};                         ///< May be exactly any input, and overlaps none in part.
};

GATEFOLD_EXPORT void sum(Stream& stream, const Sum& terms, const Call& call = {});

}  // namespace gatefold
