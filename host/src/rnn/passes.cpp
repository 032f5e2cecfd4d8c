#include "rnn/passes.hpp"

#include <algorithm>

#include "dispatch/layouts.hpp"
#include "rnn/candidates.hpp"
#include "sum/launch.hpp"

namespace gatefold::detail {
namespace {

// What staged and projected inputs may take, and what a forward stack's layers may hand to each other.
constexpr Index input_budget = 128 * mebibyte;
constexpr Index layers_budget = 32 * mebibyte;

// Bytes for all steps, or for as many as the budget holds. It never shrinks as sizes grow, which `prepare` relies on.
Index bounded_bytes(Index steps, Index step_bytes, Index budget) {
  return steps > budget / std::max<Index>(step_bytes, 1) ? std::max(budget, step_bytes) : steps * step_bytes;
}

// Times of a sequence, whose matrix 0 is time `origin`.
struct Timeline {
  View view;
  Index origin = 0;
};

template <class Recurrence>
class Passes {
 public:
  explicit Passes(const RnnRun& run)
      : run_(run),
        problem_(run.problem),
        recurrence_(run),
        pass_layers_(layers_per_pass(run.config, problem_)),
        summed_(problem_.directions == 2 && run.model.options.merge == Merge::sum),
        // A smaller call may need staging where the one that prepares for it does not.
        stages_x_(!is_ready(run.sequence.x) || (run.submission.prepares() && !reads_any_input(run.config))) {
    const Index rows = problem_.directions * problem_.batch;
    staged_step_bytes_ = stages_x_ ? round_up(rows * pitch_bytes(problem_.input), 64) : 0;
    projected_step_bytes_ = projects() ? 4 * rows * run.model.packing.columns : 0;
    const Index input_step_bytes = staged_step_bytes_ + projected_step_bytes_ + (counts_rows() ? 8 : 0);
    input_bytes_ = bounded_bytes(problem_.steps, input_step_bytes, input_budget);
    chunk_ =
        std::min(recurrence_.most_steps(), input_step_bytes > 0 ? input_bytes_ / input_step_bytes : problem_.steps);

    const Index layer_step_bytes = problem_.batch * pitch_bytes(Index{problem_.directions} * problem_.state_size);
    if (problem_.directions == 2 && (summed_ || problem_.layers > 1)) {
      layer_bytes_ = problem_.steps * layer_step_bytes;  // The next layer's reverse starts where this one ends.
    } else if (pass_layers_ < problem_.layers) {
      layer_bytes_ = bounded_bytes(problem_.steps, layer_step_bytes, layers_budget / 2);
      chunk_ = std::min(chunk_, layer_bytes_ / layer_step_bytes);
    }
    chunk_ = std::max<Index>(chunk_, 1);
    input_ = run.submission.scratch({"input"}, input_bytes_);
    layers_ = run.submission.scratch({"layers"}, 2 * layer_bytes_);
  }

  void enqueue() const {
    if (problem_.directions == 2) {
      enqueue_layer_by_layer();
    } else {
      enqueue_chunk_by_chunk();
    }
  }

 private:
  [[nodiscard]] bool projects() const { return run_.config.project_input != 0; }
  [[nodiscard]] bool counts_rows() const { return projects() && run_.features.has_lengths; }
  [[nodiscard]] Index pitch_bytes(Index width) const {
    return padded(nullptr, problem_.type, 0, 1, 1, width).strides[1] * size_of(problem_.type);
  }

  [[nodiscard]] bool is_ready(const View& x) const {
    if (reads_any_input(run_.config)) return true;
    const bool aligned = run_.buffers_aligned && x.sizes[2] > 0 && has_aligned_chunks(x, 2);
    return aligned && (!projects() || has_even_rows(x));
  }

  [[nodiscard]] View layer_buffer(int which, Index times, Index width) const {
    return padded(layers_, problem_.type, which % 2 * layer_bytes_ / size_of(problem_.type), times, problem_.batch,
                  width);
  }

  [[nodiscard]] Index first_time(int direction, Index first_step, Index steps) const {
    const bool backward = direction == 1 || run_.model.options.direction == Direction::reverse;
    return backward ? problem_.steps - first_step - steps : first_step;
  }

  // With no steps there is still one chunk, which carries h0 to h_n.
  template <class Visit>
  void for_each_chunk(const Visit& visit) const {
    for (Index first = 0; first == 0 || first < problem_.steps; first += chunk_) {
      visit(first, std::min(chunk_, problem_.steps - first));
    }
  }

  void enqueue_chunk_by_chunk() const {
    for_each_chunk([&](Index first_step, Index steps) {
      Timeline x{run_.sequence.x};
      for (int layer = 0; layer < problem_.layers; layer += pass_layers_) {
        const Timeline y =
            layer + pass_layers_ == problem_.layers
                ? Timeline{run_.sequence.y}
                : Timeline{layer_buffer(layer, steps, problem_.state_size), first_time(0, first_step, steps)};
        enqueue_pass(layer, first_step, steps, x, y);
        x = y;
      }
    });
  }

  void enqueue_layer_by_layer() const {
    View x = run_.sequence.x;
    for (int layer = 0; layer < problem_.layers; ++layer) {
      const View output = layer + 1 == problem_.layers
                              ? run_.sequence.y
                              : layer_buffer(summed_ ? 1 : layer, problem_.steps, problem_.upper_input);
      const bool adds = summed_ && output.present();
      const View both = adds ? layer_buffer(0, problem_.steps, Index{2} * problem_.state_size) : output;
      for_each_chunk([&](Index first_step, Index steps) { enqueue_pass(layer, first_step, steps, {x}, {both}); });
      if (adds) add_directions(both, output);
      x = output;
    }
  }

  void add_directions(const View& both, const View& output) const {
    const std::array halves{both.sliced(2, 0, problem_.state_size),
                            both.sliced(2, problem_.state_size, problem_.state_size)};
    const Sum terms{.inputs = halves, .y = output};
    dispatch_sum(run_.submission, {}, terms, run_.buffers_aligned);
  }

  [[nodiscard]] View stage(const View& x, int direction) const {
    const Index steps = x.sizes[0];
    const View staged = padded(input_, problem_.type, 0, problem_.directions * steps, problem_.batch, x.sizes[2]);
    const View part = staged.sliced(0, direction * steps, steps);
    run_.submission.launch(unfused_kernel(run_, "stage_input"), unfused_grid(run_, steps, x.sizes[2]),
                           {layout_of(x), x.buffer, layout_of(part), input_, static_cast<int>(steps),
                            static_cast<int>(problem_.batch), static_cast<int>(x.sizes[2])});
    return staged;
  }

  [[nodiscard]] View project(const View& x, int layer, int direction, const View& live_rows) const {
    const Index steps = x.sizes[0];
    const Index columns = run_.model.packing.columns;
    const View products(input_, DataType::f32, {problem_.directions * steps, problem_.batch, columns},
                        chunk_ * staged_step_bytes_ / 4);
    const View a = all_rows(x);
    const View d(input_, DataType::f32, {a.sizes[0], columns}, products.offset + direction * a.sizes[0] * columns);
    multiply(
        run_, a,
        packed_matrix(run_.model, layer * problem_.directions + direction, run_.model.packing.input_start, x.sizes[2]),
        d, input_bytes_ / (4 * columns * problem_.directions), live_rows);
    return products;
  }

  [[nodiscard]] View count_live_rows(const Pass& pass) const {
    const View rows(input_, DataType::i32, {problem_.directions, pass.arguments.steps},
                    chunk_ * (staged_step_bytes_ + projected_step_bytes_) / 4);
    launch_pass(run_, unfused_kernel(run_, "count_live_rows"), run_.submission.grid_for(rows.elements()), pass, input_,
                rows.offset);
    return rows;
  }

  void enqueue_pass(int layer, Index first_step, Index steps, const Timeline& x, const Timeline& y) const {
    Pass pass = whole_pass(run_);
    RnnPass& arguments = pass.arguments;
    arguments.first_step = static_cast<int>(first_step);
    arguments.steps = static_cast<int>(steps);
    if (counts_rows() && steps > 0) pass.live_rows = count_live_rows(pass);

    View source = x.view;
    std::array<Index, 2> origins{x.origin, x.origin};
    const bool stages = layer == 0 && stages_x_;
    for (int direction = 0; direction < problem_.directions && (stages || projects()); ++direction) {
      const Index time = first_time(direction, first_step, steps);
      View part = x.view.sliced(0, time - x.origin, steps);
      if (stages) {
        source = stage(part, direction);
        part = source.sliced(0, direction * steps, steps);
      }
      const Index earliest_step = time == first_time(direction, first_step, 1) ? 0 : steps - 1;
      if (projects()) source = project(part, layer, direction, live_rows_from(pass, direction, earliest_step));
      origins.at(direction) = time - direction * steps;
    }

    pass.x = source.buffer;
    pass.y = y.view.buffer;
    arguments.x = layout_of(source);
    arguments.y = layout_of(y.view);
    arguments.x_origin = static_cast<int>(origins[0]);
    arguments.x_origin_reverse = static_cast<int>(origins[1]);
    arguments.x_matrices = static_cast<int>(source.sizes[0]);
    arguments.y_origin = static_cast<int>(y.origin);
    arguments.input = static_cast<int>(x.view.sizes[2]);
    arguments.first_cell = layer * problem_.directions;
    arguments.layers = pass_layers_;
    recurrence_.enqueue(pass);
  }

  const RnnRun& run_;
  const RnnProblem& problem_;
  Recurrence recurrence_;
  int pass_layers_;
  bool summed_;
  bool stages_x_;
  Index staged_step_bytes_ = 0;
  Index projected_step_bytes_ = 0;
  Index input_bytes_ = 0;
  Index layer_bytes_ = 0;
  Index chunk_ = 1;
  cl_mem input_ = nullptr;
  cl_mem layers_ = nullptr;
};

}  // namespace

void enqueue_passes(const RnnRun& run) {
  if (run.problem.batch == 0) return;
  if (driver_of(run.config) != Driver::tiled) {
    Passes<ChipRecurrence>(run).enqueue();
  } else {
    Passes<TiledRecurrence>(run).enqueue();
  }
}

}  // namespace gatefold::detail
