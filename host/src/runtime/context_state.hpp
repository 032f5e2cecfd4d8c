// What the streams of one context share. Every member function is safe to call from any thread.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "dispatch/tuning_table.hpp"
#include "gatefold/context.hpp"
#include "runtime/cl.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/program.hpp"

namespace gatefold::detail {

class ContextState {
 public:
  ContextState(cl::Context context, cl::Device device);

  [[nodiscard]] const cl::Context& context() const { return context_; }
  [[nodiscard]] const cl::Device& device() const { return device_; }
  [[nodiscard]] const DeviceInfo& info() const { return info_; }
  /// The same, with no more local memory than the driver reports. None of Hopper's own tiles fits that.
  [[nodiscard]] const DeviceInfo& documented_info() const { return documented_info_; }
  [[nodiscard]] const TuningTable& tuning() const { return tuning_; }
  /// How often a work-group polls for another before it gives up.
  [[nodiscard]] int spin_limit() const { return wait_limit_; }
  [[nodiscard]] Statistics statistics() const;

  /// Built on first use. Different programs build in parallel.
  cl::Program program(const Program& wanted);

  /// `what` names the memory if the device cannot give that much.
  cl::Buffer allocate(Index bytes, std::string_view what);

  /// Why a back end failed its known-answer test, or an empty string. `test` runs the first time only.
  std::string probe_result(Backend backend, const std::function<std::string()>& test);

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
  void store_cached(const std::string& key, const cl::Program& built);

  cl::Context context_;
  cl::Device device_;
  DeviceInfo info_;
  DeviceInfo documented_info_;
  TuningTable tuning_;
  DiskCache disk_cache_;
  bool logs_;
  int wait_limit_;

  std::mutex programs_mutex_;
  std::unordered_map<Program, Lazy<cl::Program>, ProgramHash> programs_;
  std::array<Lazy<std::string>, all_backends.size()> probes_;
  std::atomic<Index> programs_compiled_ = 0;
  std::atomic<Index> programs_from_cache_ = 0;
  std::atomic<Index> allocations_ = 0;
};

}  // namespace gatefold::detail
