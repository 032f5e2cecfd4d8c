// How far a result is from the reference, and how far it may be.
#pragma once

#include <cstdint>
#include <span>

#include "gatefold/view.hpp"

namespace gatefold::reference {

struct Deviation {
  /// The largest absolute error over the largest finite expected magnitude. Never NaN: it is infinite unless both
  /// sides have their NaNs and infinities in the same places.
  double error = 0;
  std::size_t index = 0;  ///< Of the worst element.
};

/// `least_magnitude` is a floor under the divisor, for results so few that all of them may have cancelled.
Deviation compare(std::span<const double> actual, std::span<const double> expected, double least_magnitude = 0);

/// For `depth` terms added in f32 and rounded once to `output`: a GEMM or a sum.
double tolerance(DataType output, std::int64_t depth);

/// For a cell that forgets its errors, with data of `type` and `depth` = I + H terms in a gate.
double recurrent_tolerance(DataType type, std::int64_t depth);

}  // namespace gatefold::reference
