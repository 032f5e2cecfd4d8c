#include "runtime/context_state.hpp"

#include <charconv>
#include <cstdio>

#include "device/facts.hpp"
#include "gatefold/tuning.hpp"
#include "refuse.hpp"
#include "runtime/environment.hpp"
#include "runtime/files.hpp"
#include "runtime/source.hpp"

namespace gatefold::detail {
namespace {

std::string build_options(const Program& program) {
  std::string options = "-cl-std=CL1.2 -w";
  if (program.register_limit > 0) options += fmt::format(" -cl-nv-maxrregcount={}", program.register_limit);
  return options;
}

// A poll takes about 0.3 µs, so this is some tens of milliseconds.
constexpr int default_wait_limit = 100'000;
// Beyond this, the warps that wait for a polling one would take it for a hang.
constexpr int largest_wait_limit = 1'000'000;

int read_wait_limit() {
  const auto text = environment("GATEFOLD_WAIT_LIMIT");
  if (!text) return default_wait_limit;
  int limit = -1;
  const char* const end = text->data() + text->size();
  if (std::from_chars(text->data(), end, limit).ptr != end || limit < 0 || limit > largest_wait_limit) {
    refuse("GATEFOLD_WAIT_LIMIT is '{}', not a count of polls from 0 to {}", *text, largest_wait_limit);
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

void dump_source(const std::string& name, const std::string& source) {
  const auto folder = environment("GATEFOLD_DUMP_DIR");
  if (!folder) return;
  try {
    replace_file(std::filesystem::path(*folder) / (name + ".cl"), source);
  } catch (const std::filesystem::filesystem_error& error) {
    refuse("GATEFOLD_DUMP_DIR: {}", error.what());
  }
}

// The bindings' own build() asks for the log too, and then reports that query's failure in place of the build's.
void build_for(const cl::Device& device, const cl::Program& program, const std::string& options) {
  check(clBuildProgram(program.get(), 1, &device(), options.c_str(), nullptr, nullptr), "clBuildProgram");
}

std::string build_log(const cl::Device& device, const cl::Program& program) {
  try {
    return program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device);
  } catch (const cl::Error&) {
    return "The driver has no log of it.";
  }
}

}  // namespace

ContextState::ContextState(cl::Context context, cl::Device device)
    : context_(std::move(context)),
      device_(std::move(device)),
      info_(read_device_info(device_)),
      documented_info_(documented(info_, device_)),
      tuning_(load_tuning(info_)),
      logs_(environment("GATEFOLD_LOG").value_or("0") != "0"),
      wait_limit_(read_wait_limit()) {}

Statistics ContextState::statistics() const { return {programs_compiled_, programs_from_cache_, allocations_}; }

cl::Program ContextState::program(const Program& wanted) {
  std::unique_lock lock(programs_mutex_);
  Lazy<cl::Program>& slot = programs_[wanted];
  lock.unlock();
  return slot.get([&] { return build(wanted); });
}

cl::Buffer ContextState::allocate(Index bytes, std::string_view what) {
  if (bytes > info_.max_allocation_bytes) {
    refuse("{} would take {} bytes, more than the device's largest allocation ({})", what, bytes,
           info_.max_allocation_bytes);
  }
  cl::Buffer buffer(context_, CL_MEM_READ_WRITE, static_cast<std::size_t>(bytes));
  ++allocations_;
  return buffer;
}

std::string ContextState::probe_result(Backend backend, const std::function<std::string()>& test) {
  return probes_.at(static_cast<std::size_t>(backend)).get(test);
}

void ContextState::log(std::string_view message) const {
  // Unlike fmt::print, this does not throw when the host has closed standard error.
  if (logs_) std::fputs(fmt::format("gatefold: {}\n", message).c_str(), stderr);
}

std::optional<cl::Program> ContextState::load_cached(const std::string& key, const std::string& options) {
  const auto binary = disk_cache_.load(key);
  if (!binary) return std::nullopt;
  try {
    const cl::Program loaded(context_, {device_}, {{binary->begin(), binary->end()}});
    build_for(device_, loaded, options);
    return loaded;
  } catch (const cl::Error&) {
    return std::nullopt;  // The driver no longer takes it, so it is compiled and replaced.
  }
}

void ContextState::store_cached(const std::string& key, const cl::Program& built) {
  try {
    // A context may have other devices, for which nothing was built.
    for (const auto& binary : built.getInfo<CL_PROGRAM_BINARIES>()) {
      if (!binary.empty()) disk_cache_.store(key, std::string(binary.begin(), binary.end()));
    }
  } catch (const cl::Error&) {
    return;  // The driver gives no binary, so the next process compiles again.
  }
}

cl::Program ContextState::build(const Program& wanted) {
  const std::string source = expand_source(wanted);
  const std::string name =
      fmt::format("{}-{:016x}", std::filesystem::path(wanted.file).stem().string(), Hash().add(source).value());
  dump_source(name, source);

  const std::string options = build_options(wanted);
  const std::string key = fmt::format("{}\n{}\n{}\n{}\n{}\n{}", info_.platform, info_.name,
                                      device_.getInfo<CL_DEVICE_VERSION>(), info_.driver, options, source);
  if (auto cached = load_cached(key, options)) {
    ++programs_from_cache_;
    log(fmt::format("program {}: from the disk cache", name));
    return *std::move(cached);
  }

  cl::Program built(context_, source);
  try {
    build_for(device_, built, options);
  } catch (const cl::Error& error) {
    throw DeviceError(fmt::format("program {}: {}\n{}", name, describe(error), build_log(device_, built)));
  }
  ++programs_compiled_;
  log(fmt::format("program {}: compiled", name));
  if (disk_cache_.enabled()) store_cached(key, built);
  return built;
}

}  // namespace gatefold::detail
