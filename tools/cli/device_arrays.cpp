#include "device_arrays.hpp"

#include <algorithm>

#include "refuse.hpp"

namespace gatefold::cli {
namespace {

constexpr std::int64_t staged_bytes = 64 << 20;

/// Calls `pack(first, count, upload)` for each run of the groups, which take `bytes` together, and at least once.
/// What one run uploads is freed before the next.
template <class Pack>
void stage_groups(Stream& stream, std::int64_t groups, std::int64_t bytes, Pack pack) {
  const std::int64_t step = std::max<std::int64_t>(groups / (bytes / staged_bytes + 1), 1);
  for (std::int64_t first = 0; first == 0 || first < groups; first += step) {
    DeviceArrays arrays(stream);
    pack(first, std::min(step, groups - first),
         [&](const reference::Tensor& tensor) { return arrays.upload("a weight", tensor.trimmed()); });
    stream.finish();
  }
}

}  // namespace

void check_fits(const Context& context, std::string_view name, DataType type, const reference::Shape& shape) {
  double bytes = size_of(type);
  for (const std::int64_t size : shape) bytes *= static_cast<double>(size);
  const std::int64_t limit = context.device().max_allocation_bytes;
  if (bytes > static_cast<double>(limit)) {
    refuse("{} is {} {}, which is {:.0f} bytes; the device's largest buffer has {}", name, to_string(type), shape,
           bytes, limit);
  }
}

View DeviceArrays::upload(std::string_view name, const reference::Tensor& tensor) {
  if (!tensor.present()) return {};
  check_fits(stream_->context(), name, tensor.type(), tensor.shape());
  const reference::DeviceTensor copy = reference::upload(*stream_, tensor);
  buffers_.push_back(copy.buffer);
  return copy.view;
}

View DeviceArrays::allocate(std::string_view name, DataType type, const reference::Shape& shape) {
  check_fits(stream_->context(), name, type, shape);
  View view = reference::dense_layout(type, shape);
  view.buffer = buffers_.emplace_back(stream_->context(), view.elements() * size_of(type)).get();
  return view;
}

PackedMatrix upload_and_pack(Stream& stream, const reference::StoredMatrix& matrix) {
  std::optional<PackedMatrix> packed;
  stage_groups(stream, matrix.groups(), matrix.bytes(),
               [&](std::int64_t first, std::int64_t count, const reference::Uploader& upload) {
                 const StoredMatrix stored = matrix.sliced(first, count).on_device(upload);
                 if (packed) return packed->fill(stream, first, stored);
                 packed.emplace(stream, stored, matrix.groups());
               });
  return packed.value();
}

ExpertLayer upload_and_pack(Stream& stream, const reference::Experts& model) {
  std::optional<ExpertLayer> layer;
  stage_groups(stream, model.count(),
               model.gate_up.bytes() + model.gate.bytes() + model.up.bytes() + model.down.bytes(),
               [&](std::int64_t first, std::int64_t count, const reference::Uploader& upload) {
                 const ExpertWeights weights = model.weights_on_device(first, count, upload);
                 if (layer) return layer->fill(stream, first, weights);
                 layer.emplace(stream, weights, model.options_on_device(upload));
               });
  return layer.value();
}

Recurrent upload_and_pack(Stream& stream, reference::Cell kind, std::span<const reference::CellWeights> cells,
                          const RecurrentOptions& options) {
  DeviceArrays arrays(stream);
  std::vector<CellWeights> weights;
  for (const reference::CellWeights& cell : cells) {
    weights.push_back({arrays.upload("an input weight", cell.input),
                       arrays.upload("a recurrent weight", cell.recurrent), arrays.upload("a bias", cell.bias),
                       arrays.upload("a bias", cell.recurrent_bias), arrays.upload("the peepholes", cell.peepholes),
                       arrays.upload("a projection", cell.projection)});
  }
  return reference::pack(stream, kind, weights, options);
}

}  // namespace gatefold::cli
