#include "support/mirror.hpp"

#include <algorithm>

#include "reference/transfer.hpp"

namespace gatefold::test {

void Mirror::use_pool(const Buffer& pool, std::size_t first, bool sub_buffers) {
  pool_ = pool;
  pool_used_ = first;
  sub_buffers_ = sub_buffers;
}

Mirror::Copy Mirror::allocate(const Tensor& tensor) {
  constexpr std::size_t page = 4096;  // Enough for any device's CL_DEVICE_MEM_BASE_ADDR_ALIGN.
  const cl_buffer_region region{pool_used_, tensor.bytes().size()};
  pool_used_ += (region.size / page + 1) * page;
  if (pool_.get() != nullptr && !sub_buffers_) return {tensor, {pool_.get(), [](cl_mem) {}}, region.origin};

  if (sub_buffers_)
    return {tensor,
            create(clReleaseMemObject, clCreateSubBuffer, pool_.get(), 0, CL_BUFFER_CREATE_TYPE_REGION, &region)};
  return {tensor,
          create(clReleaseMemObject, clCreateBuffer, stream_.context().get(), CL_MEM_READ_WRITE, region.size, nullptr)};
}

Mirror::Copy& Mirror::copy_of(const Tensor& tensor) {
  auto found = copies_.find(tensor.bytes().data());
  if (found == copies_.end()) {
    found = copies_.emplace(tensor.bytes().data(), allocate(tensor)).first;
    write(found->second, tensor.bytes());
  }
  return found->second;
}

void Mirror::write(const Copy& copy, std::span<const std::byte> bytes) {
  check_status(clEnqueueWriteBuffer(stream_.get(), copy.buffer.get(), CL_FALSE, copy.origin, bytes.size(), bytes.data(),
                                    0, nullptr, nullptr));
  stream_.finish();
}

View Mirror::view(const Tensor& tensor) {
  if (tensor.bytes().empty()) return tensor.view();
  const Copy& copy = copy_of(tensor);
  View result = tensor.view(copy.buffer.get());
  result.offset += static_cast<std::int64_t>(copy.origin) / size_of(tensor.type());
  return result;
}

Tensor Mirror::fetch(const Tensor& tensor) {
  Copy& copy = copy_of(tensor);
  if (!copy.downloaded.present()) {
    const auto stored = std::ssize(tensor.bytes()) / size_of(tensor.type());
    copy.downloaded =
        reference::download(stream_, view(tensor.with_layout(reference::dense_layout(tensor.type(), {stored}))));
  }
  return copy.downloaded.with_layout(tensor.view());
}

void Mirror::forget_downloads() {
  for (auto& entry : copies_) entry.second.downloaded = {};
}

std::string Mirror::stray_write(const std::vector<Tensor>& outputs) {
  // Undoing the allowed changes in the downloads leaves only the others.
  for (const Tensor& output : outputs) fetch(output).assign_bits(output.bits());
  std::string fault;
  for (const auto& entry : copies_) {
    const Tensor& host = entry.second.host;
    const std::span<const std::byte> before = host.bytes();
    const auto changed = std::mismatch(before.begin(), before.end(), fetch(host).bytes().begin()).first;
    if (changed == before.end()) continue;
    const View layout = host.view();
    fault = text("stray write to element ", (changed - before.begin()) / size_of(host.type()), " of the buffer of ",
                 to_string(host.type()), " sizes ", layout.sizes[0], ' ', layout.sizes[1], ' ', layout.sizes[2],
                 ", strides ", layout.strides[0], ' ', layout.strides[1], ' ', layout.strides[2], ", offset ",
                 layout.offset);
  }
  forget_downloads();
  return fault;
}

void Mirror::restore(const Tensor& tensor) { write(copy_of(tensor), tensor.bytes()); }

Owned<cl_event> Mirror::restore_all_after(cl_event gate) {
  for (const auto& entry : copies_) {
    const Tensor spoilt = entry.second.host.clone();
    poison(spoilt.bytes());
    write(entry.second, spoilt.bytes());
  }
  for (const auto& [bytes, copy] : copies_) {
    check_status(clEnqueueWriteBuffer(stream_.get(), copy.buffer.get(), CL_FALSE, copy.origin, copy.host.bytes().size(),
                                      bytes, 1, &gate, nullptr));
  }
  cl_event restored = nullptr;
  check_status(clEnqueueMarkerWithWaitList(stream_.get(), 0, nullptr, &restored));
  check_status(clFlush(stream_.get()));
  return own(restored);
}

}  // namespace gatefold::test
