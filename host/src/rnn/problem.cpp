#include "rnn/problem.hpp"

#include <bit>

namespace gatefold::detail {

RnnPacking packing_of(const RnnProblem& problem) {
  // Lines are padded to whole blocks of the deepest tensor copy, and units to the widest strip.
  const auto padded = [](int depth) { return static_cast<int>(round_up(depth, 64)); };
  const bool projects = problem.cell.projects();
  RnnPacking packing{};
  packing.hidden = problem.hidden;
  packing.hidden_pitch = padded(problem.hidden);
  packing.state_size = problem.state_size;
  packing.second_start = projects ? padded(depth_of(problem, 0)) : 0;
  packing.input_start = packing.second_start + padded(depth_of(problem, 1));
  packing.depth = packing.input_start + padded(widest_input(problem));
  packing.columns =
      problem.cell.gates * static_cast<int>(round_up(units_of(problem), traits_of(problem.packed_for).strip));
  packing.cells = problem.layers * problem.directions;
  packing.directions = problem.directions;
  packing.terms_start = Index{packing.cells} * packing.columns * packing.depth * size_of(problem.type);
  return packing;
}

Program vector_program(std::string_view file, const RnnProblem& problem) {
  const BackendTraits& traits = traits_of(problem.packed_for);
  Program program{file, {{"ARCH", "arch/generic.cl"}}};
  program.barrier_free = true;
  program.define({{"VECTOR_SIZE", unfused_vector_size},
                  {"OPERAND_TYPE", problem.type},
                  {"B_K_MAJOR", traits.packs_k_major},
                  {"B_IN_PANELS", traits.packs_panels},
                  {"STRIP", traits.strip}});
  return program;
}

void define_cell(Program& program, const RnnProblem& problem, const RnnFeatures& features, int vector_size) {
  const Cell& cell = problem.cell;
  const auto bits = [](float value) { return std::bit_cast<std::uint32_t>(value); };
  const auto slope = [&](GateActivation f) { return f.function == Activation::hard_sigmoid ? bits(f.slope) : 0; };
  program.bindings.push_back({"CELL", cell.file});
  program.define({{"GATES", cell.gates},
                  {"FIRST_GATES", cell.first_gates},
                  {"SUMS", cell.sums},
                  {"TERMS", cell.terms()},
                  {"STATES", cell.states},
                  {"VALUES", cell.values()},
                  {"PHASES", cell.phases},
                  {"OPERANDS", cell.operands},
                  {"TRAINING", problem.mode == RnnMode::training},
                  {"BACKWARD", is_backward(problem)},
                  {"SHORT_SUMS", 0},  // A cell's bound on the error is wider than a GEMM's.
                  {"STRIP_INTERLEAVED", traits_of(problem.packed_for).strip_interleaved},
                  {"OUTPUT_ALIGNED", vector_size > 0 && vector_size <= features.aligned_width},
                  {"HAS_ATTENTION", features.attention.has_value()},
                  {"ATTENTION_TYPE", features.attention.value_or(DataType::f32)},
                  {"HAS_LENGTHS", features.has_lengths},
                  {"HAS_MASK", features.has_mask},
                  {"HAS_RESETS", features.has_resets},
                  {"GATE_ACTIVATION", features.gate_activation.function},
                  {"GATE_SLOPE", slope(features.gate_activation)},
                  {"ACTIVATION", features.activation.function},
                  {"SLOPE", slope(features.activation)},
                  {"CLIP", bits(features.clip)}});
}

}  // namespace gatefold::detail
