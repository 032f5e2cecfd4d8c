// Integer arithmetic on sizes.
#pragma once

#include <cstdint>
#include <string_view>

namespace gatefold::detail {

using Index = std::int64_t;

constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index multiple) { return ceil_div(value, multiple) * multiple; }

constexpr Index kibibyte = 1024;
constexpr Index mebibyte = kibibyte * kibibyte;

/// 64-bit FNV-1a, a word or a byte at a time. Unlike `std::hash` it is the same in every build.
class Hash {
 public:
  constexpr Hash& add(std::uint64_t word) {
    value_ = (value_ ^ word) * 0x100000001B3;
    return *this;
  }
  constexpr Hash& add(std::string_view text) {
    for (const char byte : text) add(static_cast<unsigned char>(byte));
    return *this;
  }
  [[nodiscard]] constexpr std::uint64_t value() const { return value_; }

 private:
  std::uint64_t value_ = 0xCBF29CE484222325;
};

}  // namespace gatefold::detail
