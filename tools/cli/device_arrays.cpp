#include "device_arrays.hpp"

#include "refuse.hpp"

namespace gatefold::cli {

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
