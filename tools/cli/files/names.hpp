// The words that options and problem files use for the library's enumerations. Each parser refuses unknown ones.
#pragma once

#include <string_view>

#include "gatefold/recurrent.hpp"

namespace gatefold::cli {

DataType parse_dtype(std::string_view text);
Backend parse_backend(std::string_view text);
Strategy parse_strategy(std::string_view text);
Merge parse_merge(std::string_view text);
Activation parse_gemm_activation(std::string_view text);
/// Takes `hard_sigmoid:SLOPE` too.
GateActivation parse_gate_activation(std::string_view text);

}  // namespace gatefold::cli
