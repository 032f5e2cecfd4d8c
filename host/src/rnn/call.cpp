// The recurrent calls: check, choose, launch.

#include <bit>

#include "dispatch/choose.hpp"
#include "rnn/backward.hpp"
#include "rnn/candidates.hpp"
#include "rnn/check.hpp"
#include "rnn/passes.hpp"

namespace gatefold {
namespace detail {
namespace {

// `prepare` covers every alignment from 16 bytes of f32 up.
constexpr int chunk_width = 4;

std::uint64_t variant_of(const RnnFeatures& features) {
  Hash hash;
  for (const GateActivation& f : {features.gate_activation, features.activation}) {
    hash.add(static_cast<int>(f.function)).add(std::bit_cast<std::uint32_t>(f.slope));
  }
  hash.add(std::bit_cast<std::uint32_t>(features.clip)).add(std::min(features.aligned_width, chunk_width));
  hash.add(features.attention ? static_cast<int>(*features.attention) + 1 : 0);
  return hash.add(features.has_lengths ? 1 : 0).add(features.has_mask ? 1 : 0).add(features.has_resets ? 1 : 0).value();
}

// A run that launches nothing may be smaller than its sequence. To prepare, it comes in each alignment.
template <class EnqueueRun>
void rehearse(const RnnRun& run, const EnqueueRun& enqueue_run) {
  RecurrentSequence part = run.sequence;
  for (View* view : {&part.x, &part.y}) {
    if (view->present()) std::tie(view->sizes[0], view->sizes[1]) = std::pair(run.problem.steps, run.problem.batch);
  }
  RnnFeatures features = run.features;
  const RnnRun smaller{run.submission, run.forced_backend, run.model, run.problem,
                       features,       run.config,         part,      run.buffers_aligned};
  if (run.submission.prepares() && features.aligned_width >= chunk_width) {
    features.aligned_width = features_of(run.model, {}, true).aligned_width;
    enqueue_run(smaller);
    features.aligned_width = chunk_width;
  }
  enqueue_run(smaller);
}

// Chooses for `problem`, and calls `enqueue_run` with what was chosen, or to prepare, with all that smaller calls may
// be.
template <class EnqueueRun>
void dispatch_run(Stream& stream, const RnnModel& model, RnnProblem problem, const RecurrentSequence& sequence,
                  bool buffers_aligned, Call call, const EnqueueRun& enqueue_run) {
  const std::string_view name = model.problem.cell.name;
  if (!call.prefer.backend) call.prefer.backend = model.options.backend;
  const std::optional<Backend> backend = call.prefer.config ? call.prefer.config->backend : call.prefer.backend;
  if (backend && !shares_packing(*backend, model.problem.packed_for)) {
    refuse("{}: backend is {}, but the weights are packed for {}; set the options' backend", name, to_string(*backend),
           to_string(model.problem.packed_for));
  }

  // Lengths vary from call to call, and near ones choose alike.
  problem.steps = size_class(sequence.x.sizes[0]);
  problem.batch = sequence.x.sizes[1];
  Submission submission(stream.state(), call);
  follow_packing(submission, model);
  const RnnFeatures features = features_of(model, sequence, buffers_aligned);
  const auto enqueue = [&](const Config& config, RnnProblem sized) {
    sized.steps = std::min(sized.steps, sequence.x.sizes[0]);
    const RnnRun run{submission, call.prefer.backend, model, sized, features, config, sequence, buffers_aligned};
    submission.runs() ? enqueue_run(run) : rehearse(run, enqueue_run);
  };
  dispatch(submission, call, problem, {&RnnProblem::steps, &RnnProblem::batch}, enqueue, variant_of(features));
  submission.finish();
}

void run_model(Stream& stream, const RnnModel& model, const RecurrentSequence& sequence, const Call& call) {
  Checker checker = checker_for(model, stream);
  check_sequence(checker, model, sequence);
  RnnProblem problem = model.problem;
  if (sequence.workspace.present()) problem.mode = RnnMode::training;
  dispatch_run(stream, model, problem, sequence, checker.buffers_aligned(), call, enqueue_passes);
}

void run_backward(Stream& stream, const RnnModel& model, const RecurrentSequence& sequence,
                  const RecurrentGradients& gradients, const Call& call) {
  Checker checker = checker_for(model, stream);
  const std::vector<StoredCell> cells = check_gradients(checker, model, sequence, gradients);
  RecurrentSequence against_time = sequence;
  against_time.y = gradients.dy;
  std::tie(against_time.h0, against_time.h_n) = std::tie(gradients.dh_n, gradients.dh0);
  std::tie(against_time.c0, against_time.c_n) = std::tie(gradients.dc_n, gradients.dc0);
  dispatch_run(stream, model, backward_of(model.problem), against_time, checker.buffers_aligned(), call,
               [&](const RnnRun& run) {
                 enqueue_backward(run, {gradients.dx, cells, gradients.accumulate});
               });
}

}  // namespace
}  // namespace detail

Recurrent::Recurrent(const detail::Cell& cell, Stream& stream, std::span<const CellWeights> weights,
                     const RecurrentOptions& options, const Call& call)
    : model_(detail::translating_errors([&] {
        return std::make_shared<const detail::RnnModel>(detail::pack_model(cell, stream, weights, options, call));
      })) {}

Gru::Gru(Stream& stream, std::span<const CellWeights> weights, const RecurrentOptions& options, const Call& call)
    : Recurrent(detail::gru_cell, stream, weights, options, call) {}

Lstm::Lstm(Stream& stream, std::span<const CellWeights> weights, const RecurrentOptions& options, const Call& call)
    : Recurrent(detail::lstm_cell, stream, weights, options, call) {}

Rnn::Rnn(Stream& stream, std::span<const CellWeights> weights, const RecurrentOptions& options, const Call& call)
    : Recurrent(detail::vanilla_cell, stream, weights, options, call) {}

void Recurrent::run(Stream& stream, const RecurrentSequence& sequence, const Call& call) const {
  detail::translating_errors([&] { detail::run_model(stream, *model_, sequence, call); });
}

void Recurrent::step(Stream& stream, const RecurrentStep& frame, const Call& call) const {
  const auto as_sequence = [&](const char* name, const View& view, int rank) {
    if (view.present() && view.rank != rank) {
      detail::refuse("{}: {} has {} axes, not a step's {}", model_->problem.cell.name, name, view.rank, rank);
    }
    return view.with_leading_axis();
  };
  run(stream,
      {.x = as_sequence("x", frame.x, 2),
       .y = as_sequence("y", frame.y, 2),
       .h0 = frame.h0,
       .h_n = frame.h_n,
       .attention = as_sequence("attention", frame.attention, 1),
       .state_rows = frame.state_rows,
       .mask = as_sequence("mask", frame.mask, 1),
       .resets = as_sequence("resets", frame.resets, 1),
       .c0 = frame.c0,
       .c_n = frame.c_n},
      call);
}

void Recurrent::backward(Stream& stream, const RecurrentSequence& sequence, const RecurrentGradients& gradients,
                         const Call& call) const {
  detail::translating_errors([&] { detail::run_backward(stream, *model_, sequence, gradients, call); });
}

void Recurrent::repack(Stream& stream, std::span<const CellWeights> weights, const Call& call) {
  detail::translating_errors([&] { detail::repack_model(*model_, stream, weights, call); });
}

int Recurrent::input_size() const { return model_->problem.input; }
int Recurrent::hidden_size() const { return model_->problem.hidden; }
int Recurrent::state_size() const { return model_->problem.state_size; }
int Recurrent::output_size() const { return model_->problem.upper_input; }
int Recurrent::layers() const { return model_->problem.layers; }
int Recurrent::directions() const { return model_->problem.directions; }
std::int64_t Recurrent::workspace_width() const { return detail::workspace_width(model_->problem); }

}  // namespace gatefold
