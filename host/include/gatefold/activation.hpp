// The element-wise functions of the GRU and the GEMM.
#pragma once

#include <string_view>

#include "gatefold/export.h"

namespace gatefold {

enum class Activation {
  none,
  relu,
  sigmoid,
  tanh,
  hard_sigmoid,  ///< `clamp(slope * x + 0.5, 0, 1)`
  gelu,          ///< The exact form, by `erf`.
  silu,
  swiglu,  ///< `silu(first half) * second half` of the columns.
};

GATEFOLD_EXPORT std::string_view to_string(Activation activation);

}  // namespace gatefold
