// The GEMM grouped over depth, on every back end.
#include "support/checks.hpp"
#include "support/depth_tester.hpp"

namespace gatefold::test {
namespace {

const GemmFormat gradient_format{.type = bf16, .output = f32, .transpose_a = true, .placement = Placement::aligned};
const DepthSize several_depths{{90, 0, 3, 140, 1}, 72, 203, 11};

Preference pin_gradient(Stream& stream, const Preference& prefer) {
  return DepthTester(stream, several_depths, gradient_format).pin(prefer);
}

void check_depth_edges(Stream& stream, const GemmFormat& format, const Preference& prefer) {
  const Preference pinned = DepthTester(stream, several_depths, format).pin(prefer);
  const auto rows = sizes_around(pinned.config->tile_m);
  const auto columns = sizes_around(pinned.config->tile_n);
  const auto depths = sizes_around(pinned.config->tile_k);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const DepthSize size{{0, depths[3], depths[0], 0, 0, depths[2], depths[4], depths[1], 0},
                         rows[i],
                         columns[(i + 1) % columns.size()],
                         i == 0 ? 0 : depths[i]};
    check(DepthTester(stream, size, format), pinned);
  }
}

BACKEND_TEST_CASE("gemm over depth around the tile edges", "[core][gemm][depth]") {
  check_depth_edges(stream, gradient_format, prefer);
}

BACKEND_TEST_CASE("gemm over depth adds C, with groups that start within a chunk", "[gemm][depth]") {
  GemmFormat format{.transpose_b = true, .placement = Placement::aligned, .c = Addend::in_place};
  if (prefer.backend == Backend::nvidia_wgmma) (format = gradient_format).c = Addend::in_place;
  check(DepthTester(stream, several_depths, format), prefer);
  format.c = Addend::separate;
  check(DepthTester(stream, several_depths, format), prefer);
}

BACKEND_TEST_CASE("a group over depth never reads its neighbours", "[gemm][depth][pitfalls]") {
  DepthTester tester(stream, {{5, 70, 3, 1, 64, 2}, 72, 203, 9}, gradient_format);
  for (const std::int64_t k : {4, 75, 77, 143}) {
    tester.product.a.sliced(1, k, 1).fill(nan);
    tester.product.b.sliced(0, k, 1).fill(nan);
  }
  check(tester, pin_gradient(stream, prefer));
}

BACKEND_TEST_CASE("an empty group's weight gradient is written", "[gemm][depth][pitfalls]") {
  DepthTester tester(stream, {{2, 0, 1}, 1, 1}, gradient_format);
  tester.product.alpha = 1;
  tester.product.a.assign({4, 5, 6});
  tester.product.b.assign({1, 2, 3});
  check(tester, pin_gradient(stream, prefer));
  CHECK(tester.result(tester.d) == std::vector<double>{14, 0, 18});
}

BACKEND_TEST_CASE("gemm over depth clamps its offsets, and takes any number of groups", "[gemm][depth]") {
  const Preference pinned = pin_gradient(stream, prefer);
  DepthTester wild(stream, {{30, 30, 30, 30, 30}, 40, 43}, gradient_format);
  wild.product.offsets.assign({-0x1p31, 100, 20, 0x1p31 - 1, -1});
  check(wild, pinned);

  DepthSize many{{}, 9, 11};
  for (std::int64_t group = 0; group < 300; ++group) many.group_depths.push_back(group % 50 == 7 ? 200 : group % 3);
  DepthTester tester(stream, many, gradient_format);
  check(tester, pinned);
  require_same_bits(tester, pinned, 2);

  for (const DepthSize& empty : {DepthSize{{}, 9, 11, 5}, {{0, 0}, 9, 11}, {{3}, 0, 11}, {{3}, 9, 0}}) {
    check(DepthTester(stream, empty, gradient_format), pinned);
  }
}

DEVICE_TEST_CASE("gemm over depth on work-groups that queue for runs of shallow tiles", "[gemm][depth]") {
  skip_if_unavailable(Backend::nvidia_wgmma);
  // Depths for runs of each length, of which the last in a row is cut short.
  DepthSize many{{}, 8, 1304};
  for (std::int64_t group = 0; group < 900; ++group) {
    many.group_depths.push_back(group % 300 == 7 ? 513 : group % 100 == 9 ? 129 : group % 3);
  }
  DepthTester tester(stream, many, {.type = bf16, .transpose_a = true, .placement = Placement::aligned});
  check(tester, {.backend = Backend::nvidia_wgmma});
  require_same_bits(tester, {.backend = Backend::nvidia_wgmma}, 2);
}

DEVICE_TEST_CASE("gemm over depth refuses bad arguments by name", "[gemm][depth][refusal]") {
  DepthTester tester(stream, several_depths, {.c = Addend::separate});
  const auto refuses = [&](const std::string& name, const std::function<void(DepthGemm&)>& spoil) {
    DepthGemm product = tester.arguments();
    spoil(product);
    require_refusal(tester, name, [&] { depth_gemm(stream, product); });
  };
  refuses("b", [](DepthGemm& product) { product.b = product.b.sliced(0, 0, 7); });
  refuses("d", [](DepthGemm& product) { product.d = product.d.at(0); });
  refuses("c", [](DepthGemm& product) { product.c = product.c.at(0); });
  refuses("offsets", [](DepthGemm& product) { product.offsets = {}; });
  refuses("offsets", [](DepthGemm& product) { product.offsets = product.offsets.sliced(0, 0, 4); });
  refuses("offsets", [](DepthGemm& product) { product.offsets.type = f32; });
  refuses("d", [](DepthGemm& product) { product.d.strides[0] = 0; });
}

}  // namespace
}  // namespace gatefold::test
