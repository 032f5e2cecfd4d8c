#include "rnn/check.hpp"

namespace gatefold::detail {
namespace {

// Phases are counted in 32 bits, with room for a wavefront's lag.
constexpr Index max_steps = Index{1} << 29;
// The bytes of so many rows of the widest layer still fit in 64 bits.
constexpr Index max_rows = Index{1} << 36;

using Named = std::pair<const char*, const View&>;

void check_state(Checker& checker, const RnnProblem& model, Named initial, Named final, Index rows, Index width) {
  for (const auto& [name, state] : {initial, final}) {
    if (!state.present()) continue;
    if (width == 0) checker.fail(name, "is given, but this cell has no such state");
    checker.shape(name, state, {Index{model.layers} * model.directions, rows, width});
    checker.type(name, state, {DataType::f32, model.type});
    checker.unit_last_stride(name, state);
  }
  checker.reads_or_is(initial.first, initial.second, final.second);
  checker.writes(final.first, final.second);
}

}  // namespace

void check_sequence(Checker& checker, const RnnProblem& model, const RecurrentSequence& sequence) {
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
  if (sequence.y.present()) {
    checker.shape("y", sequence.y, {steps, batch, model.upper_input});
    checker.type("y", sequence.y, {model.type});
    checker.unit_last_stride("y", sequence.y);
    checker.writes("y", sequence.y);
  }
  const Index state_rows = sequence.state_rows.present() ? any_size : batch;
  check_state(checker, model, {"h0", sequence.h0}, {"h_n", sequence.h_n}, state_rows, model.state_size);
  check_state(checker, model, {"c0", sequence.c0}, {"c_n", sequence.c_n}, state_rows,
              model.cell.states > 1 ? model.hidden : 0);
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
  checker.check_overlaps();
}

}  // namespace gatefold::detail
