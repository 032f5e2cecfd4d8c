// gatefold._core: errors, devices, streams and buffers. The Python files beside it are the public face.
#include <nanobind/ndarray.h>

#include "invocation.hpp"

namespace gatefold::python {
namespace {

using Bytes = nb::ndarray<std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using ConstBytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void bind_errors(nb::module_& module) {
  const nb::exception<Error> error(module, "Error");
  const nb::exception<InvalidArgument> invalid(module, "InvalidArgument",
                                               nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  const nb::exception<DeviceError> failed(module, "DeviceError", nb::make_tuple(error, nb::handle(PyExc_RuntimeError)));
}

SharedStream* open_stream(const std::string& device) {
  refuse_after_fork();
  const nb::gil_scoped_release released;
  return new SharedStream(Stream(Context(device)));
}

/// On a pyopencl queue, or a new one for None, and in another stream's context, or a new one for None.
SharedStream* adopt_stream(nb::handle queue, const SharedStream* other) {
  refuse_after_fork();
  const Context context = other != nullptr ? other->context()
                                           : Context(handle_of<cl_context>(queue.attr("context")),
                                                     handle_of<cl_device_id>(queue.attr("device")));
  return new SharedStream(queue.is_none() ? Stream(context) : Stream(context, handle_of<cl_command_queue>(queue)));
}

Buffer make_buffer(SharedStream& shared, std::size_t bytes, const std::optional<ConstBytes>& contents) {
  Buffer buffer;
  shared.use([&](Stream& stream) {
    buffer = contents ? Buffer(stream.context(), std::as_bytes(std::span(contents->data(), contents->size())))
                      : Buffer(stream.context(), bytes);
  });
  return buffer;
}

void read_buffer(SharedStream& shared, const Buffer& source, const Bytes& destination) {
  const auto bytes = std::as_writable_bytes(std::span(destination.data(), destination.size()));
  shared.use([&](Stream& stream) { stream.read(source, bytes); });
}

std::vector<std::string> device_names() {
  refuse_after_fork();
  std::vector<std::string> names;
  for (const DeviceInfo& device : list_devices()) names.push_back(device.name);
  return names;
}

void bind_streams(nb::module_& module) {
  nb::class_<Buffer>(module, "Buffer").def_prop_ro("int_ptr", [](const Buffer& buffer) {
    return reinterpret_cast<std::uintptr_t>(buffer.get());
  });
  nb::class_<SharedStream>(module, "Stream")
      .def_static("open", open_stream)
      .def_static("adopt", adopt_stream, nb::arg().none(), nb::arg().none())
      .def_prop_ro("device", [](const SharedStream& shared) { return shared.context().device().name; })
      .def("buffer", make_buffer, nb::arg(), nb::arg().none())
      .def("read", read_buffer, nb::arg(), nb::arg().noconvert())
      .def("finish", [](SharedStream& shared) { shared.use(&Stream::finish); });
  module.def("devices", device_names);
  module.def("note_fork", note_fork);
}

}  // namespace
}  // namespace gatefold::python

NB_MODULE(_core, module) {
  using namespace gatefold::python;
  nb::set_leak_warnings(false);  // PyTorch and pytest keep objects alive past the interpreter's end.
  bind_errors(module);
  bind_streams(module);
  bind_recurrent(module);
  bind_products(module);
}
