// The driver whose weights stay on chip, over any product of few rows: kernels/rnn/driver/persistent.cl.
#pragma once

#include "backend/few_rows.hpp"
#include "rnn/problem.hpp"

namespace gatefold::detail {

/// What follows from a configuration for the pass that starts at one layer. It borrows the problem and the device.
class PersistentPass {
 public:
  PersistentPass(const Config& config, const RnnProblem& problem, const DeviceInfo& device, int first_layer);

  [[nodiscard]] bool fits() const { return plan.fits; }
  [[nodiscard]] Index teams() const;
  [[nodiscard]] double step_ns() const;
  /// All of the problem's steps.
  [[nodiscard]] double total_ns() const;
  /// That one launch may have, as far as its time goes. It may be zero.
  [[nodiscard]] Index most_steps() const;
  /// In one cell's history.
  [[nodiscard]] int step_frames(const RnnFeatures& features) const;
  [[nodiscard]] Program program(const RnnFeatures& features) const;

  FewRowsConfig division;
  bool waits;  ///< Otherwise a team takes a launch for each phase.
  int layers;
  int members;  ///< Work-groups in a team.
  FewRowsWork work;
  FewRowsPlan plan{};

 private:
  [[nodiscard]] Index teams_at_once() const;
  /// Work-groups on a core.
  [[nodiscard]] double sharing() const;
  [[nodiscard]] double waves() const;
  [[nodiscard]] double loading_ns() const;
  [[nodiscard]] double fetching_ns() const;
  [[nodiscard]] double recording_ns() const;

  const RnnProblem& problem_;
  const DeviceInfo& device_;
  Figures figures_;
  int input_;
};

/// Their times leave out any projection.
void add_persistent(std::vector<Candidate>& found, Backend backend, const RnnProblem& problem,
                    const DeviceInfo& device);

}  // namespace gatefold::detail
