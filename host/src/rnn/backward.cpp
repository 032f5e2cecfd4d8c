#include "rnn/backward.hpp"

#include "dispatch/choose.hpp"
#include "dispatch/layouts.hpp"
#include "gemm/launch.hpp"

namespace gatefold::detail {
namespace {

// A GEMM takes as many rows as have factors of this size. That bounds the scratch memory, and the time of a launch.
constexpr Index factors_budget = 128 * mebibyte;

constexpr Index whole_planes(Index width) { return round_up(width, RNN_PLANE_GRAIN); }

// What follows a layer's recurrence: see kernels/rnn/training.
class LayerGradients {
 public:
  LayerGradients(const RnnRun& run, const GradientTargets& targets)
      : run_(run),
        targets_(targets),
        layer_(run.model.problem),
        packing_(run.model.packing),
        program_(gradients_program(layer_, run.features)),
        steps_(run.problem.steps),
        batch_(run.problem.batch),
        plane_(units_of(run.problem)) {
    const Index planes = Index{layer_.directions} * (layer_.cell.sums + layer_.cell.phases - 1);
    sums_ = frames({"sums"}, planes * plane_);
  }

  /// The gradients of one layer's sums, which the recurrence writes.
  [[nodiscard]] const View& sums() const { return sums_; }

  [[nodiscard]] RnnModel transposed_model() const {
    const RnnPacking transposed = packing_of(run_.problem);
    cl_mem weights = run_.submission.scratch({"transposed"}, transposed.terms_start);
    launch("transpose_recurrent", packing_.cells * weight_vectors(transposed, transposed.input_start),
           {packing_, run_.model.weights.get(), transposed, weights});
    return {run_.model.context, run_.model.options, run_.problem, transposed, cl::Buffer(weights, true), {}, nullptr,
            run_.model.serial};
  }

  /// Returns the dy of the layer below.
  [[nodiscard]] View enqueue(int layer) const {
    if (!targets_.weights.empty()) enqueue_weight_gradients(layer);
    if (layer > 0) {
      const View dy = frames({"layers"}, layer_.upper_input);
      enqueue_input_gradient(layer, dy);
      return dy;
    }
    if (!targets_.dx.present() || steps_ * batch_ * layer_.input == 0) return {};
    const View dx = targets_.dx.sliced(0, 0, steps_).sliced(1, 0, batch_);
    if (has_even_rows(dx)) enqueue_input_gradient(0, dx);
    if (has_even_rows(dx) && !run_.submission.prepares()) return {};
    const View rows = frames({"layers"}, layer_.input);
    enqueue_input_gradient(0, rows);
    launch("deliver_dx", dx.elements(),
           {layout_of(rows), rows.buffer, layout_of(dx), dx.buffer, static_cast<int>(steps_), static_cast<int>(batch_),
            layer_.input});
    return {};
  }

 private:
  [[nodiscard]] View frames(const Scratch& kind, Index width) const {
    const Index bytes = steps_ * batch_ * whole_planes(width) * size_of(layer_.type);
    return padded(run_.submission.scratch(kind, bytes), layer_.type, 0, steps_, batch_, width);
  }

  [[nodiscard]] Kernel& kernel(const char* name) const { return run_.submission.stream().kernel(program_, name); }

  void launch(const char* name, Index items, std::initializer_list<Argument> arguments) const {
    run_.submission.launch(kernel(name), run_.submission.grid_for(items), arguments);
  }

  // Its configuration suits a whole chunk, whose rows are the last of `varying`.
  void enqueue_product(const RaggedGemm& product, Index whole_chunk,
                       std::initializer_list<Index GemmProblem::*> varying) const {
    if (product.a.elements() == 0) return;
    GemmProblem problem = problem_of(product, true);
    problem.*std::rbegin(varying)[0] = whole_chunk;
    problem.may_split = false;
    dispatch(
        run_.submission, {.prefer = {.backend = run_.forced_backend}}, problem, varying,
        [&](const Config& config, const GemmProblem&) {
          enqueue_gemm(run_.submission, product, problem.operands, config, run_.buffers_aligned);
        },
        variant_of(product));
  }

  // Of the rows of all times. Without any there is still one, which writes gradients of zero.
  struct Chunk {
    Index first, rows, whole;
  };

  template <class Visit>
  void for_each_chunk(Index width, const Visit& visit) const {
    const Index rows = steps_ * batch_;
    const Index whole = std::min(rows, std::max<Index>(factors_budget / size_of(layer_.type) / width, 1));
    for (Index first = 0; first == 0 || first < rows; first += std::max<Index>(whole, 1)) {
      visit(Chunk{first, std::min(whole, rows - first), whole});
    }
  }

  void enqueue_input_gradient(int layer, const View& dx) const {
    const int input = input_of(layer_, layer);
    const Index depth = plane_ * layer_.directions * layer_.cell.sums;
    cl_mem weights = run_.submission.scratch({"input"}, input * depth * size_of(layer_.type));
    launch("transpose_input", input * depth / unfused_vector_size,
           {packing_, run_.model.weights.get(), layer * layer_.directions, input, weights});
    const Index apart = plane_ * (layer_.cell.sums - layer_.cell.gates);
    const View a = all_rows(sums_).sliced(1, apart, depth - apart);
    const View b = View(weights, layer_.type, {input, depth}).transposed(0, 1).sliced(0, apart, depth - apart);
    for_each_chunk(input, [&](Chunk chunk) {
      enqueue_product(
          {.a = a.sliced(0, chunk.first, chunk.rows), .b = b, .d = all_rows(dx).sliced(0, chunk.first, chunk.rows)},
          chunk.whole, {&GemmProblem::rows});
    });
  }

  void enqueue_weight_gradients(int layer) const {
    const Index state_width = whole_planes(layer_.state_size + 1);
    RnnFactors factors{};
    factors.state_start = static_cast<int>(whole_planes(input_of(layer_, layer) + 1));
    factors.direction_stride = static_cast<int>(state_width + (layer_.cell.phases - 1) * plane_);
    factors.second_start = static_cast<int>(state_width);
    factors.below_start = factors.state_start + layer_.directions * factors.direction_stride;
    const bool projected = layer > 0 && layer_.cell.projects();
    factors.width = factors.below_start + (projected ? layer_.directions * static_cast<int>(plane_) : 0);
    factors.widest = std::max(layer == 0 ? layer_.input : 0, static_cast<int>(plane_));
    factors.x_is_aligned = run_.buffers_aligned && steps_by(run_.sequence.x, 2, unfused_vector_size) ? 1 : 0;
    Pass pass{whole_pass(run_).arguments, layer == 0 ? run_.sequence.x.buffer : nullptr, nullptr, {}, {}};
    pass.arguments.x = layout_of(run_.sequence.x);
    pass.arguments.input = input_of(layer_, layer);
    pass.arguments.first_cell = layer * layer_.directions;
    for_each_chunk(factors.width, [&](Chunk chunk) {
      pass.y = run_.submission.scratch({"input"}, chunk.whole * factors.width * size_of(layer_.type));
      launch_pass(run_, kernel("stage_factors"),
                  run_.submission.grid_for(chunk.rows * ceil_div(factors.widest, unfused_vector_size)), pass, nullptr,
                  factors, chunk.first, static_cast<int>(chunk.rows));
      const View staged(pass.y, layer_.type, {chunk.rows, factors.width});
      if (projected) recover_input(layer, chunk, staged, factors);
      for (int direction = 0; direction < layer_.directions; ++direction) {
        enqueue_cell(layer, direction, chunk, staged, factors);
      }
    });
  }

  // The workspace has no room for what the projections of the layer below gave, so they are applied again.
  void recover_input(int layer, Chunk chunk, const View& staged, const RnnFactors& factors) const {
    const int input = layer_.upper_input;
    const Index depth = factors.width - factors.below_start;
    cl_mem weights = run_.submission.scratch({"products"}, input * depth * size_of(layer_.type));
    launch("unpack_projections", input * depth,
           {packing_, run_.model.weights.get(), (layer - 1) * layer_.directions, input, weights});
    enqueue_product({.a = staged.sliced(1, factors.below_start, depth),
                     .b = View(weights, layer_.type, {input, depth}).transposed(0, 1),
                     .d = staged.sliced(1, 0, input)},
                    chunk.whole, {&GemmProblem::rows});
  }

  // A small gradient has too few tiles to fill the device, so groups share its depth. Unless work-groups even out
  // the last wave themselves, there are several waves, so that less of the device stands idle in it.
  [[nodiscard]] Index shares_of(Index rows, Index columns, Index depth) const {
    constexpr Index tile_rows = 128;
    constexpr Index tile_columns = 224;
    constexpr Index least_depth = 256;
    constexpr Index waves = 4;
    constexpr Index most_extra_shares = 16;
    const Figures figures = figures_of(run_.submission.device());
    const Index tiles = ceil_div(rows, tile_rows) * ceil_div(columns, tile_columns);
    const bool evens_out = traits_of(layer_.packed_for).persistent;
    const Index in_waves = evens_out ? 1 : std::clamp<Index>(waves * figures.cores / tiles, 1, most_extra_shares);
    return std::min(std::max(figures.cores / tiles, in_waves), ceil_div(depth, least_depth));
  }

  void enqueue_cell(int layer, int direction, Chunk chunk, const View& staged, const RnnFactors& factors) const {
    const View sums = all_rows(sums_).sliced(0, chunk.first, chunk.rows);
    const StoredCell& target = targets_.weights[layer * layer_.directions + direction];
    const Cell& cell = layer_.cell;
    const bool has_bias = target.terms[0] != nullptr || target.terms[1] != nullptr;
    const Index apart = cell.sums - cell.gates;
    const Index first_plane = Index{direction} * cell.sums;
    const Index state_start = factors.state_start + Index{direction} * factors.direction_stride;
    struct Part {
      bool wanted;
      Index first_plane, rows, first_column, columns;
    };
    const std::array parts{
        Part{target.recurrent != nullptr || (has_bias && apart > 0), first_plane, cell.gates * plane_, state_start,
             whole_planes(layer_.state_size + apart)},
        Part{target.projection != nullptr, Index{layer_.directions} * cell.sums + direction,
             whole_planes(layer_.state_size), state_start + factors.second_start, plane_},
        Part{target.input != nullptr || has_bias, first_plane + apart, cell.gates * plane_, 0, factors.state_start}};

    std::array<RnnProduct, parts.size()> products{};
    Index values = 0;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const Part& part = parts.at(i);
      if (!part.wanted) continue;
      const Index shares = shares_of(part.rows, part.columns, chunk.whole);
      products.at(i) = {{values, part.rows * part.columns, part.columns}, static_cast<int>(shares), 0};
      values += shares * part.rows * part.columns;
    }
    cl_mem scratch = run_.submission.scratch({"products"}, 4 * values);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const Part& part = parts.at(i);
      if (!part.wanted) continue;
      enqueue_product({.a = sums.sliced(1, part.first_plane * plane_, part.rows).transposed(0, 1),
                       .b = staged.sliced(1, part.first_column, part.columns),
                       .d = View(scratch, DataType::f32, {products.at(i).shares, part.rows, part.columns},
                                 products.at(i).layout.offset),
                       .zero_tail = false},
                      chunk.whole, {&GemmProblem::groups, &GemmProblem::depth});
    }
    const RnnStoredCell& places = target.places;
    const Index all_columns = Index{places.input.depth} + places.recurrent.depth + places.projection.depth + 2;
    launch("deliver_gradients", cell.gates * ceil_div(layer_.hidden, unfused_vector_size) * all_columns,
           {places, target.recurrent, target.projection, target.input, target.terms[0], target.terms[1], scratch,
            products[0], products[1], products[2], targets_.accumulates || chunk.first > 0 ? 1 : 0});
  }

  const RnnRun& run_;
  const GradientTargets& targets_;
  const RnnProblem& layer_;  // The forward one.
  const RnnPacking& packing_;
  Program program_;
  Index steps_, batch_, plane_;
  View sums_;
};

template <class Recurrence>
void enqueue_layers(const RnnRun& run, const LayerGradients& gradients) {
  const RnnModel transposed = gradients.transposed_model();
  RnnProblem problem = run.problem;
  ++problem.steps;  // The last gives the initial states' gradients.
  const RnnRun against_time{run.submission, run.forced_backend, transposed,   problem,
                            run.features,   run.config,         run.sequence, run.buffers_aligned};
  const Recurrence recurrence(against_time);
  const Index launches = ceil_div(problem.steps, std::max<Index>(recurrence.most_steps(), 1));
  View dy = run.sequence.y;
  for (int layer = problem.layers - 1; layer >= 0; --layer) {
    Pass pass = whole_pass(against_time);
    RnnPass& arguments = pass.arguments;
    pass.x = dy.buffer;
    pass.y = gradients.sums().buffer;
    arguments.x = layout_of(dy);
    arguments.y = layout_of(gradients.sums());
    arguments.dy_reverse_column = run.model.problem.upper_input - problem.state_size;
    arguments.first_cell = layer * problem.directions;
    arguments.layers = 1;
    for (Index launch = 0; launch < launches; ++launch) {
      arguments.first_step = static_cast<int>(problem.steps * launch / launches);
      arguments.steps = static_cast<int>(problem.steps * (launch + 1) / launches) - arguments.first_step;
      recurrence.enqueue(pass);
    }
    dy = gradients.enqueue(layer);
  }
}

}  // namespace

Program gradients_program(const RnnProblem& forward, const RnnFeatures& features) {
  Program program = vector_program("rnn/training/gradients.cl", forward);
  define_cell(program, forward, features, unfused_vector_size);
  return program;
}

void enqueue_backward(const RnnRun& run, const GradientTargets& targets) {
  const LayerGradients gradients(run, targets);
  if (run.problem.batch == 0) {
    for (int layer = 0; layer < run.problem.layers; ++layer) static_cast<void>(gradients.enqueue(layer));
  } else if (driver_of(run.config) != Driver::tiled) {
    enqueue_layers<ChipRecurrence>(run, gradients);
  } else {
    enqueue_layers<TiledRecurrence>(run, gradients);
  }
}

}  // namespace gatefold::detail
