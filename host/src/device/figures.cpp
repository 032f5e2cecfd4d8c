#include "device/figures.hpp"

#include <algorithm>

namespace gatefold::detail {
namespace {

// All but the latencies are for one core, so that a row serves a family's small and large devices.
struct Family {
  int simd_width;
  int vector_flops_per_clock, matrix_flops_per_clock;
  double cache_bytes_per_clock, memory_bytes_per_ns, cache_bytes;
  double launch_ns, exchange_ns;
  int core_registers, item_registers, spare_registers, local_kibibytes;
  bool runs_work_groups_together;
};

// Hopper's row was measured on an H100, and the CPU's on an EPYC. The others have the arithmetic, memory, cache and
// registers of the maker's data sheet for the device named, and the cache bandwidth and latencies of the H100, rounded
// to the slow side. GeForce cards have half of the matrix rate given, which is that of their professional twins.
// RDNA 3 and 4 are credited with no dual issue, and RDNA 3 with the registers of its smaller chips.
// Spare registers are what the makers' offline compilers were seen to need.
// clang-format off
//                            SIMD  vector matrix  cache  memory  cache   launch exchange registers     spare local together
constexpr Family turing       {32,  128,   0,      12.8,  12,     70e3,   3000,  1500,    65536,  255,  0,  64,   true};   // RTX 2080
constexpr Family ampere_a100  {32,  128,   2048,   25.6,  14.4,   250e3,  3000,  1000,    65536,  255,  0,  164,  true};   // A100
constexpr Family ampere       {32,  256,   1024,   25.6,  11.4,   73e3,   3000,  1000,    65536,  255,  0,  100,  true};   // RTX 3090
constexpr Family ada          {32,  256,   1024,   16,    7.9,    560e3,  3000,  1000,    65536,  255,  0,  100,  true};   // RTX 4090
constexpr Family hopper       {32,  256,   4096,   25.6,  22.81,  250e3,  3000,  940,     65536,  255,  0,  228,  true};   // H100
constexpr Family blackwell    {32,  256,   1024,   16,    10.5,   560e3,  3000,  1000,    65536,  255,  0,  100,  true};   // RTX 5090
constexpr Family gcn          {64,  128,   0,      12.8,  7.1,    56e3,   5000,  2000,    65536,  256,  28, 64,   true};   // RX 580
constexpr Family rdna         {32,  256,   0,      25.6,  17,     1e6,    5000,  2000,    131072, 256,  28, 128,  true};   // RX 6800
constexpr Family rdna3        {32,  256,   1024,   25.6,  20,     1e6,    5000,  2000,    131072, 256,  28, 128,  true};   // RX 7900 XTX
constexpr Family rdna3_apu    {32,  256,   1024,   25.6,  15,     170e3,  5000,  2000,    131072, 256,  28, 128,  true};   // Radeon 780M
constexpr Family rdna4        {32,  256,   2048,   25.6,  20,     1e6,    5000,  2000,    196608, 256,  28, 128,  true};   // RX 9070 XT
constexpr Family xe           {8,   256,   0,      25.6,  11,     250e3,  5000,  2000,    114688, 128,  28, 64,   true};   // Iris Xe
constexpr Family xe_xmx       {8,   256,   2048,   25.6,  17.5,   500e3,  5000,  2000,    131072, 256,  52, 128,  true};   // Arc A770
constexpr Family unknown_gpu  {32,  128,   0,      12.8,  4,      64e3,   10000, 10000,   16384,  128,  0,  0,    false};
constexpr Family processor    {1,   4,     0,      16,    0.44,   8e6,    8000,  10000,   512,    128,  0,  0,    false};  // See below
// clang-format on

Family family_of(const DeviceInfo& device) {
  const int sm = device.nvidia_sm;
  if (!device.is_gpu) return processor;
  if (sm >= 120) return blackwell;
  if (sm >= 90) return hopper;
  if (sm == 89) return ada;
  if (sm > 80) return ampere;
  if (sm > 0) return sm == 80 ? ampere_a100 : turing;
  if (is_intel_gpu(device)) return device.intel_xmx ? xe_xmx : xe;
  if (wmma_generation(device) == 4) return rdna4;
  if (wmma_generation(device) == 3) return device.shares_host_memory ? rdna3_apu : rdna3;
  // Only AMD's own driver tells the wavefront's width. On RDNA it counts pairs of compute units.
  if (device.vendor == Vendor::amd && !device.sub_group_sizes.empty())
    return device.sub_group_sizes[0] == 32 ? rdna : gcn;
  return unknown_gpu;
}

}  // namespace

Figures figures_of(const DeviceInfo& device) {
  Family family = family_of(device);
  int cores = device.compute_units;
  if (!device.is_gpu) {
    // A CPU's row is for each lane of its vectors.
    family.vector_flops_per_clock *= device.float_vector_width;
    family.memory_bytes_per_ns *= device.float_vector_width;
  }
  if (is_intel_gpu(device)) {
    // Intel counts EUs, which are as wide as the narrowest sub-group.
    family.simd_width = std::max(intel_sub_group_size(device), family.simd_width);
    cores = std::max(2 * cores * family.simd_width / family.vector_flops_per_clock, 1);
  }
  // Some drivers report a clock of 0 or 1.
  const double clocks_per_ns = std::max(device.clock_mhz, device.is_gpu ? 500 : 2000) / 1000.0;
  return {.cores = cores,
          .simd_width = family.simd_width,
          .vector_flops_per_ns = family.vector_flops_per_clock * clocks_per_ns,
          .matrix_flops_per_ns = family.matrix_flops_per_clock * clocks_per_ns,
          .cache_bytes_per_ns = family.cache_bytes_per_clock * clocks_per_ns,
          .memory_bytes_per_ns = family.memory_bytes_per_ns * cores,
          .cache_bytes = family.cache_bytes * cores,
          .launch_ns = family.launch_ns,
          .exchange_ns = family.exchange_ns,
          .core_registers = family.core_registers,
          .item_registers = family.item_registers,
          .spare_registers = family.spare_registers,
          .core_local_bytes = std::max(family.local_kibibytes * kibibyte, device.local_memory_bytes),
          .runs_work_groups_together = family.runs_work_groups_together};
}

int intel_sub_group_size(const DeviceInfo& device) {
  for (const int size : {8, 16, 32}) {
    if (std::ranges::count(device.sub_group_sizes, size) > 0) return size;
  }
  return 0;
}

}  // namespace gatefold::detail
