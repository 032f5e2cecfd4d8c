#include "rnn/launch.hpp"

#include "dispatch/choose.hpp"
#include "dispatch/layouts.hpp"
#include "gemm/launch.hpp"
#include "rnn/tiled.hpp"

namespace gatefold::detail {

RnnFeatures features_of(const RnnModel& model, const RecurrentSequence& sequence, bool buffers_aligned) {
  const auto is_aligned = [&](int width) {
    return model.problem.hidden % width == 0 && model.problem.state_size % width == 0 &&
           std::ranges::all_of(
               std::array{&sequence.y, &sequence.h0, &sequence.h_n, &sequence.c0, &sequence.c_n, &sequence.workspace},
               [&](const View* view) { return steps_by(*view, 2, width); });
  };
  constexpr int widest_vector = 16;
  int aligned_width = buffers_aligned ? widest_vector : 0;
  while (aligned_width > 0 && !is_aligned(aligned_width)) aligned_width /= 2;
  return {.gate_activation = model.options.gate_activation,
          .activation = model.options.activation,
          .clip = model.options.clip.value_or(0),
          .attention = sequence.attention.present() ? std::optional(sequence.attention.type) : std::nullopt,
          .has_lengths = sequence.lengths.present(),
          .has_mask = sequence.mask.present(),
          .has_resets = sequence.resets.present(),
          .aligned_width = aligned_width};
}

Pass whole_pass(const RnnRun& run) {
  const RecurrentSequence& sequence = run.sequence;
  const auto state_of = [&](const View& state) -> RnnState {
    const int indexed_rows = sequence.state_rows.present() ? static_cast<int>(state.sizes[1]) : -1;
    return {layout_of(state), static_cast<int>(state.type), indexed_rows};
  };
  RnnPass arguments{};
  arguments.packing = run.model.packing;
  arguments.attention = layout_of(sequence.attention);
  arguments.mask = layout_of(sequence.mask);
  arguments.resets = layout_of(sequence.resets);
  arguments.workspace = layout_of(sequence.workspace);
  arguments.initial[0] = state_of(sequence.h0);
  arguments.initial[1] = state_of(sequence.c0);
  arguments.final[0] = state_of(sequence.h_n);
  arguments.final[1] = state_of(sequence.c_n);
  arguments.lengths_offset = sequence.lengths.offset;
  arguments.state_rows_offset = sequence.state_rows.offset;
  arguments.total_steps = static_cast<int>(run.problem.steps);
  arguments.batch = static_cast<int>(run.problem.batch);
  arguments.reverse = run.model.options.direction == Direction::reverse ? 1 : 0;
  arguments.spin_limit = run.submission.stream().shared().settings().spin_limit;
  return {arguments,
          nullptr,
          nullptr,
          {sequence.h0.buffer, sequence.c0.buffer},
          {sequence.h_n.buffer, sequence.c_n.buffer}};
}

Kernel& unfused_kernel(const RnnRun& run, const char* name) {
  return run.submission.stream().kernel(unfused_program(run.problem, run.features), name);
}

Grid unfused_grid(const RnnRun& run, Index matrices, Index columns) {
  return run.submission.grid_for(matrices * run.problem.batch * ceil_div(columns, unfused_vector_size));
}

void multiply(const RnnRun& run, const View& a, const View& b, const View& d, Index typical_rows,
              const View& live_rows) {
  if (d.elements() == 0) return;
  const RaggedGemm product{.a = a, .b = b, .offsets = live_rows, .d = d, .zero_tail = false};
  GemmProblem problem = problem_of(product, true);
  problem.rows = typical_rows;
  problem.may_split = false;
  problem.operands.b_in_panels = traits_of(run.problem.packed_for).packs_panels;
  dispatch(
      run.submission, {.prefer = {.backend = run.forced_backend}}, problem, {&GemmProblem::rows},
      [&](const Config& config, const GemmProblem&) {
        enqueue_gemm(run.submission, product, problem.operands, config, true);
      },
      variant_of(product));
}

}  // namespace gatefold::detail
