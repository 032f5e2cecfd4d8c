// The element-wise functions of the recurrent layers and the GEMM.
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
  swiglu,          ///< `silu(first half) * second half` of the columns.
  clamped_swiglu,  ///< gpt-oss's `g * sigmoid(slope * g) * (clamp(second, -limit, limit) + 1)`, `g = min(first, limit)`
};

/// The constants of `clamped_swiglu`.
struct SwigluClamp {
  float limit = 7;  ///< Positive
  float slope = 1.702F;
};

GATEFOLD_EXPORT std::string_view to_string(Activation activation);

}  // namespace gatefold
