#include "described.hpp"

namespace gatefold::test {
namespace {

using detail::Index;
using detail::kibibyte;
using enum Backend;

struct Limits {
  int compute_units, clock_mhz, work_group_size;
  Index local_kibibytes, argument_bytes;
};

DeviceInfo gpu(const char* name, Vendor vendor, Limits limits, std::vector<int> sub_group_sizes = {}) {
  DeviceInfo info;
  info.name = name;
  info.vendor = vendor;
  info.is_gpu = true;
  info.has_fma = vendor != Vendor::other;
  info.compute_units = limits.compute_units;
  info.clock_mhz = limits.clock_mhz;
  info.max_work_group_size = limits.work_group_size;
  info.local_memory_bytes = limits.local_kibibytes * kibibyte;
  info.max_allocation_bytes = 1024 * detail::mebibyte;
  info.max_argument_bytes = limits.argument_bytes;
  info.sub_group_sizes = std::move(sub_group_sizes);
  return info;
}

Described intel(const char* name, Limits limits, std::vector<int> sub_group_sizes, bool xmx,
                std::string_view target = {}) {
  Described device{gpu(name, Vendor::intel, limits, std::move(sub_group_sizes)), {portable, intel_subgroup}, target};
  device.info.intel_sub_groups = true;
  device.info.intel_xmx = xmx;
  if (xmx) device.backends.push_back(intel_xmx);
  return device;
}

Described nvidia(const char* name, int sm, int compute_units, std::vector<Backend> backends,
                 std::string_view target = {}) {
  Described device{gpu(name, Vendor::nvidia, {compute_units, 1700, 1024, 48, 4352}, {32}), std::move(backends), target};
  device.info.nvidia_sm = sm;
  device.info.local_memory_bytes = detail::usable_local_memory_bytes(device.info);
  return device;
}

// AMD's driver names a GPU by its instruction set, and on RDNA counts pairs of compute units.
Described amd(const char* name, int compute_units, int clock_mhz, std::vector<Backend> backends,
              std::string_view target = {}) {
  const int wave = std::string_view(name).starts_with("gfx9") ? 64 : 32;
  Described device{gpu(name, Vendor::amd, {compute_units, clock_mhz, 256, 64, 1024}, {wave}), std::move(backends),
                   target};
  device.info.platform = "AMD Accelerated Parallel Processing";
  device.info.shares_host_memory = device.info.name == "gfx1103";
  device.info.opencl_c_version = 200;
  device.info.device_atomics = true;
  return device;
}

Described processor(const char* name, int compute_units, int vector_width, Index local_kibibytes) {
  Described device{gpu(name, Vendor::other, {compute_units, 3000, 4096, local_kibibytes, 1024}), {portable, cpu}};
  device.info.is_gpu = false;
  device.info.float_vector_width = vector_width;
  return device;
}

}  // namespace

const std::vector<Described>& described_devices() {
  static const std::vector<Described> devices{
      intel("Tiger Lake", {96, 1300, 512, 64, 2048}, {8, 16, 32}, false, "tgllp"),
      intel("Meteor Lake", {128, 2250, 1024, 64, 2048}, {8, 16, 32}, false),
      intel("Arc A770", {512, 2400, 1024, 64, 2048}, {8, 16, 32}, true, "dg2"),
      intel("Battlemage", {160, 2850, 1024, 128, 2048}, {16, 32}, true),
      intel("Ponte Vecchio", {512, 1600, 1024, 128, 2048}, {16, 32}, true, "pvc"),
      amd("gfx1030", 30, 2475, {portable}, "gfx1030"),                 // RX 6800
      amd("gfx1100", 48, 2371, {portable, amd_wmma}, "gfx1100"),       // RX 7900 XTX
      amd("gfx1103", 6, 2700, {portable, amd_wmma}),                   // Radeon 780M
      amd("gfx1201", 28, 2070, {portable, amd_wmma}, "gfx1201"),       // RX 9070
      amd("gfx942:sramecc+:xnack-", 304, 2100, {portable}, "gfx942"),  // MI300X
      {gpu("AMD Radeon 780M Graphics (radeonsi, gfx1103, LLVM 19.1.7, DRM 3.61)", Vendor::amd,
           {12, 2700, 1024, 64, 4096}),
       {portable}},
      {gpu("Mali", Vendor::other, {10, 850, 512, 32, 1024}), {portable}},
      {gpu("Adreno", Vendor::other, {6, 1, 1024, 32, 1024}), {portable}},
      {gpu("Apple", Vendor::other, {10, 1000, 256, 32, 4096}), {portable}},
      {gpu("A small mobile GPU", Vendor::other, {1, 0, 64, 16, 1024}), {portable}},
      nvidia("Pascal", 61, 28, {portable}),
      nvidia("Volta", 70, 80, {portable}),
      nvidia("Turing", 75, 40, {portable}),
      nvidia("Ampere A100", 80, 108, {portable, nvidia_mma}),
      nvidia("Ampere GeForce", 86, 82, {portable, nvidia_mma}, "sm_86"),
      nvidia("Ada", 89, 128, {portable, nvidia_mma}),
      nvidia("Hopper", 90, 132, {portable, nvidia_mma, nvidia_wgmma}, "sm_90a"),
      nvidia("Blackwell B200", 100, 148, {portable, nvidia_mma}),
      nvidia("Blackwell GeForce", 120, 170, {portable, nvidia_mma}),
      processor("AVX-512 CPU", 64, 16, 1024),
      processor("AVX2 CPU", 8, 8, 32),
      processor("NEON CPU", 4, 4, 32)};
  return devices;
}

Backend packing_backend(DataType type, const DeviceInfo& device) {
  return detail::packing_backends({.type = type}, device).at(0);
}

}  // namespace gatefold::test
