// Device copies of host tensors, guard regions included.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/handles.hpp"
#include "support/operands.hpp"

namespace gatefold::test {

/// The host's tensors keep what the device held before a call, so a comparison shows every byte that it changed.
class Mirror {
 public:
  explicit Mirror(Stream& stream) : stream_(stream) {}

  /// Later uploads go into `pool`, from byte `first` on: as views with large offsets, or as sub-buffers.
  void use_pool(const Buffer& pool, std::size_t first, bool sub_buffers);

  /// Uploads the tensor's memory on first use.
  View view(const Tensor& tensor);
  reference::Uploader uploader() {
    return [this](const Tensor& tensor) { return view(tensor); };
  }
  /// The tensor as the device holds it now. Windows on one memory share one download until `forget_downloads`.
  Tensor fetch(const Tensor& tensor);
  void forget_downloads();
  /// Describes the first change outside `outputs`. Empty if there is none.
  std::string stray_write(const std::vector<Tensor>& outputs);

  /// Uploads a tensor's memory again.
  void restore(const Tensor& tensor);
  /// Poisons every copy now, and enqueues writes that restore them after `gate`.
  Owned<cl_event> restore_all_after(cl_event gate);

 private:
  struct Copy {
    Tensor host;
    Owned<cl_mem> buffer;
    std::size_t origin = 0;  ///< Bytes.
    Tensor downloaded{};
  };

  Copy& copy_of(const Tensor& tensor);
  Copy allocate(const Tensor& tensor);
  void write(const Copy& copy, std::span<const std::byte> bytes);

  Stream& stream_;
  std::map<const std::byte*, Copy> copies_;
  Buffer pool_;
  std::size_t pool_used_ = 0;
  bool sub_buffers_ = false;
};

}  // namespace gatefold::test
