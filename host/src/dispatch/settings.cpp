#include "dispatch/settings.hpp"

#include <algorithm>
#include <charconv>

#include "device/facts.hpp"
#include "device/vendors.hpp"
#include "refuse.hpp"
#include "runtime/context_state.hpp"
#include "runtime/environment.hpp"

namespace gatefold {
namespace detail {
namespace {

// A poll takes about 0.3 µs, so this is some tens of milliseconds.
constexpr int default_spin_limit = 100'000;
// Beyond this, the warps that wait for a polling one would take it for a hang.
constexpr int largest_spin_limit = 1'000'000;

int read_spin_limit() {
  const auto text = environment("GATEFOLD_WAIT_LIMIT");
  if (!text) return default_spin_limit;
  if (*text == "off") return -1;
  int limit = -1;
  const char* const end = text->data() + text->size();
  if (std::from_chars(text->data(), end, limit).ptr != end || limit < 0 || limit > largest_spin_limit) {
    refuse("GATEFOLD_WAIT_LIMIT is '{}', not off or a count of polls from 0 to {}", *text, largest_spin_limit);
  }
  return limit;
}

DeviceInfo documented(DeviceInfo info, const cl::Device& device) {
  info.local_memory_bytes = static_cast<Index>(device.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>());
  return info;
}

TuningTable load_tuning(const DeviceInfo& device) {
  try {
    return {device, read_tuning_file(tuning_file_path()), {}};
  } catch (const InvalidArgument& error) {
    return {device, {}, error.what()};
  }
}

std::shared_ptr<ContextState> make_state(const cl::Context& context, const cl::Device& device) {
  const DeviceInfo info = read_device_info(device);
  if (!info.why_unusable.empty()) throw DeviceError(fmt::format("{} is unusable: {}", info.name, info.why_unusable));
  return std::make_shared<ContextState>(
      context, device, info,
      std::make_shared<Settings>(Settings{load_tuning(info), documented(info, device), read_spin_limit()}));
}

}  // namespace

const DeviceInfo& proven_device(const Context& context) {
  const bool doubted = is_hopper(context.device()) && !context.why_unavailable(Backend::nvidia_wgmma).empty();
  return doubted ? context.state()->settings().documented_device : context.device();
}

const DeviceInfo& device_to_prove(const Context& context, Backend backend) {
  return backend == Backend::nvidia_wgmma ? context.device() : context.state()->settings().documented_device;
}

}  // namespace detail

Context::Context(std::string_view device_choice) {
  detail::translating_errors([&] {
    const cl::Device device(find_device(device_choice).id, true);
    state_ = detail::make_state(cl::Context(device), device);
  });
}

Context::Context(cl_context context, cl_device_id device) {
  if (context == nullptr || device == nullptr)
    detail::refuse("context: the {} is null", context ? "device" : "context");
  detail::translating_errors([&] {
    const cl::Context adopted(context, true);
    const std::vector<cl::Device> devices = adopted.getInfo<CL_CONTEXT_DEVICES>();
    if (std::none_of(devices.begin(), devices.end(), [&](const cl::Device& own) { return own.get() == device; })) {
      detail::refuse("context: the device is not one of the context's");
    }
    state_ = detail::make_state(adopted, cl::Device(device, true));
  });
}

}  // namespace gatefold
