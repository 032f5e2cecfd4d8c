// Plain and listed GEMMs, on every back end.
#include <algorithm>
#include <cmath>
#include <limits>

#include "support/checks.hpp"
#include "support/gemm_tester.hpp"

namespace gatefold::test {
namespace {

/// The configuration of a middling problem, so that many sizes share one program.
Preference pin(Stream& stream, const GemmFormat& format, const Preference& prefer) {
  return ListedTester(stream, {{200, 200, 200}}, format).pin(prefer);
}

/// Sizes around the edges of the tile, in every pairing of two axes, as one list. A single product has a
/// program of its own, which the ragged GEMM's tests also reach.
void check_tile_edges(Stream& stream, const GemmFormat& format, const Preference& prefer) {
  const Preference pinned = pin(stream, format, prefer);
  const auto rows = sizes_around(pinned.config->tile_m);
  const auto columns = sizes_around(pinned.config->tile_n);
  const auto depths = sizes_around(pinned.config->tile_k);
  std::vector<GemmSize> sizes;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    for (std::size_t j = 0; j < columns.size(); ++j)
      sizes.push_back({rows[i], columns[j], depths[(i + 2 * j) % depths.size()]});
    if (full_run()) check(ListedTester(stream, {sizes[sizes.size() - 1 - i]}, format), pinned);
  }
  check(ListedTester(stream, sizes, format), pinned);
}

void check_transposes(Stream& stream, DataType type, bool transpose_a, const Preference& prefer) {
  for (const bool transpose_b : {false, true}) {
    GemmFormat format{.type = type, .transpose_a = transpose_a, .transpose_b = transpose_b};
    // Between them, the two types take each transpose of each operand through both load paths.
    const bool odd = (transpose_a == transpose_b) == (type == f32);
    for (const Placement placement : load_paths(odd ? Placement::odd : Placement::aligned)) {
      format.placement = placement;
      check_tile_edges(stream, format, prefer);
    }
    if (!full_run()) continue;
    format.placement = Placement::dense;
    check(ListedTester(stream, {{264, 136, 328}}, format), pin(stream, format, prefer));
  }
}

BACKEND_TEST_CASE("gemm in f32 around the tile edges", "[core][gemm]") { check_transposes(stream, f32, false, prefer); }

BACKEND_TEST_CASE("gemm in f32 around the tile edges with A transposed", "[gemm]") {
  check_transposes(stream, f32, true, prefer);
}

BACKEND_TEST_CASE("gemm in bf16 around the tile edges", "[gemm]") { check_transposes(stream, bf16, false, prefer); }

BACKEND_TEST_CASE("gemm in bf16 around the tile edges with A transposed", "[gemm]") {
  check_transposes(stream, bf16, true, prefer);
}

BACKEND_TEST_CASE("gemm in f16 and with another output type", "[gemm]") {
  for (const Placement placement : load_paths(Placement::aligned)) {
    check_tile_edges(stream, {.type = f16, .placement = placement}, prefer);
    check_tile_edges(stream,
                     {.type = f16, .output = f32, .transpose_b = true, .placement = placement, .c = Addend::separate},
                     prefer);
  }
  check_tile_edges(stream, {.type = f32, .output = bf16, .c = Addend::in_place}, prefer);
}

BACKEND_TEST_CASE("gemm reads C only when it is present and beta is not zero", "[gemm][pitfalls]") {
  for (const DataType type : path_types(prefer)) {
    for (const Placement placement : load_paths(Placement::odd)) {
      for (const Addend c : {Addend::separate, Addend::in_place, Addend::unread}) {
        check_tile_edges(stream, {.type = type, .placement = placement, .c = c}, prefer);
      }
      const GemmFormat format{.type = type, .placement = placement, .c = Addend::separate};
      ListedTester mixed(stream, {{9, 17, 8}, {70, 70, 8}, {33, 5, 8}, {17, 9, 8}}, format);
      mixed.products[1].c.fill(nan);
      mixed.products[1].beta = 0;
      mixed.products[2].c = {};
      check(mixed, pin(stream, format, prefer));
    }
  }
}

BACKEND_TEST_CASE("gemm with empty groups and no depth", "[gemm][pitfalls]") {
  for (const DataType type : path_types(prefer)) {
    for (const Placement placement : load_paths(Placement::odd)) {
      for (const Addend c : {Addend::absent, Addend::separate}) {
        const GemmFormat format{.type = type, .placement = placement, .c = c};
        const Preference pinned = pin(stream, format, prefer);
        const std::vector<GemmSize> sizes{{0, 8, 8}, {5, 7, 3}, {70, 300, 0}, {8, 0, 8}, {9, 9, 70}, {0, 0, 0}};
        check(ListedTester(stream, sizes, format), pinned);
        for (const GemmSize& size : sizes) check(ListedTester(stream, {size}, format), pinned);
      }
    }
  }
  grouped_gemm(stream, std::span<const Gemm>{}, {.prefer = prefer});
}

BACKEND_TEST_CASE("gemm takes empty operands without buffers", "[gemm]") {
  ListedTester tester(stream, {{5, 7, 0}});
  tester.products[0].a = Tensor(f32, {5, 0});
  tester.products[0].b = Tensor(f32, {0, 7});
  check(tester, pin(stream, {}, prefer));
}

BACKEND_TEST_CASE("gemm with groups in several buffers", "[gemm]") {
  const std::vector<GemmSize> sizes{{5, 7, 3}, {70, 30, 40}, {1, 90, 9}, {0, 4, 4}, {33, 33, 33}};
  for (const DataType type : path_types(prefer)) {
    const GemmFormat format{.type = type, .placement = Placement::aligned};
    for (const std::size_t groups_per_buffer : {1, 2}) {
      check(ListedTester(stream, sizes, format, groups_per_buffer), pin(stream, format, prefer));
    }
  }
}

BACKEND_TEST_CASE("gemm with groups that differ in transposes and alignment", "[gemm]") {
  const DataType type = path_types(prefer).back();
  ListedTester tester(stream, std::vector<GemmSize>(4, {72, 72, 72}), {.type = type, .placement = Placement::aligned});
  tester.products[1].a = tester.products[1].a.transposed(0, 1);
  tester.products[2].a = tester.products[2].a.sliced(1, 1, 71);
  tester.products[2].b = tester.products[2].b.sliced(0, 1, 71);
  tester.products[3].b = tester.products[0].b;
  check(tester, prefer);
}

BACKEND_TEST_CASE("gemm with few tiles and a deep K gives the same bits every time", "[gemm][pitfalls]") {
  const GemmFormat format{.type = bf16, .output = f32, .placement = Placement::aligned, .c = Addend::in_place};
  const std::vector<GemmSize> sizes{{9, 24, 8200}, {3, 8, 1030}};
  const Choice choice = ListedTester(stream, sizes, format).explain(prefer);
  std::vector<Config> configs{choice.config};
  for (const auto field : {&Config::k_slices, &Config::k_splits}) {
    const auto divided = std::find_if(choice.candidates.begin(), choice.candidates.end(),
                                      [&](const Config& config) { return config.*field > 1; });
    if (divided != choice.candidates.end()) configs.push_back(*divided);
  }
  for (const Config& config : configs) {
    const Preference forced{.config = config};
    check(ListedTester(stream, sizes, format), forced);

    // Any other order of these partial sums changes the result.
    ListedTester tester(stream, sizes, format);
    const reference::Product& product = tester.products.front();
    product.b.fill(1);
    product.a.fill(0);
    product.a.sliced(1, 0, 1).fill(0x1p25);
    product.a.sliced(1, 4100, 1).fill(1);
    product.a.sliced(1, 8199, 1).fill(-0x1p25);
    require_same_bits(tester, forced, 20);
  }
}

BACKEND_TEST_CASE("gemm adds 1025 unaligned ones exactly", "[core][gemm][pitfalls]") {
  ListedTester tester(stream, {{3, 3, 1025}}, {.type = bf16, .output = f32});
  tester.products[0].a.fill(1);
  tester.products[0].b.fill(1);
  tester.products[0].alpha = 1;
  check(tester, prefer);
  REQUIRE(tester.result(tester.d[0]) == std::vector<double>(9, 1025));
}

BACKEND_TEST_CASE("gemm treats NaN and infinity as plain arithmetic does", "[gemm]") {
  for (const DataType type : {f32, bf16}) {
    for (const Placement placement : load_paths(Placement::odd)) {
      const GemmFormat format{.type = type, .placement = placement};
      ListedTester tester(stream, {{21, 27, 45}}, format);
      const reference::Product& product = tester.products.front();
      element(product.a, {2, 44}).fill(infinity);
      element(product.a, {5, 0}).fill(nan);
      element(product.b, {44, 3}).fill(0);
      element(product.b, {44, 4}).fill(0.5);         // Exact in fewer bits: a compensated split has a zero low part.
      element(product.b, {44, 5}).fill(0x1.fffp20);  // Its low part has the other sign.
      element(product.a, {9, 7}).fill(0x1.fffp20);
      element(product.b, {7, 26}).fill(-infinity);
      check(tester, pin(stream, format, prefer));
    }
  }
}

BACKEND_TEST_CASE("gemm in f32 keeps the whole exponent range", "[gemm]") {
  for (const double scale : {0x1p100, 0x1p-100}) {
    ListedTester tester(stream, {{21, 27, 45}});
    Random random(2);
    random.fill(tester.products[0].a, scale);
    random.fill(tester.products[0].b, 0.5 / scale);
    check(tester, pin(stream, {}, prefer));
  }
}

BACKEND_TEST_CASE("gemm in f32 takes the largest finite value", "[gemm]") {
  ListedTester tester(stream, {{21, 27, 45}});
  tester.products[0].b.fill(0.3);
  tester.products[0].alpha = 1;
  element(tester.products[0].a, {3, 5}).fill(-std::numeric_limits<float>::max());
  check(tester, pin(stream, {}, prefer));
}

BACKEND_TEST_CASE("gemm adds a million like terms", "[gemm][pitfalls]") {
  for (const DataType type : path_types(prefer)) {
    const GemmFormat format{.type = type, .output = f32, .transpose_b = true, .placement = Placement::aligned};
    ListedTester tester(stream, {{1, 1, (1 << 20) - 8}}, format);
    tester.products[0].a.fill(type == f32 ? 1 : 1.1);
    tester.products[0].b.fill(0.1);
    // A tile that divides the depth has shorter sums.
    const std::vector<Config> tiles = tester.explain(prefer).candidates;
    const auto undivided = std::ranges::find(tiles, 1, [](const Config& c) { return c.k_slices * c.k_splits; });
    REQUIRE(undivided != tiles.end());
    check(tester, {.config = *undivided});
  }
}

BACKEND_TEST_CASE("plain gemm with a bias and an activation", "[gemm]") {
  for (const Activation activation : {Activation::sigmoid, Activation::swiglu}) {
    ListedTester tester(stream, {{21, 54, 45}}, {.c = Addend::separate});
    reference::Product& product = tester.products.front();
    product.activation = activation;
    product.bias = Random(3).fill(poisoned(bf16, {1, 54}, Placement::odd));
    tester.d[0] = tester.d[0].sliced(1, 0, product.output_columns());
    check(tester, prefer);
  }
}

BACKEND_TEST_CASE("gelu keeps its precision far below zero", "[gemm][pitfalls]") {
  ListedTester tester(stream, {{3, 1, 1}});
  reference::Product& product = tester.products.front();
  product.a.assign({-4, -5.5, -9});
  product.b.fill(1);
  product.alpha = 1;
  product.activation = Activation::gelu;
  check(tester, prefer);
  const std::vector<double> expected{-1.26684967e-4, -1.04442594e-7, -1.01572957e-18};
  const std::vector<double> found = tester.result(tester.d[0]);
  for (std::size_t i = 0; i < expected.size(); ++i) CHECK(std::abs(found[i] / expected[i] - 1) < 2e-5);
}

BACKEND_TEST_CASE("gemm with many tiles for each work-group", "[gemm]") {
  const std::vector<GemmSize> sizes{{4100, 1032, 72}, {8, 8, 520},    {900, 520, 200},
                                    {0, 8, 8},        {300, 2056, 0}, {2500, 264, 136}};
  const GemmFormat format{.type = bf16, .transpose_b = true, .placement = Placement::dense};
  check(ListedTester(stream, sizes, format), prefer);
}

DEVICE_TEST_CASE("gemm with 100000 listed groups", "[gemm][long]") {
  Random random(1);
  std::vector<GemmSize> sizes(100000);
  for (GemmSize& size : sizes) size = {random.between(0, 3), random.between(1, 3), random.between(0, 3)};
  check(ListedTester(stream, sizes, {.type = bf16, .placement = Placement::aligned}));
}

}  // namespace
}  // namespace gatefold::test
