#include "runtime/context_state.hpp"

#include <cstdio>

#include "refuse.hpp"
#include "runtime/drivers.hpp"
#include "runtime/environment.hpp"
#include "runtime/files.hpp"
#include "runtime/source.hpp"

namespace gatefold::detail {
namespace {

std::string build_options(const Program& program, const DeviceInfo& device) {
  const int version = program.newest_language ? device.opencl_c_version : 120;
  std::string options = fmt::format("-cl-std=CL{}.{} -w", version / 100, version / 10 % 10);
  if (program.register_limit > 0) options += fmt::format(" -cl-nv-maxrregcount={}", program.register_limit);
  if (has_short_offsets(device) && addressable_bytes(device) > short_offset_bytes) {
    options += " -cl-intel-greater-than-4GB-buffer-required";
  }
  return options;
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

// A compiler that runs out of memory throws through its driver's C code, which then keeps the program locked. Releasing
// it would never return, so it is leaked.
template <class Work>
auto in_compiler(cl::Program& program, const Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    program() = nullptr;
    throw DeviceError("the driver's compiler ran out of memory");
  }
}

// The bindings' own build() asks for the log too, and then reports that query's failure in place of the build's.
void build_for(const cl::Device& device, cl::Program& program, const std::string& options) {
  const auto build = [&] { return clBuildProgram(program.get(), 1, &device(), options.c_str(), nullptr, nullptr); };
  check(in_compiler(program, build), "clBuildProgram");
}

std::string build_log(const cl::Device& device, const cl::Program& program) {
  try {
    return program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device);
  } catch (const cl::Error&) {
    return "The driver has no log of it.";
  }
}

}  // namespace

ContextState::ContextState(cl::Context context, cl::Device device, DeviceInfo info,
                           std::shared_ptr<const Settings> settings)
    : context_(std::move(context)),
      device_(std::move(device)),
      info_(std::move(info)),
      settings_(std::move(settings)),
      logs_(environment("GATEFOLD_LOG").value_or("0") != "0") {}

Statistics ContextState::statistics() const { return {programs_compiled_, programs_from_cache_, allocations_}; }

cl::Program ContextState::program(const Program& wanted) {
  std::unique_lock lock(slots_mutex_);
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

std::string ContextState::known_answer(std::string_view name, const std::function<void()>& test) {
  std::unique_lock lock(slots_mutex_);
  Lazy<std::string>& slot = known_answers_[name];
  lock.unlock();
  return slot.get([&]() -> std::string {
    try {
      translating_errors(test);
      return {};
    } catch (const Error& error) {
      return fmt::format("it failed its known-answer test: {}", error.what());
    }
  });
}

void ContextState::log(std::string_view message) const {
  // Unlike fmt::print, this does not throw when the host has closed standard error.
  if (logs_) std::fputs(fmt::format("gatefold: {}\n", message).c_str(), stderr);
}

std::optional<cl::Program> ContextState::load_cached(const std::string& key, const std::string& options) {
  const auto binary = disk_cache_.load(key);
  if (!binary) return std::nullopt;
  try {
    cl::Program loaded(context_, {device_}, {{binary->begin(), binary->end()}});
    build_for(device_, loaded, options);
    return loaded;
  } catch (const cl::Error&) {
    return std::nullopt;  // The driver no longer takes it, so it is compiled and replaced.
  }
}

void ContextState::store_cached(const std::string& key, cl::Program& built) {
  try {
    // A context may have other devices, for which nothing was built.
    for (const auto& binary : in_compiler(built, [&] { return built.getInfo<CL_PROGRAM_BINARIES>(); })) {
      if (!binary.empty()) disk_cache_.store(key, std::string(binary.begin(), binary.end()));
    }
  } catch (const cl::Error&) {
    return;  // The driver gives no binary, so the next process compiles again.
  }
}

cl::Program ContextState::build(const Program& wanted) {
  const std::string source = expand_source(wanted, info_);
  const std::string name =
      fmt::format("{}-{:016x}", std::filesystem::path(wanted.file).stem().string(), Hash().add(source).value());
  dump_source(name, source);

  const std::string options = build_options(wanted, info_);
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
    const std::string message = fmt::format("program {}: {}\n{}", name, describe(error), build_log(device_, built));
    if (error.err() == CL_OUT_OF_HOST_MEMORY) throw DeviceError(message);
    throw Unfit(message);
  }
  ++programs_compiled_;
  log(fmt::format("program {}: compiled", name));
  if (disk_cache_.enabled()) store_cached(key, built);
  return built;
}

}  // namespace gatefold::detail
