// The storage types, as bit patterns.
#pragma once

#include <cstdint>

#include "gatefold/view.hpp"

namespace gatefold::reference {

/// The nearest value of `type`, ties to even, rounded once. 16-bit types use the low half. i32 saturates.
std::uint32_t encode(DataType type, double value);
/// Exact.
double decode(DataType type, std::uint32_t bits);

inline double round_to(DataType type, double value) { return decode(type, encode(type, value)); }

/// The largest relative error of one rounding: half the distance from 1 to the next value. Zero for i32.
double unit_roundoff(DataType type);

}  // namespace gatefold::reference
