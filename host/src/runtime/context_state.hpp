// What the streams of one context share. Every member function is safe to call from any thread.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "gatefold/context.hpp"
#include "runtime/cl.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/program.hpp"

namespace gatefold::detail {

/// What the layers above read when a context is made.
struct Settings;

class ContextState {
 public:
  ContextState(cl::Context context, cl::Device device, DeviceInfo info, std::shared_ptr<const Settings> settings);

  [[nodiscard]] const cl::Context& context() const { return context_; }
  [[nodiscard]] const cl::Device& device() const { return device_; }
  [[nodiscard]] const DeviceInfo& info() const { return info_; }
  [[nodiscard]] const Settings& settings() const { return *settings_; }
  [[nodiscard]] Statistics statistics() const;

  /// Built on first use. Different programs build in parallel.
  cl::Program program(const Program& wanted);

  /// `what` names the memory if the device cannot give that much.
  cl::Buffer allocate(Index bytes, std::string_view what);

  /// Why a known-answer test failed, or an empty string. `name` is a string literal. `test` throws `Error` to fail,
  /// and runs the first time only.
  std::string known_answer(std::string_view name, const std::function<void()>& test);

  [[nodiscard]] bool logs() const { return logs_; }
  /// One line on standard error, if `GATEFOLD_LOG` asks for it.
  void log(std::string_view message) const;

 private:
  /// Computed by the first thread that asks. If that throws, the next tries again.
  template <class Value>
  class Lazy {
   public:
    template <class Compute>
    Value get(const Compute& compute) {
      const std::lock_guard lock(mutex_);
      if (!value_) value_ = compute();
      return *value_;
    }

   private:
    std::mutex mutex_;
    std::optional<Value> value_;
  };

  cl::Program build(const Program& wanted);
  std::optional<cl::Program> load_cached(const std::string& key, const std::string& options);
  void store_cached(const std::string& key, cl::Program& built);

  cl::Context context_;
  cl::Device device_;
  DeviceInfo info_;
  std::shared_ptr<const Settings> settings_;
  DiskCache disk_cache_;
  bool logs_;

  std::mutex slots_mutex_;
  std::unordered_map<Program, Lazy<cl::Program>, ProgramHash> programs_;
  std::map<std::string_view, Lazy<std::string>> known_answers_;
  std::atomic<Index> programs_compiled_ = 0;
  std::atomic<Index> programs_from_cache_ = 0;
  std::atomic<Index> allocations_ = 0;
};

}  // namespace gatefold::detail
