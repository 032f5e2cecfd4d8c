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
  const BackendTraits& traits = traits_of(model.problem.packed_for);
  Program program{"rnn/pack.cl", {{"ARCH", "arch/generic.cl"}}};
  program.define({{"OPERAND_TYPE", model.problem.type},
                  {"GATES", model.problem.cell.gates},
                  {"TERMS", model.problem.cell.terms()},
                  {"B_K_MAJOR", traits.packs_k_major},
                  {"B_IN_PANELS", traits.packs_panels},
                  {"STRIP", traits.strip},
                  {"STRIP_INTERLEAVED", traits.strip_interleaved}});
  cl_mem packed = model.weights.get();
  for (int cell = 0; cell < packing.cells; ++cell) {
    const auto pack = [&](StoredMatrix stored, int first_k, int end_k) {
      stored.matrix.first_k = first_k;
      submission.launch(submission.stream().kernel(program, "pack_matrix"),
                        submission.grid_for(Index{packing.columns} * (end_k - first_k)),
                        {packing, cell, stored.matrix, end_k - first_k, stored.buffer, packed});
    };
    const bool projects = model.problem.cell.projects();
    pack(cells[cell].recurrent, 0, projects ? packing.second_start : packing.input_start);
    if (projects) pack(cells[cell].projection, packing.second_start, packing.input_start);
    pack(cells[cell].input, packing.input_start, packing.depth);
    const auto& [first, second, third] = cells[cell].terms;
    submission.launch(
        submission.stream().kernel(program, "pack_terms"), submission.grid_for(packing.hidden_pitch),
        {packing, cell, first.terms, first.buffer, second.terms, second.buffer, third.terms, third.buffer, packed});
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

View packed_matrix(const RnnModel& model, int cell, Index first_k, Index depth) {
  const RnnPacking& packing = model.packing;
  const bool k_major = traits_of(model.problem.packed_for).packs_k_major;
  View cells(model.weights, model.options.type,
             {packing.cells, k_major ? packing.columns : packing.depth, k_major ? packing.depth : packing.columns});
  if (k_major) cells = cells.transposed(1, 2);
  return cells.at(cell).sliced(0, first_k, depth);
}

}  // namespace gatefold::detail
