#include "files/names.hpp"

namespace gatefold::cli {

using checkpoint::look_up_printed;

DataType parse_dtype(std::string_view text) {
  return look_up_printed(text, std::array{DataType::f32, DataType::f16, DataType::bf16});
}

Backend parse_backend(std::string_view text) { return look_up_printed(text, all_backends); }

Strategy parse_strategy(std::string_view text) { return look_up_printed(text, all_strategies); }

}  // namespace gatefold::cli
