#include "reference/accuracy.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "reference/formats.hpp"

namespace gatefold::reference {

Deviation compare(std::span<const double> actual, std::span<const double> expected, double least_magnitude) {
  if (actual.size() != expected.size()) throw std::length_error("compare: the sizes differ");
  Deviation worst;
  double magnitude = least_magnitude;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (std::isfinite(actual[i]) && std::isfinite(expected[i])) {
      magnitude = std::max(magnitude, std::abs(expected[i]));
      const double error = std::abs(actual[i] - expected[i]);
      if (error > worst.error) worst = {error, i};
    } else if (actual[i] != expected[i] && !(std::isnan(actual[i]) && std::isnan(expected[i]))) {
      return {std::numeric_limits<double>::infinity(), i};
    }
  }
  if (worst.error > 0) worst.error /= magnitude;
  return worst;
}

double tolerance(DataType output, std::int64_t depth) {
  const auto terms = static_cast<double>(depth);
  // In f32 roundings: the epilogue and its activation; a random walk; and the drift of matrix units, which truncate.
  const double roundings = 16 + 4 * std::sqrt(terms) + terms / 8;
  return unit_roundoff(output) + roundings * unit_roundoff(DataType::f32);
}

double recurrent_tolerance(DataType type, std::int64_t depth) {
  // The input, the state and the output are each rounded, and a step passes a part of its error on to the next.
  return 4 * tolerance(type, depth);
}

}  // namespace gatefold::reference
