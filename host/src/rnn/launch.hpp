// Launching one pass of a checked recurrent call: what the drivers share, and a `Recurrence` for each family of them.
#pragma once

#include "rnn/model.hpp"

namespace gatefold::detail {

struct RnnRun {
  Submission& submission;
  std::optional<Backend> forced_backend;
  const RnnModel& model;
  const RnnProblem& problem;
  const RnnFeatures& features;
  const Config& config;
  const RecurrentSequence& sequence;
  bool buffers_aligned;
};

/// Some steps of some layers, with their input made ready.
struct Pass {
  RnnPass arguments;
  cl_mem x;
  cl_mem y;
  std::array<cl_mem, RNN_MOST_STATES> initial, final;
  View live_rows{};  ///< [directions, steps] with lengths and a projected input: see `count_live_rows` in unfused.cl.
};

inline View live_rows_from(const Pass& pass, int direction, Index step) {
  return pass.live_rows.present() ? pass.live_rows.at(direction).sliced(0, step, 1) : View{};
}

inline Layout layout_of(const View& view) { return {view.offset, view.strides[0], view.strides[1]}; }

RnnFeatures features_of(const RnnModel& model, const RecurrentSequence& sequence, bool buffers_aligned);

/// Rows that are aligned, and follow each other.
inline View padded(cl_mem buffer, DataType type, Index start, Index times, Index batch, Index width) {
  return View(buffer, type, {times, batch, round_up(std::max<Index>(width, 1), 16)}, start).sliced(2, 0, width);
}

/// Whether one stride counts the rows of all times.
inline bool has_even_rows(const View& x) {
  return x.sizes[0] <= 1 || x.sizes[1] <= 1 || x.strides[0] == x.sizes[1] * x.strides[1];
}

/// Those as one matrix.
inline View all_rows(const View& x) {
  View rows(x.buffer, x.type, {x.sizes[0] * x.sizes[1], x.sizes[2]}, x.offset);
  rows.strides[0] = x.strides[x.sizes[1] == 1 ? 0 : 1];
  return rows;
}

/// The caller's whole sequence, as the first layer sees it.
Pass whole_pass(const RnnRun& run);

Kernel& unfused_kernel(const RnnRun& run, const char* name);

/// One work-item for each vector of an unfused kernel.
Grid unfused_grid(const RnnRun& run, Index matrices, Index columns);

/// Launches a kernel that takes RNN_PARAMETERS and then `more`.
template <class... More>
void launch_pass(const RnnRun& run, Kernel& kernel, Grid grid, const Pass& pass, cl_mem scratch, const More&... more) {
  const RecurrentSequence& sequence = run.sequence;
  run.submission.launch(
      kernel, grid,
      {pass.arguments, run.model.weights.get(), pass.x, pass.y, pass.initial[0], pass.initial[1], pass.final[0],
       pass.final[1], sequence.lengths.buffer, sequence.mask.buffer, sequence.resets.buffer, sequence.attention.buffer,
       sequence.state_rows.buffer, sequence.workspace.buffer, scratch, more...});
}

/// `d = a b`, with the configuration that suits `typical_rows` rows. Any `live_rows` says where to stop.
void multiply(const RnnRun& run, const View& a, const View& b, const View& d, Index typical_rows,
              const View& live_rows);

/// The drivers whose state lives in scratch memory.
class TiledRecurrence {
 public:
  explicit TiledRecurrence(const RnnRun& run);
  [[nodiscard]] Index most_steps() const;
  void enqueue(Pass pass) const;

 private:
  void begin(const Pass& pass) const;
  void enqueue_unfused(const Pass& pass) const;

  const RnnRun& run_;
  Index operands_start_, products_start_, control_start_;
  cl_mem scratch_;
};

/// The drivers whose weights and state stay on chip.
class ChipRecurrence {
 public:
  explicit ChipRecurrence(const RnnRun& run);
  [[nodiscard]] Index most_steps() const { return most_steps_; }
  void enqueue(Pass pass) const;

 private:
  void carry_states(Pass& pass) const;

  const RnnRun& run_;
  Index most_steps_ = 1;
};

}  // namespace gatefold::detail
