// The storage types, as bit patterns.
#pragma once

#include "checkpoint/numbers.hpp"

namespace gatefold::reference {

using checkpoint::decode;
using checkpoint::encode;

inline double round_to(DataType type, double value) { return decode(type, encode(type, value)); }

/// The largest relative error of one rounding: half the distance from 1 to the next value. Zero for integers.
double unit_roundoff(DataType type);

}  // namespace gatefold::reference
