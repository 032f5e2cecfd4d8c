#include "files/names.hpp"

namespace gatefold::cli {

using checkpoint::look_up_printed;

DataType parse_dtype(std::string_view text) {
  return look_up_printed(text, std::array{DataType::f32, DataType::f16, DataType::bf16});
}

Backend parse_backend(std::string_view text) { return look_up_printed(text, all_backends); }

Strategy parse_strategy(std::string_view text) { return look_up_printed(text, all_strategies); }

Activation parse_gemm_activation(std::string_view text) {
  using enum Activation;
  return look_up_printed(text, std::array{none, relu, sigmoid, tanh, gelu, silu, swiglu, clamped_swiglu});
}

Activation parse_expert_activation(std::string_view text) {
  return look_up_printed(text, std::array{Activation::swiglu, Activation::clamped_swiglu});
}

Scoring parse_scoring(std::string_view text) {
  return checkpoint::look_up<Scoring>(text, {{"softmax", Scoring::softmax}, {"sigmoid", Scoring::sigmoid}});
}

WeightFormat parse_weight_format(std::string_view text) { return look_up_printed(text, all_weight_formats); }

}  // namespace gatefold::cli
