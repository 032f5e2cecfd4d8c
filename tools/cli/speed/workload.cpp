#include "speed/workload.hpp"

#include "reference/accuracy.hpp"
#include "refuse.hpp"
#include "speed/parallel.hpp"

namespace gatefold::cli {
namespace {

/// An odd prime, so that no mistaken stride or tile lands on equal values.
constexpr std::int64_t random_block_elements = 65521;
/// Rows further apart are read one by one, since a read costs about as much as copying this many bytes.
constexpr std::int64_t max_bytes_between_rows = 64 << 10;
/// On NVIDIA's driver, a fill that reaches gigabytes into a buffer hangs or faults.
constexpr std::int64_t max_filled_bytes = 1 << 30;

void append_sample(Stream& stream, const View& view, double scale, std::vector<double>& values) {
  if (view.rank == 2 && view.strides[0] * size_of(view.type) > max_bytes_between_rows) {
    for (std::int64_t row = 0; row < view.sizes[0]; ++row) append_sample(stream, view.at(row), scale, values);
    return;
  }
  for (const double value : reference::download(stream, view).values()) values.push_back(scale * value);
}

}  // namespace

void Workload::expect(std::vector<Probe> probes) {
  for (const Probe& probe : probes) samples_.emplace_back(probe.view, probe.scale);
  expected_ = std::async(std::launch::async, [pending = std::move(probes)]() mutable {
    const std::vector<Probe> owned = std::move(pending);
    std::vector<std::vector<double>> answers(owned.size());
    parallel_for(owned.size(), [&](std::size_t i) { answers[i] = owned[i].expected(); });
    std::vector<double> joined;
    for (std::size_t i = 0; i < owned.size(); ++i) {
      for (const double value : answers[i]) joined.push_back(owned[i].scale * value);
    }
    return joined;
  });
}

void Workload::poison(Stream& stream) const {
  const std::uint16_t nan_in_every_type = 0xFFFF;
  for (const View& output : outputs) {
    const std::int64_t bytes = reference::extent(output) * size_of(output.type);
    if (bytes == 0) continue;
    const std::int64_t filled = std::min(bytes, max_filled_bytes);
    const cl_int status = clEnqueueFillBuffer(stream.get(), output.buffer, &nan_in_every_type, sizeof nan_in_every_type,
                                              0, filled, 0, nullptr, nullptr);
    if (status != CL_SUCCESS) throw DeviceError(fmt::format("filling an output failed with OpenCL error {}", status));
    reference::repeat(stream, output.buffer, filled, bytes);
  }
}

double Workload::error(Stream& stream) const {
  std::vector<double> actual;
  for (const auto& [sample, scale] : samples_) append_sample(stream, sample, scale, actual);
  return reference::compare(actual, expected_.get()).error;
}

Workload make_workload(Stream& stream, const Problem& problem, DataType type, Preference prefer) {
  if (problem.config) prefer.config = problem.config;
  return std::visit([&](const auto& sizes) { return make_workload(stream, sizes, type, prefer); }, problem.operation);
}

reference::Tensor RandomTensors::uniform(std::string_view name, const reference::Shape& shape, double low,
                                         double high) {
  check_fits(context_, name, type_, shape);
  const View layout = reference::dense_layout(type_, shape);
  const reference::Tensor tensor(layout, std::min(layout.elements(), random_block_elements));
  tensor.fill_random(++seed_, low, high);
  return tensor;
}

reference::StoredMatrix RandomTensors::stored(std::string_view name, const ProblemWeights& weights,
                                              const reference::Shape& shape) {
  // fp8 checkpoints have f32 scales, and int4 ones those of the model's type.
  const DataType type = weights.format == WeightFormat::fp8 ? DataType::f32 : weights.type.value_or(type_);
  if (weights.format == WeightFormat::dense) {
    check_fits(context_, name, type, shape);
  } else {
    const reference::Block block = reference::block_of(weights.format, true);
    check_fits(context_, name, DataType::u8, {shape[0], shape[1], shape[2] / block.weights * block.bytes});
  }
  return reference::random_matrix({weights.format, type}, shape, ++seed_);
}

std::vector<std::int64_t> spread(std::int64_t size, std::int64_t count) {
  count = std::min(count, size);
  std::vector<std::int64_t> positions;
  for (std::int64_t i = 0; i < count; ++i) positions.push_back(i == 0 ? 0 : i * (size - 1) / (count - 1));
  return positions;
}

}  // namespace gatefold::cli
