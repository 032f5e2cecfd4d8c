#include "rnn/check.hpp"

namespace gatefold::detail {
namespace {

// Phases are counted in 32 bits, with room for a wavefront's lag.
constexpr Index max_steps = Index{1} << 29;
// The bytes of so many rows of the widest layer still fit in 64 bits.
constexpr Index max_rows = Index{1} << 36;

using Named = std::pair<const char*, const View&>;

// A pass reads `initial` and writes `final`.
void check_state(Checker& checker, const RnnProblem& model, const RecurrentSequence& sequence, int number,
                 Named initial, Named final) {
  const Index rows = sequence.state_rows.present() ? any_size : sequence.x.sizes[1];
  for (const auto& [name, state] : {initial, final}) {
    if (!state.present()) continue;
    if (number >= model.cell.states) checker.fail(name, "is given, but this cell has no such state");
    checker.shape(name, state,
                  {Index{model.layers} * model.directions, rows, number == 0 ? model.state_size : model.hidden});
    checker.type(name, state, {DataType::f32, model.type});
    checker.unit_last_stride(name, state);
  }
  checker.reads_or_is(initial.first, initial.second, final.second);
  checker.writes(final.first, final.second);
}

// A row of the data's type for each of x.
void check_frames(Checker& checker, const View& x, Named frames, Index width, bool written) {
  const auto& [name, view] = frames;
  if (!view.present()) return;
  checker.shape(name, view, {x.sizes[0], x.sizes[1], width});
  checker.type(name, view, {x.type});
  checker.unit_last_stride(name, view);
  written ? checker.writes(name, view) : checker.reads(name, view);
}

void check_inputs(Checker& checker, const RnnProblem& model, const RecurrentSequence& sequence) {
  checker.shape("x", sequence.x, {any_size, any_size, model.input});
  const Index steps = sequence.x.sizes[0];
  const Index batch = sequence.x.sizes[1];
  if (steps > max_steps) checker.fail("x", "has {} steps, more than {}", steps, max_steps);
  if (steps * batch > max_rows) {
    checker.fail("x", "has {} steps of {} rows; their product may be at most {}", steps, batch, max_rows);
  }
  checker.type("x", sequence.x, {model.type});
  checker.unit_last_stride("x", sequence.x);
  checker.reads("x", sequence.x);
  checker.optional_vector("lengths", sequence.lengths, DataType::i32, batch);
  checker.optional_vector("state_rows", sequence.state_rows, DataType::i32, batch);
  for (const auto& [name, view] :
       {Named{"attention", sequence.attention}, {"mask", sequence.mask}, {"resets", sequence.resets}}) {
    if (!view.present()) continue;
    checker.shape(name, view, {steps, batch});
    if (&view != &sequence.attention) {
      checker.type(name, view, {DataType::i32});
    } else if (model.cell.takes_attention) {
      checker.floating(name, view);
    } else {
      checker.fail(name, "is given, but only a GRU takes it");
    }
    checker.reads(name, view);
  }
}

void check_trainable(const Checker& checker, const RnnModel& model, const RecurrentSequence& sequence) {
  const Cell& cell = model.problem.cell;
  if (cell.parameters > 0) checker.fail("peepholes", "have no backward form");
  if (cell.phases > 1 && !cell.projects()) checker.fail("linear_before_reset", "is false, which has no backward form");
  if (model.options.clip) checker.fail("clip", "has no backward form");
  if (sequence.attention.present()) checker.fail("attention", "has no backward form");
  checker.shape("workspace", sequence.workspace, {any_size, any_size, any_size});
}

}  // namespace

void check_sequence(Checker& checker, const RnnModel& model, const RecurrentSequence& sequence) {
  const RnnProblem& problem = model.problem;
  check_inputs(checker, problem, sequence);
  if (sequence.workspace.present()) check_trainable(checker, model, sequence);
  check_frames(checker, sequence.x, {"y", sequence.y}, problem.upper_input, true);
  check_frames(checker, sequence.x, {"workspace", sequence.workspace}, workspace_width(problem), true);
  check_state(checker, problem, sequence, 0, {"h0", sequence.h0}, {"h_n", sequence.h_n});
  check_state(checker, problem, sequence, 1, {"c0", sequence.c0}, {"c_n", sequence.c_n});
  checker.check_overlaps();
}

std::vector<StoredCell> check_gradients(Checker& checker, const RnnModel& model, const RecurrentSequence& sequence,
                                        const RecurrentGradients& gradients) {
  const RnnProblem& problem = model.problem;
  check_inputs(checker, problem, sequence);
  check_trainable(checker, model, sequence);
  check_frames(checker, sequence.x, {"workspace", sequence.workspace}, workspace_width(problem), false);
  check_frames(checker, sequence.x, {"dy", gradients.dy}, problem.upper_input, false);
  check_frames(checker, sequence.x, {"dx", gradients.dx}, problem.input, true);
  check_state(checker, problem, sequence, 0, {"dh_n", gradients.dh_n}, {"dh0", gradients.dh0});
  check_state(checker, problem, sequence, 1, {"dc_n", gradients.dc_n}, {"dc0", gradients.dc0});
  std::vector<StoredCell> cells;
  if (!gradients.weights.empty()) {
    cells = read_cells(checker, problem, model.options.layout, gradients.weights, CellViews::gradients);
  }
  checker.check_overlaps();
  return cells;
}

}  // namespace gatefold::detail
