#include "invocation.hpp"

#include <atomic>
#include <unordered_map>

namespace gatefold::python {
namespace {

std::atomic<bool> used_driver = false;
std::atomic<bool> lost_driver = false;

/// The attributes of `pyopencl.array.Array`, which `gatefold.Array` has too. Made once, since a call reads dozens.
struct Attributes {
  static nb::handle name(const char* text) { return PyUnicode_InternFromString(text); }

  nb::handle base_data = name("base_data");
  nb::handle dtype = name("dtype");
  nb::handle events = name("events");
  nb::handle int_ptr = name("int_ptr");
  nb::handle offset = name("offset");
  nb::handle queue = name("queue");
  nb::handle shape = name("shape");
  nb::handle strides = name("strides");
  nb::handle native = name("_native");
};

const Attributes& attributes() {
  static const Attributes names;
  return names;
}

bool is_on_device(nb::handle array) { return nb::hasattr(array, attributes().base_data); }

}  // namespace

void* pointer_of(nb::handle object) {
  const nb::object number = nb::getattr(object, attributes().int_ptr, nb::none());
  if (number.is_none())
    refuse("{} is no OpenCL object; shared virtual memory is not supported", nb::repr(object).c_str());
  return PyLong_AsVoidPtr(number.ptr());
}

void refuse_after_fork() {
  if (lost_driver) {
    throw DeviceError(
        "this process was forked after OpenCL was first used, which drivers do not survive; start it with "
        "multiprocessing's 'spawn' or 'forkserver' method");
  }
  used_driver = true;
}

void note_fork() { lost_driver = used_driver.load(); }

SharedStream::SharedStream(Stream stream) : stream_(std::move(stream)) {
  cl_command_queue_properties properties = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
  clGetCommandQueueInfo(stream_.get(), CL_QUEUE_PROPERTIES, sizeof properties, &properties, nullptr);
  in_order_ = (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0;
}

void SharedStream::use(const std::function<void(Stream&)>& work) {
  refuse_after_fork();
  const nb::gil_scoped_release released;
  const std::scoped_lock turn(mutex_);
  work(stream_);
}

bool SharedStream::follows(cl_event event) const {
  cl_command_queue queue = nullptr;
  clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), &queue, nullptr);
  return in_order_ && queue == stream_.get();
}

DataType type_of(nb::handle dtype) {
  // In the order of DataType.
  static const nb::handle numbers = nb::object(nb::module_::import_("gatefold.arrays").attr("TYPE_NUMBERS")).release();
  const nb::handle number = PyDict_GetItem(numbers.ptr(), dtype.ptr());
  if (!number) refuse("the type is {}, not float32, float16, bfloat16, int32 or uint8", nb::str(dtype).c_str());
  return static_cast<DataType>(nb::cast<int>(number));
}

Invocation::Invocation(nb::handle stream)
    : stream_(stream), native_(nb::cast<SharedStream&>(stream.attr(attributes().native))) {
  refuse_after_fork();
}

View Invocation::view_of(nb::handle array) {
  const Attributes& names = attributes();
  const auto shape = nb::cast<nb::tuple>(array.attr(names.shape));
  const auto strides = nb::cast<nb::tuple>(array.attr(names.strides));
  View view;
  view.type = type_of(array.attr(names.dtype));
  view.rank = static_cast<int>(shape.size());
  if (view.rank < 1 || view.rank > View::max_rank) refuse("it has {} axes, not 1 to {}", view.rank, View::max_rank);
  const auto in_elements = [&](nb::handle value) {
    const auto bytes = nb::cast<std::int64_t>(value);
    if (bytes % size_of(view.type) != 0)
      refuse("an offset or stride of {} bytes is no whole number of elements", bytes);
    return bytes / size_of(view.type);
  };
  view.offset = in_elements(array.attr(names.offset));
  for (int axis = 0; axis < view.rank; ++axis) {
    view.sizes.at(axis) = nb::cast<std::int64_t>(shape[axis]);
    view.strides.at(axis) = in_elements(strides[axis]);
  }
  if (const nb::object& memory = held_.emplace_back(array.attr(names.base_data)); !memory.is_none()) {
    view.buffer = handle_of<cl_mem>(memory);
  }
  for (const nb::handle event : nb::getattr(array, names.events)) {
    auto* const handle = handle_of<cl_event>(event);
    if (native_.follows(handle)) continue;
    wait_.push_back(handle);
    held_.push_back(nb::borrow(event));
  }
  return view;
}

View Invocation::input(nb::handle array) {
  if (array.is_none()) return {};
  return is_on_device(array) ? view_of(array) : view_of(stream_.attr("upload")(array));
}

View Invocation::output(nb::handle array, bool keeps) {
  if (array.is_none()) return {};
  if (!is_on_device(array)) return view_of(copies_.emplace_back(stream_.attr("_stand_in")(array, keeps), array).first);
  // An event costs a flush, and later commands of the same in-order queue need none.
  const Attributes& names = attributes();
  if (nb::isinstance<nb::list>(array.attr(names.events))) {
    const nb::object queue = array.attr(names.queue);
    if (!native_.in_order() || queue.is_none() || !queue.is(stream_.attr(names.queue))) watched_.push_back(array);
  }
  return view_of(array);
}

void Invocation::run(const std::function<void(Stream&, const Call&)>& work) {
  cl_event done = nullptr;
  native_.use([&](Stream& stream) { work(stream, {.wait = wait_, .done = watched_.empty() ? nullptr : &done}); });
  if (done != nullptr) {
    const nb::object event = nb::module_::import_("pyopencl")
                                 .attr("Event")
                                 .attr("from_int_ptr")(reinterpret_cast<std::intptr_t>(done), /*retain=*/false);
    for (const nb::handle array : watched_) array.attr("add_event")(event);
  }
  for (const auto& [device, host] : copies_) device.attr("get")(host);
}

void Invocation::run_and_wait(const std::function<void(Stream&, const Call&)>& work) {
  run(work);
  native_.use(&Stream::finish);
}

nb::handle Fields::at(const char* name) const {
  // Names are literals, and making and hashing a string for each took a third of a call. The GIL guards the map.
  static std::unordered_map<const char*, nb::handle> keys;
  nb::handle& key = keys[name];
  if (!key) key = Attributes::name(name);
  PyObject* const value = PyDict_GetItem(values_.ptr(), key.ptr());
  return value != nullptr ? value : Py_None;
}

Fields Fields::of(nb::handle object, const char* type) const {
  if (!nb::isinstance(object, nb::module_::import_("gatefold").attr(type))) {
    refuse("a gatefold.{} is needed, not this {}", type, nb::inst_name(object).c_str());
  }
  return {invocation_, nb::getattr(object, "__dict__")};  // The object keeps its dict alive.
}

View Fields::input(const char* name) const {
  return checkpoint::within(name, [&] { return invocation_.input(at(name)); });
}

View Fields::output(const char* name, bool keeps) const {
  return checkpoint::within(name, [&] { return invocation_.output(at(name), keeps); });
}

}  // namespace gatefold::python
