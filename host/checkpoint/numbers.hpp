// The storage types, as bit patterns.
#pragma once

#include <cstdint>

#include "gatefold/view.hpp"

namespace gatefold::checkpoint {

/// Of a floating type.
constexpr int fraction_bits(DataType type) { return type == DataType::f32 ? 23 : type == DataType::f16 ? 10 : 7; }

/// The nearest value of `type`, ties to even, rounded once. Narrow types use the low bits. Integers saturate.
std::uint32_t encode(DataType type, double value);
/// Exact.
double decode(DataType type, std::uint32_t bits);

}  // namespace gatefold::checkpoint
