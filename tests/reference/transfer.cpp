#include "reference/transfer.hpp"

#include <algorithm>
#include <string>

#include "gatefold/error.hpp"

namespace gatefold::reference {
namespace {

void check_copy(cl_int status) {
  if (status != CL_SUCCESS) throw DeviceError("copying a tensor failed with OpenCL error " + std::to_string(status));
}

}  // namespace

void repeat(Stream& stream, cl_mem buffer, std::size_t filled, std::size_t total) {
  for (; filled < total; filled *= 2) {
    check_copy(clEnqueueCopyBuffer(stream.get(), buffer, buffer, 0, filled, std::min(filled, total - filled), 0,
                                   nullptr, nullptr));
    stream.finish();
  }
}

DeviceTensor upload(Stream& stream, const Tensor& tensor) {
  const std::span<const std::byte> block = tensor.bytes();
  const auto total = static_cast<std::size_t>(extent(tensor.view()) * size_of(tensor.type()));
  if (block.empty()) return {{}, tensor.view()};
  if (total <= block.size()) {
    const Buffer buffer(stream.context(), block);
    return {buffer, tensor.view(buffer)};
  }
  const Buffer buffer(stream.context(), total);
  stream.write(buffer, block);
  repeat(stream, buffer.get(), block.size(), total);
  return {buffer, tensor.view(buffer)};
}

Tensor download(Stream& stream, const View& view) {
  View layout = view;
  layout.offset = 0;
  const Tensor tensor(layout, extent(layout));
  stream.finish();
  if (!tensor.bytes().empty()) {
    check_copy(clEnqueueReadBuffer(stream.get(), view.buffer, CL_TRUE, view.offset * size_of(view.type),
                                   tensor.bytes().size(), tensor.bytes().data(), 0, nullptr, nullptr));
  }
  return tensor;
}

gatefold::Recurrent pack(Stream& stream, Cell cell, std::span<const gatefold::CellWeights> weights,
                         const RecurrentOptions& options) {
  if (cell == Cell::gru) return Gru(stream, weights, options);
  if (cell == Cell::lstm) return Lstm(stream, weights, options);
  return Rnn(stream, weights, options);
}

}  // namespace gatefold::reference
