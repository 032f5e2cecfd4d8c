// Launching one pass of a checked GRU call: what the strategies share, and a `Recurrence` for each family of them.
#pragma once

#include "rnn/model.hpp"

namespace gatefold::detail {

/// Far below the two seconds after which a display driver's watchdog ends a kernel.
constexpr double longest_launch_ns = 20e6;

struct GruRun {
  Submission& submission;
  Action action;
  std::optional<Backend> forced_backend;
  const GruModel& model;
  const GruProblem& problem;
  const Config& config;
  const GruSequence& sequence;
  bool buffers_aligned;
};

/// Some steps of some layers, with their input made ready.
struct Pass {
  GruPass arguments;
  cl_mem x;
  cl_mem y;
  cl_mem h0;
  cl_mem h_n;
};

inline Layout layout_of(const View& view) { return {view.offset, view.strides[0], view.strides[1]}; }

/// The caller's whole sequence, as the first layer sees it.
Pass whole_pass(const GruRun& run);

/// Adds the macros of pass.cl and gates.cl, for a kernel whose runs are `width` long, or 0 if it stores single
/// values. `STRIP` is not among them.
void define_gates(Program& program, const GruRun& run, int width);

Kernel& elementwise_kernel(const GruRun& run, const char* name);

/// One work-item for each run of an element-wise kernel.
Grid elementwise_grid(const GruRun& run, Index matrices, Index columns);

/// Launches a kernel that takes GRU_PARAMETERS and then `more`.
void launch_pass(const GruRun& run, Kernel& kernel, Grid grid, const Pass& pass, cl_mem scratch,
                 std::initializer_list<Argument> more);

/// `d = a b`, with the configuration that suits `typical_rows` rows.
void multiply(const GruRun& run, const View& a, const View& b, const View& d, Index typical_rows);

/// The strategies whose state lives in scratch memory: `cell`, `unfused`, and the tiled `sequence` and `resident`.
class TiledRecurrence {
 public:
  explicit TiledRecurrence(const GruRun& run);
  [[nodiscard]] Index most_steps() const;
  void enqueue(Pass pass) const;

 private:
  void copy_h0(const Pass& pass) const;
  void enqueue_unfused(const Pass& pass) const;

  const GruRun& run_;
  Index operands_start_, saved_start_, products_start_;
  cl_mem scratch_;
};

/// The strategies whose weights stay on chip.
class ChipRecurrence {
 public:
  explicit ChipRecurrence(const GruRun& run);
  [[nodiscard]] Index most_steps() const { return most_steps_; }
  void enqueue(Pass pass) const;

 private:
  const GruRun& run_;
  const DeviceInfo& device_;
  Index teams_;
  Index most_steps_;
};

}  // namespace gatefold::detail
