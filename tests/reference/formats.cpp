#include "reference/formats.hpp"

#include <cmath>

namespace gatefold::reference {

double unit_roundoff(DataType type) {
  return type == DataType::i32 || type == DataType::u8 ? 0 : std::ldexp(0.5, -checkpoint::fraction_bits(type));
}

}  // namespace gatefold::reference
