#include "support/environment.hpp"

#include <cstdlib>
#include <iostream>
#include <stdexcept>

namespace gatefold::test {

const Context& shared_context() {
  // Never destroyed: Oclgrind 21.10 corrupts the heap when it is called from a static destructor.
  static const Context* const context = [] {
    const auto* created = new Context();
    std::cout << "Device: " << created->device().name << ", driver " << created->device().driver << std::endl;
    return created;
  }();
  return *context;
}

bool runs_resident() {
  const DeviceInfo& device = shared_context().device();
  return device.is_gpu && (device.vendor == Vendor::nvidia || device.vendor == Vendor::intel ||
                           (device.vendor == Vendor::amd && !device.sub_group_sizes.empty()));
}

std::vector<Strategy> device_strategies() {
  std::vector<Strategy> strategies(all_strategies.begin(), all_strategies.end());
  if (!runs_resident()) std::erase(strategies, Strategy::resident);
  return strategies;
}

std::int64_t setting(const char* name, std::int64_t otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::stoll(value) : otherwise;
}

bool full_run() { return setting("GATEFOLD_TEST_FULL", shared_context().device().is_gpu) != 0; }

void check_status(cl_int status) {
  if (status != CL_SUCCESS) throw std::runtime_error(text("an OpenCL call of the test failed with error ", status));
}

}  // namespace gatefold::test
