// Tensors to and from a device, and weights into a layer.
#pragma once

#include "gatefold/context.hpp"
#include "reference/recurrent.hpp"

namespace gatefold::reference {

/// A tensor's copy on a device. Both members are empty for an absent tensor.
struct DeviceTensor {
  Buffer buffer;
  View view;
};

/// Copies all of the tensor's memory, repeated as far as its layout reaches. Waits for the copy.
DeviceTensor upload(Stream& stream, const Tensor& tensor);
/// The elements of a view after the stream's earlier calls. Reads only from its first element to its last.
Tensor download(Stream& stream, const View& view);

/// A `Gru`, an `Lstm` or an `Rnn`.
gatefold::Recurrent pack(Stream& stream, Cell cell, std::span<const gatefold::CellWeights> weights,
                         const RecurrentOptions& options);

/// Repeats a buffer's first `filled` bytes until there are `total`.
void repeat(Stream& stream, cl_mem buffer, std::size_t filled, std::size_t total);

}  // namespace gatefold::reference
