// Whatever the dispatcher may choose on a described device fits that device's limits and instruction set.
#include <algorithm>
#include <cmath>

#include "backend/streamed.hpp"
#include "catch.hpp"
#include "described.hpp"
#include "rnn/persistent.hpp"
#include "rnn/tiled.hpp"
#include "sum/arguments.h"
#include "sum/candidates.hpp"

namespace gatefold::test {
namespace {

using namespace detail;

constexpr std::array types{DataType::f32, DataType::f16, DataType::bf16};

template <class Values, class Value>
bool contains(const Values& values, Value value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

const DeviceInfo& device_named(std::string_view name) {
  const auto& devices = described_devices();
  const auto found = std::find_if(devices.begin(), devices.end(), [&](const auto& d) { return d.info.name == name; });
  REQUIRE(found != devices.end());
  return found->info;
}

RnnProblem gru_on(const DeviceInfo& device, RnnProblem problem) {
  problem.packed_for = packing_backend(problem.type, device);
  problem.upper_input = problem.hidden * problem.directions;
  return problem;
}

void check_local_memory(Index bytes, const DeviceInfo& device) {
  CHECK(bytes <= device.local_memory_bytes);
  if (device.vendor == Vendor::nvidia && device.nvidia_sm != 90) CHECK(bytes < 48 * 1024);  // The driver keeps some.
}

void check_tile(const Config& config, const Operands& operands, const Described& device) {
  CHECK(work_group_size(tile_of(config)) <= device.info.max_work_group_size);
  check_local_memory(local_bytes(tile_of(config), operands), device.info);
  if (config.backend == Backend::intel_subgroup) CHECK(contains(device.info.sub_group_sizes, config.sub_group_size));
  if (config.backend == Backend::intel_xmx) {
    // The other size compiles too, but not to the instruction.
    CHECK(config.sub_group_size == (device.info.name == "Arc A770" ? 8 : 16));
    CHECK(operands.type != DataType::f32);
  }
  // These wait on other work-groups, or rely on their order.
  if (config.k_splits > 1) CHECK((device.info.nvidia_sm >= 80 || config.backend == Backend::amd_wmma));
}

void check_gemm(const GemmProblem& problem, const Described& device) {
  INFO(device.info.name << ": " << shape_class(problem));
  const std::vector<Candidate> found = candidates(problem, device.info);
  REQUIRE(!found.empty());
  for (const auto& [config, ns] : found) {
    INFO(to_string(config));
    CHECK((std::isfinite(ns) && ns > 0));
    CHECK(contains(device.backends, config.backend));
    if (is_streamed(config)) {
      CHECK(work_group_size(tile_of(config)) <= device.info.max_work_group_size);
    } else {
      check_tile(config, problem.operands, device);
    }
  }
}

void check_gru(const RnnProblem& problem, const Described& device) {
  INFO(device.info.name << ": " << shape_class(problem));
  const std::vector<Candidate> found = candidates(problem, device.info);
  // Fusing must be on offer, whether or not it wins.
  REQUIRE(std::any_of(found.begin(), found.end(), [](const auto& c) { return c.config.strategy == Strategy::cell; }));
  for (const auto& [config, ns] : found) {
    INFO(to_string(config));
    CHECK((std::isfinite(ns) && ns > 0));
    CHECK(contains(device.backends, config.backend));
    if (config.strategy == Strategy::resident && device.info.is_gpu) CHECK(device.info.vendor != Vendor::other);
    if (config.on_chip == in_work_items) {
      CHECK(config.backend != Backend::intel_subgroup);
      CHECK(config.tile_m * problem.hidden <= device.info.max_work_group_size);
    } else if (config.on_chip != 0) {
      const PersistentPass pass(config, problem, device.info, 0);
      CHECK(pass.plan.items <= device.info.max_work_group_size);
      if (pass.waits && device.info.is_gpu) CHECK(pass.members <= figures_of(device.info).cores);
      check_local_memory(pass.plan.local_bytes, device.info);
      if (config.backend == Backend::portable && device.info.nvidia_sm > 0) CHECK(pass.plan.local_bytes <= 48 * 1024);
    } else if (config.strategy != Strategy::unfused) {
      check_tile(config, cell_operands(problem), device);
    }
  }
}

TEST_CASE("every GEMM configuration fits its device", "[selection]") {
  const std::vector<Operands> layouts{{.a_aligned = true, .b_aligned = true},
                                      {.a_k_major = false, .b_k_major = false},
                                      {.a_aligned = true, .b_aligned = true, .gathered = true, .paired = true},
                                      {.b_k_major = false, .a_aligned = true, .b_aligned = true, .listed = true}};
  for (const Described& device : described_devices()) {
    for (const DataType type : types) {
      for (Operands operands : layouts) {
        operands.type = type;
        check_gemm({operands, 1, 1, 1, 0}, device);
        check_gemm({operands, 128, 32768, 1536, 2048}, device);
      }
    }
  }
}

TEST_CASE("every GRU configuration fits its device", "[selection]") {
  const std::vector<RnnProblem> problems{
      {.input = 8, .hidden = 8, .steps = 512, .batch = 33},
      {.input = 384, .hidden = 384, .layers = 3, .steps = 1, .batch = 1},
      {.input = 384, .hidden = 256, .directions = 2, .steps = 1024, .batch = 1},
      {.cell = with_reset_before(gru_cell), .input = 379, .hidden = 681, .steps = 128, .batch = 512},
      {.input = 2816, .hidden = 2816, .steps = 256, .batch = 32}};
  for (const Described& device : described_devices()) {
    for (const DataType type : types) {
      for (RnnProblem problem : problems) {
        problem.type = type;
        check_gru(gru_on(device.info, problem), device);
      }
    }
  }
}

TEST_CASE("every sum configuration fits its device", "[selection]") {
  for (const Described& device : described_devices()) {
    const std::vector<Candidate> found = candidates(SumProblem{DataType::f32, 300, 1 << 20}, device.info);
    REQUIRE(!found.empty());
    for (const auto& [config, distance] : found) {
      INFO(device.info.name << ": " << to_string(config));
      // The output and the carry are passed as inputs are.
      const auto argument_bytes = sizeof(SumShape) + (config.tile_k + 2) * (sizeof(SumTerm) + sizeof(std::uint64_t));
      CHECK(static_cast<Index>(argument_bytes) <= device.info.max_argument_bytes);
      CHECK(config.tile_k >= 16);
      CHECK(config.sub_group_size <= device.info.max_work_group_size);
    }
  }
}

TEST_CASE("a large product goes to the device's fastest back end", "[selection]") {
  for (const Described& device : described_devices()) {
    INFO(device.info.name);
    CHECK(packing_backend(DataType::bf16, device.info) == device.backends.back());
    if (device.info.intel_sub_groups) CHECK(packing_backend(DataType::f32, device.info) == Backend::intel_subgroup);
  }
}

TEST_CASE("a device is credited with its own memory's speed", "[selection]") {
  CHECK(std::abs(figures_of(device_named("Ada")).memory_bytes_per_ns - 1008) < 20);     // An RTX 4090.
  CHECK(std::abs(figures_of(device_named("Hopper")).memory_bytes_per_ns - 3000) < 50);  // An H100.
  CHECK(figures_of(device_named("Arc A770")).cores == 32);
  for (const Described& device : described_devices()) {
    INFO(device.info.name);
    CHECK(figures_of(device.info).runs_work_groups_together == !device.info.sub_group_sizes.empty());
  }
}

TEST_CASE("every back end has tiles for cells of one, three and four gates", "[selection]") {
  for (const Described& device : described_devices()) {
    for (const Backend backend : device.backends) {
      for (const auto& [gates, sums] : {std::pair(1, 1), {3, 4}, {4, 4}}) {
        INFO(device.info.name << ", " << to_string(backend) << ", " << gates << " gates");
        const Operands operands{
            .type = DataType::f16, .a_aligned = true, .b_aligned = true, .gates = gates, .sums = sums};
        const std::vector<TileConfig> tiles = fitting_tiles(backend, operands, device.info);
        CHECK(!tiles.empty());
        for (const TileConfig& tile : tiles) {
          CHECK(tile.n % (tile.sub_groups_n * gates * traits_of(backend).strip) == 0);
          CHECK(tile.n / tile.sub_groups_n <= 256);
        }
      }
    }
  }
}

// So the programs that .ci/devices compiles for them are all that they pick.
TEST_CASE("Intel's GPUs use Intel's back ends at every size", "[selection]") {
  for (const Described& device : described_devices()) {
    if (!device.info.intel_sub_groups) continue;
    for (const DataType type : types) {
      for (const Index rows : {1, 16, 200, 5000}) {
        for (const Index width : {8, 100, 700, 4096}) {
          for (const Index groups : {1, 64}) {
            const GemmProblem problem{{.type = type}, groups, groups * rows, width, width};
            INFO(device.info.name << ": " << shape_class(problem));
            CHECK(first_choice(problem, device.info).backend != Backend::portable);
          }
        }
      }
    }
  }
}

TEST_CASE("a Radeon with matrix units uses them at every size", "[selection]") {
  for (const std::string_view name : {"gfx1100", "gfx1103", "gfx1201"}) {
    for (const DataType type : {DataType::f16, DataType::bf16}) {
      for (const Index rows : {16, 200, 5000}) {
        for (const Index width : {100, 700, 4096}) {
          for (const Index groups : {1, 64}) {
            const GemmProblem problem{{.type = type}, groups, groups * rows, width, width};
            INFO(name << ": " << shape_class(problem));
            CHECK(first_choice(problem, device_named(name)).backend == Backend::amd_wmma);
          }
        }
      }
    }
  }
}

TEST_CASE("an RTX card streams, or copies asynchronously, when the work waits on memory", "[selection]") {
  for (const std::string_view name : {"Ampere GeForce", "Ada", "Blackwell GeForce"}) {
    for (const DataType type : types) {
      for (const Index groups : {1, 8, 128, 20000}) {
        for (const Index rows : {1, 4, 16}) {
          for (const Index width : {64, 768, 4096}) {
            const GemmProblem problem{
                {.type = type, .a_aligned = true, .b_aligned = true}, groups, groups * rows, width, width};
            INFO(name << ": " << shape_class(problem));
            const Config config = first_choice(problem, device_named(name));
            CHECK((is_streamed(config) || config.backend == Backend::nvidia_mma));
          }
        }
      }
    }
  }
}

TEST_CASE("an Intel GPU spreads a step over its cores unless the batch alone fills them", "[selection]") {
  const auto strategy = [](std::string_view name, int hidden, Index batch) {
    const DeviceInfo& device = device_named(name);
    return first_choice(gru_on(device, {.input = hidden, .hidden = hidden, .steps = 128, .batch = batch}), device)
        .strategy;
  };
  CHECK(strategy("Meteor Lake", 64, 256) == Strategy::sequence);
  CHECK(strategy("Ponte Vecchio", 1024, 64) != Strategy::sequence);
  CHECK(strategy("Meteor Lake", 1024, 1) != Strategy::sequence);
}

TEST_CASE("a CPU fuses the gates of a wide batch", "[selection]") {
  const DeviceInfo& device = device_named("AVX2 CPU");
  const RnnProblem problem = gru_on(device, {.input = 128, .hidden = 128, .steps = 128, .batch = 1024});
  CHECK(first_choice(problem, device).strategy != Strategy::unfused);
}

TEST_CASE("a CPU projects the input of a long sequence of one row", "[selection]") {
  const DeviceInfo& device = device_named("AVX2 CPU");
  const Config config = first_choice(gru_on(device, {.input = 256, .hidden = 128, .steps = 1024, .batch = 1}), device);
  CHECK(config.strategy == Strategy::sequence);
  CHECK(config.project_input == 1);
}

}  // namespace
}  // namespace gatefold::test
