// One call from Python: its arguments as the library's views, and its run without the GIL.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/refuse.hpp"
#include "gatefold/gatefold.hpp"

namespace gatefold::python {

namespace nb = nanobind;
using checkpoint::refuse;

/// A stream that Python's threads take turns at.
class SharedStream {
 public:
  explicit SharedStream(Stream stream);

  /// Runs `work` without the GIL.
  void use(const std::function<void(Stream&)>& work);

  [[nodiscard]] const Context& context() const { return stream_.context(); }
  [[nodiscard]] bool in_order() const { return in_order_; }
  /// Whether the stream's next command is sure to follow this event.
  [[nodiscard]] bool follows(cl_event event) const;

 private:
  Stream stream_;
  bool in_order_;
  std::mutex mutex_;
};

/// Drivers lose their threads in a `fork`, so a call in the child would hang.
void refuse_after_fork();
void note_fork();

/// From a NumPy dtype.
DataType type_of(nb::handle dtype);

void* pointer_of(nb::handle object);

/// The OpenCL handle behind a pyopencl object or a `Buffer`.
template <class Handle>
Handle handle_of(nb::handle object) {
  return static_cast<Handle>(pointer_of(object));
}

/// Host arrays are copied by the methods of `gatefold.Stream`, which knows NumPy and PyTorch.
class Invocation {
 public:
  explicit Invocation(nb::handle stream);

  /// None gives an absent view.
  View input(nb::handle array);
  /// `keeps` says that the call leaves some elements as they were.
  View output(nb::handle array, bool keeps);

  /// Runs `work` without the GIL, and then brings back the outputs that belong on the host.
  void run(const std::function<void(Stream&, const Call&)>& work);

  /// Makes an object that packs weights, and waits for that, so that any stream may use it.
  template <class Pack>
  auto make(const Pack& pack) {
    std::optional<std::invoke_result_t<Pack, Stream&, Call>> made;
    run_and_wait([&](Stream& stream, const Call& call) { made.emplace(pack(stream, call)); });
    return *made;
  }
  void run_and_wait(const std::function<void(Stream&, const Call&)>& work);

 private:
  View view_of(nb::handle array);

  nb::handle stream_;
  SharedStream& native_;
  std::vector<nb::object> held_;  ///< Buffers and events, which another thread might drop meanwhile
  std::vector<cl_event> wait_;
  std::vector<nb::handle> watched_;                        ///< pyopencl outputs that need the call's event
  std::vector<std::pair<nb::object, nb::handle>> copies_;  ///< From the device to the host
};

/// A call's arguments by name. Each refusal names its argument.
class Fields {
 public:
  /// `values` is a dict.
  Fields(Invocation& invocation, nb::handle values) : invocation_(invocation), values_(values) {}

  /// None if it is missing.
  [[nodiscard]] nb::handle at(const char* name) const;
  /// The attributes of an object, which must be of the package's class `type`.
  [[nodiscard]] Fields of(nb::handle object, const char* type) const;
  [[nodiscard]] View input(const char* name) const;
  [[nodiscard]] View output(const char* name, bool keeps = false) const;

  template <class Value>
  [[nodiscard]] Value get(const char* name) const {
    Value value{};
    if (!nb::try_cast(at(name), value)) refuse("{} cannot be {}", name, nb::repr(at(name)).c_str());
    return value;
  }

  /// What `parse` makes of a string, or nothing for None.
  template <class Parse>
  [[nodiscard]] auto optional_word(const char* name, Parse parse) const -> std::optional<decltype(parse(""))> {
    if (at(name).is_none()) return {};
    return word(name, parse);
  }

  template <class Parse>
  [[nodiscard]] auto word(const char* name, Parse parse) const {
    const auto text = get<std::string>(name);
    return checkpoint::within(name, [&] { return parse(text); });
  }

 private:
  Invocation& invocation_;
  nb::handle values_;
};

void bind_recurrent(nb::module_& module);
void bind_products(nb::module_& module);

}  // namespace gatefold::python
