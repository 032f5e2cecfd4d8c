// A layer between this program and OpenCL, which counts references, fails calls and changes a device's answers.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "gatefold/opencl.h"

namespace gatefold::test {

/// References that this process made or retained, less those that it released.
std::int64_t held_references();

/// While it lives, one OpenCL call of this thread does not reach the driver, and gives `CL_OUT_OF_HOST_MEMORY`.
/// Retaining and releasing never fail.
class InjectedFailure {
 public:
  explicit InjectedFailure(std::int64_t calls_before);
  InjectedFailure(const InjectedFailure&) = delete;
  InjectedFailure& operator=(const InjectedFailure&) = delete;
  ~InjectedFailure();

  /// Counts a call, and says whether it is the one.
  bool strikes(const char* name);

  std::string function;  ///< Empty until the call is reached.

 private:
  std::int64_t calls_before_;
};

/// While it lives, this thread gets another answer to one query of a platform, device, buffer or kernel's work-group.
class Disguise {
 public:
  Disguise(cl_device_info query, const void* answer, std::size_t bytes);
  template <class Value>
  Disguise(cl_device_info query, const Value& answer) : Disguise(query, &answer, sizeof answer) {}
  Disguise(const Disguise&) = delete;
  Disguise& operator=(const Disguise&) = delete;
  ~Disguise();

 private:
  cl_device_info query_;
};

/// If set, this thread's builds call it first with their source and options. A status stands in for the driver's.
inline thread_local std::function<std::optional<cl_int>(const std::string&, const std::string&)> before_build;

/// If set, this thread's next `clGetPlatformIDs` ends OCL_ICD_FILENAMES at its first colon, as Khronos's loader does.
inline thread_local bool cuts_driver_list = false;

/// The largest work-group that this thread has launched.
inline thread_local std::size_t largest_work_group = 0;

}  // namespace gatefold::test
