#include "gatefold/activation.hpp"

#include <array>

namespace gatefold {

std::string_view to_string(Activation activation) {
  constexpr std::array<std::string_view, 9> names{"none", "relu", "sigmoid", "tanh",          "hard_sigmoid",
                                                  "gelu", "silu", "swiglu",  "clamped_swiglu"};
  const auto index = static_cast<std::size_t>(activation);
  return index < names.size() ? names[index] : "an unknown activation";
}

}  // namespace gatefold
