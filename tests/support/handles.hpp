// OpenCL objects that a test makes itself, as an application would.
#pragma once

#include <memory>
#include <type_traits>

#include "support/environment.hpp"

namespace gatefold::test {

template <class Object>
using Owned = std::shared_ptr<std::remove_pointer_t<Object>>;

/// Calls a `clCreate...` function, whose last argument is the status.
template <class Object, class Create, class... Arguments>
Owned<Object> create(cl_int(CL_API_CALL* release)(Object), Create make, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Object object = make(arguments..., &status);
  check_status(status);
  return {object, release};
}

inline Owned<cl_event> own(cl_event event) { return {event, clReleaseEvent}; }

/// Holds back whatever waits for it until `open`, or until its end, so that a failing test leaves no queue stuck.
class Gate {
 public:
  explicit Gate(const Context& context) : event_(create(clReleaseEvent, clCreateUserEvent, context.get())) {}
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { open(); }

  [[nodiscard]] cl_event get() const { return event_.get(); }
  void open() {
    if (!is_open_) clSetUserEventStatus(get(), CL_COMPLETE);
    is_open_ = true;
  }

 private:
  Owned<cl_event> event_;
  bool is_open_ = false;
};

}  // namespace gatefold::test
