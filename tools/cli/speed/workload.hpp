// A problem on the device: random operands, the calls to time, and a sample of the right answer.
#pragma once

#include <functional>
#include <future>
#include <span>
#include <string>
#include <vector>

#include "device_arrays.hpp"
#include "files/problems.hpp"

namespace gatefold::cli {

inline constexpr int calls_in_a_round = 10;

/// A part of an output, with one or two axes, and how to compute what it should hold.
struct Probe {
  View view;
  std::function<std::vector<double>()> expected;
  double scale = 1;  ///< Brings its values to the magnitude of the other probes.
};

/// One call of the library within a workload.
struct Part {
  std::string name;  ///< Empty if it is the only one.
  Preference prefer;
};

struct Workload {
  explicit Workload(Stream& stream) : arrays(stream) {}

  DeviceArrays arrays;
  std::vector<Part> parts;
  /// Takes one `Call` for each part. Several threads may use it at once, each with its own stream.
  std::function<void(Stream&, std::span<const Call>)> call;
  /// If not empty, a round of timing takes these in turn instead: the same work on other inputs.
  std::vector<decltype(call)> timed_in_turn;
  std::vector<View> outputs;  ///< Everything that `call` writes.
  double tolerance = 0;

  /// Starts to compute the probes' answers on other threads, while the device compiles.
  void expect(std::vector<Probe> probes);
  /// Fills the outputs with NaN, so that a call that writes nothing cannot pass on an earlier result.
  void poison(Stream& stream) const;
  /// The largest absolute error of the probes over their largest expected magnitude.
  [[nodiscard]] double error(Stream& stream) const;

 private:
  std::vector<std::pair<View, double>> samples_;  ///< Each with its scale
  std::shared_future<std::vector<double>> expected_;
};

/// The problem's own `config` overrides `prefer`.
Workload make_workload(Stream& stream, const Problem& problem, DataType type, Preference prefer);

Workload make_workload(Stream& stream, const RecurrentProblem& problem, DataType type, const Preference& prefer);
Workload make_workload(Stream& stream, const GemmProblem& problem, DataType type, const Preference& prefer);
Workload make_workload(Stream& stream, const SumProblem& problem, DataType type, const Preference& prefer);
Workload make_workload(Stream& stream, const ExpertsProblem& problem, DataType type, const Preference& prefer);

/// Makes dense random operands that cost the host one small block each, whatever their size.
class RandomTensors {
 public:
  RandomTensors(Context context, DataType type) : context_(std::move(context)), type_(type) {}

  reference::Tensor uniform(std::string_view name, const reference::Shape& shape, double low, double high);
  reference::Tensor symmetric(std::string_view name, const reference::Shape& shape, double bound = 1) {
    return uniform(name, shape, -bound, bound);
  }
  /// Of shape [G, N, K], as `reference::random_matrix` draws them.
  reference::StoredMatrix stored(std::string_view name, const ProblemWeights& weights, const reference::Shape& shape);

 private:
  Context context_;
  DataType type_;
  std::uint64_t seed_ = 0;
};

/// At most `count` distinct positions below `size`, evenly spaced, with the first and the last among them.
std::vector<std::int64_t> spread(std::int64_t size, std::int64_t count);

}  // namespace gatefold::cli
