// The GRU calls: check, choose, launch.

#include "dispatch/checker.hpp"
#include "dispatch/choose.hpp"
#include "rnn/passes.hpp"

namespace gatefold {
namespace detail {
namespace {

// Ticks are counted in 32 bits, with room for a wavefront's lag.
constexpr Index max_steps = Index{1} << 29;
// The bytes of so many rows of the widest layer still fit in 64 bits.
constexpr Index max_rows = Index{1} << 36;

void check_state(Checker& checker, const char* name, const View& state, const GruModel& model, Index rows) {
  checker.shape(name, state, {model.packing.cells, rows, model.problem.hidden});
  checker.type(name, state, {DataType::f32, model.options.type});
  checker.unit_last_stride(name, state);
}

void check_sequence(Checker& checker, const GruModel& model, const GruSequence& sequence) {
  checker.shape("x", sequence.x, {any_size, any_size, model.problem.input});
  const Index steps = sequence.x.sizes[0];
  const Index batch = sequence.x.sizes[1];
  if (steps > max_steps) checker.fail("x", "has {} steps, more than {}", steps, max_steps);
  if (steps * batch > max_rows) {
    checker.fail("x", "has {} steps of {} rows; their product may be at most {}", steps, batch, max_rows);
  }
  checker.type("x", sequence.x, {model.options.type});
  checker.unit_last_stride("x", sequence.x);
  checker.reads("x", sequence.x);
  if (sequence.y.present()) {
    checker.shape("y", sequence.y, {steps, batch, model.problem.upper_input});
    checker.type("y", sequence.y, {model.options.type});
    checker.unit_last_stride("y", sequence.y);
    checker.writes("y", sequence.y);
  }
  const Index state_rows = sequence.state_rows.present() ? any_size : batch;
  if (sequence.h0.present()) check_state(checker, "h0", sequence.h0, model, state_rows);
  if (sequence.h_n.present()) check_state(checker, "h_n", sequence.h_n, model, state_rows);
  checker.reads_or_is("h0", sequence.h0, sequence.h_n);
  checker.writes("h_n", sequence.h_n);
  checker.optional_vector("lengths", sequence.lengths, DataType::i32, batch);
  checker.optional_vector("state_rows", sequence.state_rows, DataType::i32, batch);
  if (sequence.attention.present()) {
    checker.shape("attention", sequence.attention, {steps, batch});
    checker.floating("attention", sequence.attention);
    checker.reads("attention", sequence.attention);
  }
  checker.check_overlaps();
}

void run_gru(Stream& stream, const GruModel& model, const GruSequence& sequence, Call call) {
  if (stream.context().state() != model.context.state()) refuse("gru: the stream belongs to another Context");
  Checker checker("gru", stream.state().shared());
  check_sequence(checker, model, sequence);
  if (!call.prefer.backend) call.prefer.backend = model.options.backend;
  const std::optional<Backend> backend = call.prefer.config ? call.prefer.config->backend : call.prefer.backend;
  if (backend && !shares_packing(*backend, model.problem.packed_for)) {
    refuse("gru: backend is {}, but the weights are packed for {}; set GruOptions::backend", to_string(*backend),
           to_string(model.problem.packed_for));
  }

  GruProblem problem = model.problem;
  // Lengths vary from call to call, and near ones choose alike.
  problem.steps = size_class(sequence.x.sizes[0]);
  problem.batch = sequence.x.sizes[1];
  const Config config = choose(stream.state(), call, problem);
  if (call.action == Action::explain) return;

  Submission submission(stream.state(), call);
  if (submission.runs() && !*model.known_packed) {
    if (model.packed.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>() == CL_COMPLETE) {
      *model.known_packed = true;
    } else {
      submission.follow(model.packed);
    }
  }
  problem.steps = sequence.x.sizes[0];
  if (problem.batch > 0) {
    enqueue_gru({submission, call.action, backend, model, problem, config, sequence, checker.buffers_aligned()});
  }
  submission.finish();
}

}  // namespace
}  // namespace detail

Gru::Gru(Stream& stream, std::span<const GruWeights> weights, const GruOptions& options, const Call& call)
    : model_(detail::translating_errors([&] {
        return std::make_shared<const detail::GruModel>(detail::pack_gru(stream, weights, options, call));
      })) {}

void Gru::run(Stream& stream, const GruSequence& sequence, const Call& call) const {
  detail::translating_errors([&] { detail::run_gru(stream, *model_, sequence, call); });
}

void Gru::step(Stream& stream, const GruStep& frame, const Call& call) const {
  const auto as_sequence = [](const char* name, const View& view, int rank) {
    if (view.present() && view.rank != rank)
      detail::refuse("gru: {} has {} axes, not a step's {}", name, view.rank, rank);
    return view.with_leading_axis();
  };
  run(stream,
      {.x = as_sequence("x", frame.x, 2),
       .y = as_sequence("y", frame.y, 2),
       .h0 = frame.h0,
       .h_n = frame.h_n,
       .attention = as_sequence("attention", frame.attention, 1),
       .state_rows = frame.state_rows},
      call);
}

int Gru::input_size() const { return model_->problem.input; }
int Gru::hidden_size() const { return model_->problem.hidden; }
int Gru::output_size() const { return model_->problem.upper_input; }
int Gru::layers() const { return model_->problem.layers; }
int Gru::directions() const { return model_->problem.directions; }

}  // namespace gatefold
