#include "rnn/launch.hpp"

#include <bit>

#include "dispatch/choose.hpp"
#include "dispatch/layouts.hpp"
#include "gemm/launch.hpp"

namespace gatefold::detail {
namespace {

constexpr int elementwise_run = 8;

GruState state_of(const View& state, const View& rows) {
  return {layout_of(state), static_cast<int>(state.type), rows.present() ? static_cast<int>(state.sizes[1]) : -1};
}

}  // namespace

Pass whole_pass(const GruRun& run) {
  const GruSequence& sequence = run.sequence;
  GruPass arguments{};
  arguments.packing = run.model.packing;
  arguments.attention = layout_of(sequence.attention);
  arguments.h0 = state_of(sequence.h0, sequence.state_rows);
  arguments.h_n = state_of(sequence.h_n, sequence.state_rows);
  arguments.lengths_offset = sequence.lengths.offset;
  arguments.state_rows_offset = sequence.state_rows.offset;
  arguments.total_steps = static_cast<int>(run.problem.steps);
  arguments.batch = static_cast<int>(run.problem.batch);
  arguments.reverse = run.model.options.direction == Direction::reverse ? 1 : 0;
  arguments.spin_limit = run.submission.stream().shared().settings().spin_limit;
  return {arguments, nullptr, nullptr, sequence.h0.buffer, sequence.h_n.buffer};
}

void define_gates(Program& program, const GruRun& run, int width) {
  const GruOptions& options = run.model.options;
  const auto bits = [](float value) { return std::bit_cast<std::uint32_t>(value); };
  const auto slope = [&](GateActivation f) { return f.function == Activation::hard_sigmoid ? bits(f.slope) : 0; };
  const bool aligned = width > 0 && run.buffers_aligned && run.problem.hidden % width == 0 &&
                       steps_by(run.sequence.y, 2, width) && steps_by(run.sequence.h0, 2, width) &&
                       steps_by(run.sequence.h_n, 2, width);
  program.define({{"STRIP_INTERLEAVED", traits_of(run.problem.packed_for).strip_interleaved},
                  {"OUTPUT_ALIGNED", aligned},
                  {"HAS_ATTENTION", run.sequence.attention.present()},
                  {"ATTENTION_TYPE", run.sequence.attention.type},
                  {"LINEAR_BEFORE_RESET", run.problem.phases == 1},
                  {"GATE_ACTIVATION", options.gate_activation.function},
                  {"GATE_SLOPE", slope(options.gate_activation)},
                  {"ACTIVATION", options.activation.function},
                  {"SLOPE", slope(options.activation)},
                  {"CLIP", bits(options.clip.value_or(0))}});
}

Kernel& elementwise_kernel(const GruRun& run, const char* name) {
  Program program{"rnn/elementwise.cl", {{"ARCH", "arch/generic.cl"}}};
  program.define({{"OPERAND_TYPE", run.problem.type}, {"STRIP", traits_of(run.problem.packed_for).strip}});
  define_gates(program, run, elementwise_run);
  return run.submission.stream().kernel(program, name);
}

Grid elementwise_grid(const GruRun& run, Index matrices, Index columns) {
  return run.submission.grid_for(matrices * run.problem.batch * ceil_div(columns, elementwise_run));
}

void launch_pass(const GruRun& run, Kernel& kernel, Grid grid, const Pass& pass, cl_mem scratch,
                 std::initializer_list<Argument> more) {
  const GruSequence& sequence = run.sequence;
  cl_mem weights = run.model.weights.get();
  const std::initializer_list<Argument> shared{pass.arguments,
                                               weights,
                                               pass.x,
                                               pass.y,
                                               pass.h0,
                                               pass.h_n,
                                               sequence.lengths.buffer,
                                               sequence.attention.buffer,
                                               sequence.state_rows.buffer,
                                               scratch};
  std::vector<Argument> arguments;
  arguments.reserve(shared.size() + more.size());
  arguments = shared;
  arguments.insert(arguments.end(), more);
  run.submission.launch(kernel, grid, arguments);
}

void multiply(const GruRun& run, const View& a, const View& b, const View& d, Index typical_rows) {
  if (d.elements() == 0) return;
  const RaggedGemm product{.a = a, .b = b, .d = d};
  GemmProblem problem = problem_of(product, true);
  problem.rows = typical_rows;
  problem.may_split = false;
  problem.operands.b_in_panels = traits_of(run.problem.packed_for).packs_panels;
  dispatch(run.submission, {.prefer = {.backend = run.forced_backend}}, problem, {&GemmProblem::rows},
           [&](const Config& config, const GemmProblem&) {
             enqueue_gemm(run.submission, product, problem.operands, config, true);
           });
}

}  // namespace gatefold::detail
