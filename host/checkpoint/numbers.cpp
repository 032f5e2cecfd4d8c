#include "checkpoint/numbers.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace gatefold::checkpoint {
namespace {

constexpr std::uint32_t sign_bit_16 = 0x8000;

std::uint32_t encode_16(DataType type, double value) {
  const int fraction = fraction_bits(type);
  const int least_exponent = type == DataType::f16 ? -14 : -126;
  const std::uint32_t infinity = sign_bit_16 - (1U << fraction);
  const std::uint32_t sign = std::signbit(value) ? sign_bit_16 : 0;
  if (std::isnan(value)) return sign | infinity | 1U << (fraction - 1);
  if (std::isinf(value)) return sign | infinity;
  const int exponent = std::max(std::ilogb(value), least_exponent);
  const auto significand = static_cast<std::uint32_t>(std::rint(std::ldexp(std::abs(value), fraction - exponent)));
  // The significand's leading one carries into the exponent field, which also covers subnormals and rounding up.
  return sign | std::min(infinity, (static_cast<std::uint32_t>(exponent - least_exponent) << fraction) + significand);
}

double decode_f16(std::uint32_t bits) {
  const std::uint32_t exponent = bits >> 10 & 31;
  const std::uint32_t fraction = bits & 1023;
  double magnitude = fraction * 0x1p-24;
  if (exponent == 31) {
    magnitude = fraction == 0 ? std::numeric_limits<double>::infinity() : std::numeric_limits<double>::quiet_NaN();
  } else if (exponent > 0) {
    magnitude = (1024 + fraction) * 0x1p-25 * (1U << exponent);
  }
  return std::copysign(magnitude, std::bit_cast<float>(bits << 16));
}

}  // namespace

std::uint32_t encode(DataType type, double value) {
  if (type == DataType::f32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  if (size_of(type) == 2) return encode_16(type, value);
  const double bounded = std::isnan(value) ? 0 : std::clamp(std::rint(value), -0x1p31, 0x1p31 - 1);
  if (type == DataType::u8) return static_cast<std::uint32_t>(std::clamp(bounded, 0.0, 255.0));
  return static_cast<std::uint32_t>(static_cast<std::int32_t>(bounded));
}

double decode(DataType type, std::uint32_t bits) {
  if (type == DataType::i32 || type == DataType::u8) return static_cast<std::int32_t>(bits);
  if (type == DataType::f16) return decode_f16(bits);
  return std::bit_cast<float>(type == DataType::bf16 ? bits << 16 : bits);
}

}  // namespace gatefold::checkpoint
