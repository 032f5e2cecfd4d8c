#include "rnn/model.hpp"

#include "dispatch/choose.hpp"
#include "gemm/candidates.hpp"
#include "rnn/weights.hpp"

namespace gatefold::detail {
namespace {

// Lines are padded to whole blocks of the deepest tensor copy, and units to the widest strip.
constexpr Index depth_padding = 64;

GruPacking packing_of(const GruProblem& problem) {
  GruPacking packing{};
  packing.hidden = problem.hidden;
  packing.hidden_pitch = static_cast<int>(round_up(problem.hidden, depth_padding));
  packing.depth = packing.hidden_pitch + static_cast<int>(round_up(widest_input(problem), depth_padding));
  packing.columns = 3 * static_cast<int>(round_up(problem.hidden, traits_of(problem.packed_for).strip));
  packing.cells = problem.layers * problem.directions;
  packing.directions = problem.directions;
  packing.bias_start = Index{packing.cells} * packing.columns * packing.depth * size_of(problem.type);
  return packing;
}

}  // namespace

GruModel pack_gru(Stream& stream, std::span<const GruWeights> weights, const GruOptions& options, const Call& call) {
  auto [problem, cells] = read_weights(stream.state().shared(), weights, options);
  problem.packed_for =
      choose(stream.state(), {.prefer = {.backend = options.backend}}, packing_problem(options.type)).backend;
  const GruPacking packing = packing_of(problem);
  const Index bias_bytes = Index{16} * packing.cells * packing.hidden_pitch;
  GruModel model{stream.context(),
                 options,
                 problem,
                 packing,
                 stream.state().shared().allocate(packing.bias_start + bias_bytes, "gru: the packed weights"),
                 {}};

  const BackendTraits& traits = traits_of(problem.packed_for);
  Program program{"rnn/pack.cl", {{"ARCH", "arch/generic.cl"}}};
  program.define({{"OPERAND_TYPE", options.type},
                  {"B_K_MAJOR", traits.packs_k_major},
                  {"B_IN_PANELS", traits.packs_panels},
                  {"STRIP", traits.strip},
                  {"STRIP_INTERLEAVED", traits.strip_interleaved}});
  Submission submission(stream.state(), {.wait = call.wait, .done = &model.packed()});
  const int update_first = options.layout != WeightLayout::pytorch ? 1 : 0;
  for (int cell = 0; cell < packing.cells; ++cell) {
    const CellSources& sources = cells[cell];
    submission.launch(stream.state().kernel(program, "pack_weights"),
                      submission.grid_for(Index{packing.columns} * packing.depth),
                      {packing, cell, update_first, sources.input, weights[cell].input.buffer, sources.recurrent,
                       weights[cell].recurrent.buffer, model.weights.get()});
    submission.launch(
        stream.state().kernel(program, "pack_biases"), submission.grid_for(packing.hidden_pitch),
        {packing, cell, sources.bias_terms, sources.bias_buffers[0], sources.bias_buffers[1], model.weights.get()});
  }
  submission.finish();
  if (call.done != nullptr) {
    check(clRetainEvent(model.packed.get()), "clRetainEvent");
    *call.done = model.packed.get();
  }
  return model;
}

View packed_matrix(const GruModel& model, int cell, bool recurrent, Index depth) {
  const GruPacking& packing = model.packing;
  const bool k_major = traits_of(model.problem.packed_for).packs_k_major;
  View cells(model.weights, model.options.type,
             {packing.cells, k_major ? packing.columns : packing.depth, k_major ? packing.depth : packing.columns});
  if (k_major) cells = cells.transposed(1, 2);
  return cells.at(cell).sliced(0, recurrent ? 0 : packing.hidden_pitch, depth);
}

}  // namespace gatefold::detail
