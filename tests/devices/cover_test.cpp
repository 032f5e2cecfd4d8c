// By the estimates, what `prepare` picks on a described device suits every smaller size, and is not much.
#include "dispatch/cover.hpp"

#include <cmath>
#include <random>
#include <set>

#include "catch.hpp"
#include "described.hpp"

namespace gatefold::test {
namespace {

using namespace detail;

/// Draws sizes up to `largest`, most of which lie between those that `cover` saw.
template <class MakeProblem>
void check_cover(const DeviceInfo& device, const Sizes& largest, const MakeProblem& make_problem) {
  const auto rank = [&](const Sizes& sizes) {
    std::vector<Candidate> found = candidates(make_problem(sizes), device);
    for (Candidate& candidate : found) candidate.ns += figures_of(device).launch_ns;
    std::ranges::stable_sort(found, {}, &Candidate::ns);
    return found;
  };
  const std::vector<Range> ranges = cover(largest, rank);
  CHECK(ranges.front().config == rank(largest).front().config);

  std::mt19937 engine(1);
  double worst = 0;
  for (int draw = 0; draw < 500; ++draw) {
    Sizes sizes = largest;
    for (Index& size : sizes) size = std::llround(std::pow(size, std::uniform_real_distribution(0.01, 1.0)(engine)));
    const std::vector<Candidate> found = rank(sizes);
    const auto prepared = std::ranges::find_if(found, [&](const Candidate& candidate) {
      return std::ranges::any_of(ranges,
                                 [&](auto& r) { return r.config == candidate.config && covers(r.largest, sizes); });
    });
    REQUIRE(prepared != found.end());
    worst = std::max(worst, prepared->ns / found.front().ns);
  }
  std::set<std::string> configs;
  for (Range range : ranges) {
    range.config.k_splits = std::min(range.config.k_splits, 2);  // They share a program.
    configs.insert(to_string(range.config));
  }
  INFO(device.name << ": " << shape_class(make_problem(largest)));
  CHECK(worst <= 1.25);
  CHECK(configs.size() <= 20);
}

/// One of each vendor's kinds, which are those with a compiler's target, and all devices of no vendor.
std::vector<Described> distinct_devices() {
  std::vector<Described> devices = described_devices();
  std::erase_if(devices, [](const Described& d) { return d.target.empty() && d.info.vendor != Vendor::other; });
  return devices;
}

TEST_CASE("a prepared gemm is near the best at every size", "[selection]") {
  for (const Described& device : distinct_devices()) {
    for (const Index groups : {1, 32}) {
      check_cover(device.info, {groups, 4000, 1536, 2048}, [](const Sizes& sizes) {
        const Operands operands{.type = DataType::bf16, .a_aligned = true, .b_aligned = true};
        return GemmProblem{operands, sizes[0], sizes[1], sizes[2], sizes[3]};
      });
    }
  }
}

TEST_CASE("a prepared gru is near the best at every size", "[selection]") {
  for (const Described& device : distinct_devices()) {
    const Backend packed_for = packing_backend(DataType::bf16, device.info);
    check_cover(device.info, {256, 256}, [&](const Sizes& sizes) {
      return RnnProblem{.type = DataType::bf16,
                        .packed_for = packed_for,
                        .input = 256,
                        .hidden = 256,
                        .layers = 2,
                        .upper_input = 256,
                        .steps = sizes[0],
                        .batch = sizes[1]};
    });
  }
}

}  // namespace
}  // namespace gatefold::test
