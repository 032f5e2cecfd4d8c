// kernels/backend/intel_xmx.cl

#include "select/backends.hpp"

namespace gatefold::detail {

const BackendTraits& intel_xmx_traits() {
  static const BackendTraits traits = [] {
    BackendTraits row = portable_traits();
    row.name = "intel-xmx";
    row.lacks = [](const DeviceInfo&) -> std::string_view { return "this release has no XMX kernels"; };
    return row;
  }();
  return traits;
}

}  // namespace gatefold::detail
