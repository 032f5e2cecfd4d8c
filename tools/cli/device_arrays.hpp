// The device buffers of one job.
#pragma once

#include <string_view>
#include <vector>

#include "reference/experts.hpp"
#include "reference/recurrent.hpp"
#include "reference/transfer.hpp"

namespace gatefold::cli {

/// Refuses, by name, an array that one buffer of the device cannot hold. Safe on sizes whose product overflows.
void check_fits(const Context& context, std::string_view name, DataType type, const reference::Shape& shape);

/// Owns the buffers behind the views that it returns.
class DeviceArrays {
 public:
  explicit DeviceArrays(Stream& stream) : stream_(&stream) {}

  /// An absent tensor gives an absent view.
  View upload(std::string_view name, const reference::Tensor& tensor);
  /// Dense and uninitialised.
  View allocate(std::string_view name, DataType type, const reference::Shape& shape);

 private:
  Stream* stream_;
  std::vector<Buffer> buffers_;
};

/// These keep no unpacked weights on the device. The first two hold only a few groups of them at a time.
PackedMatrix upload_and_pack(Stream& stream, const reference::StoredMatrix& matrix);
ExpertLayer upload_and_pack(Stream& stream, const reference::Experts& model);
Recurrent upload_and_pack(Stream& stream, reference::Cell kind, std::span<const reference::CellWeights> cells,
                          const RecurrentOptions& options);

}  // namespace gatefold::cli
