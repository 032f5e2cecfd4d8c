#include "rnn/model.hpp"

#include "refuse.hpp"
#include "rnn/candidates.hpp"
#include "rnn/tiled.hpp"
#include "rnn/weights.hpp"

namespace gatefold::detail {
namespace {

Backend packing_backend(const Context& context, RnnProblem problem, std::optional<Backend> wanted) {
  if (!wanted) {
    for (const Backend backend : packing_backends(problem, context.device())) {
      if (context.why_unavailable(backend).empty()) return backend;
    }
    return Backend::portable;
  }
  if (const std::string why = context.why_unavailable(*wanted); !why.empty()) {
    refuse("{}: backend {} cannot run on {}: {}", problem.cell.name, to_string(*wanted), context.device().name, why);
  }
  problem.packed_for = *wanted;
  const bool has_tiles = !fitting_tiles(*wanted, cell_operands(problem), context.device()).empty();
  return has_tiles ? *wanted : traits_of(*wanted).helper.value_or(*wanted);
}

void enqueue_packing(Submission& submission, const RnnModel& model, std::span<const StoredCell> cells) {
  const RnnPacking& packing = model.packing;
  Program program = vector_program("rnn/pack.cl", model.problem);
  program.define({{"GATES", model.problem.cell.gates},
                  {"TERMS", model.problem.cell.terms()},
                  {"STRIP_INTERLEAVED", traits_of(model.problem.packed_for).strip_interleaved}});
  Kernel& kernel = submission.stream().kernel(program, "pack");
  const Index items = weight_vectors(packing, packing.depth) + Index{model.problem.cell.terms()} * packing.hidden_pitch;
  for (int cell = 0; cell < packing.cells; ++cell) {
    const StoredCell& stored = cells[cell];
    submission.launch(kernel, submission.grid_for(items),
                      {packing, cell, stored.places, stored.recurrent, stored.projection, stored.input, stored.terms[0],
                       stored.terms[1], stored.terms[2], model.weights.get()});
  }
}

}  // namespace

RnnModel pack_model(const Cell& cell, Stream& stream, std::span<const CellWeights> weights,
                    const RecurrentOptions& options, const Call& call) {
  auto [problem, cells] = read_weights(cell, stream.state().shared(), weights, options);
  problem.packed_for = packing_backend(stream.context(), problem, options.backend);
  const RnnPacking packing = packing_of(problem);
  const Index bytes = packing.terms_start + Index{4} * problem.cell.terms() * packing.cells * packing.hidden_pitch;
  RnnModel model{stream.context(),
                 options,
                 problem,
                 packing,
                 stream.state().shared().allocate(bytes, fmt::format("{}: the packed weights", cell.name)),
                 {}};
  Submission submission(stream.state(), {.wait = call.wait, .done = &model.packed()});
  enqueue_packing(submission, model, cells);
  submission.finish();
  if (call.done != nullptr) {
    check(clRetainEvent(model.packed.get()), "clRetainEvent");
    *call.done = model.packed.get();
  }
  return model;
}

Checker checker_for(const RnnModel& model, const Stream& stream) {
  const std::string_view name = model.problem.cell.name;
  if (stream.context().state() != model.context.state()) refuse("{}: the stream belongs to another Context", name);
  return {name.data(), *model.context.state()};
}

void follow_packing(Submission& submission, const RnnModel& model) {
  if (!submission.runs() || *model.known_packed) return;
  if (model.packed.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>() == CL_COMPLETE) {
    *model.known_packed = true;
  } else {
    submission.follow(model.packed);
  }
}

void repack_model(const RnnModel& model, Stream& stream, std::span<const CellWeights> weights, const Call& call) {
  Checker checker = checker_for(model, stream);
  const auto cells = read_cells(checker, model.problem, model.options.layout, weights, CellViews::weights);
  Submission submission(stream.state(), call);
  follow_packing(submission, model);
  if (call.action != Action::explain) enqueue_packing(submission, model, cells);
  submission.finish();
}

View packed_matrix(const RnnModel& model, int cell, Index first_k, Index depth) {
  const RnnPacking& packing = model.packing;
  const bool k_major = traits_of(model.problem.packed_for).packs_k_major;
  View cells(model.weights, model.options.type,
             {packing.cells, k_major ? packing.columns : packing.depth, k_major ? packing.depth : packing.columns});
  if (k_major) cells = cells.transposed(1, 2);
  return cells.at(cell).sliced(0, first_k, depth);
}

}  // namespace gatefold::detail
