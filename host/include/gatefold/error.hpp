// The exceptions that the library throws.
#pragma once

#include <stdexcept>

#include "gatefold/export.h"

namespace gatefold {

/// The base of every exception below.
class GATEFOLD_EXPORT Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The call broke a rule, which the message names. Nothing was enqueued.
class GATEFOLD_EXPORT InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// The OpenCL driver failed. The context and stream stay usable; the call's outputs are unspecified.
class GATEFOLD_EXPORT DeviceError : public Error {
 public:
  using Error::Error;
};

}  // namespace gatefold
