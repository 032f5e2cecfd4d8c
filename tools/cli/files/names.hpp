// The words that options and problem files use for the library's enumerations. Each parser refuses unknown ones.
#pragma once

#include <string_view>

#include "checkpoint/names.hpp"

namespace gatefold::cli {

using checkpoint::parse_bit;
using checkpoint::parse_expert_activation;
using checkpoint::parse_gate_activation;
using checkpoint::parse_gemm_activation;
using checkpoint::parse_merge;
using checkpoint::parse_scoring;
using checkpoint::parse_weight_format;

DataType parse_dtype(std::string_view text);
Backend parse_backend(std::string_view text);
Strategy parse_strategy(std::string_view text);

}  // namespace gatefold::cli
