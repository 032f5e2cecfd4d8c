// The ragged GEMM and its fusions, on every back end.
#include <algorithm>
#include <cmath>
#include <optional>

#include "support/checks.hpp"
#include "support/gemm_tester.hpp"

namespace gatefold::test {
namespace {

const RaggedSize middling{{90, 0, 3, 140, 1}, 208, 72, 11};

Preference pin(Stream& stream, const GemmFormat& format, const Fusions& fusions, const Preference& prefer) {
  return RaggedTester(stream, middling, format, fusions).pin(prefer);
}

/// Groups of rows around the tile's height, with empty ones between them, at widths and depths around its other edges.
void check_tile_edges(Stream& stream, const GemmFormat& format, const Fusions& fusions, const Preference& prefer) {
  const Preference pinned = pin(stream, format, fusions, prefer);
  const auto rows = sizes_around(pinned.config->tile_m);
  const std::int64_t halves = fusions.activation == Activation::swiglu ? 2 : 1;
  const auto columns = sizes_around(pinned.config->tile_n / halves);
  const auto depths = sizes_around(pinned.config->tile_k);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const RaggedSize size{{0, rows[3], rows[0], 0, 0, rows[2], rows[4], rows[1], 0},
                          halves * columns[i],
                          depths[(i + 2) % depths.size()],
                          i == 0 ? 0 : rows[i]};
    RaggedTester tester(stream, size, format, fusions);
    // The second half of swiglu's columns may start off the alignment that the pinned configuration needs.
    check(tester, halves == 1 || accepts(tester, pinned) ? pinned : prefer);
  }
  check(RaggedTester(stream, middling, format, fusions), pinned);
}

/// On each of the back end's ways to load and to multiply.
void check_paths(Stream& stream, GemmFormat format, const Fusions& fusions, const Preference& prefer) {
  const Placement usual = format.transpose_b ? Placement::aligned : Placement::odd;
  for (const DataType type : path_types(prefer)) {
    for (const Placement placement : load_paths(usual)) {
      format.type = type;
      format.placement = placement;
      check_tile_edges(stream, format, fusions, prefer);
    }
  }
}

BACKEND_TEST_CASE("ragged gemm around the tile edges", "[gemm][ragged][pitfalls]") {
  check_paths(stream, {}, {}, prefer);
  check_paths(stream, {.transpose_b = true, .c = Addend::unread}, {}, prefer);
}

BACKEND_TEST_CASE("ragged gemm with a transposed A and a tail that is kept", "[gemm][ragged]") {
  check_paths(stream, {.transpose_a = true, .c = Addend::in_place}, {.zero_tail = false}, prefer);
}

BACKEND_TEST_CASE("ragged gemm with a bias and each activation", "[gemm][ragged]") {
  check_paths(stream, {}, {.bias = f32, .activation = Activation::relu}, prefer);
  check_paths(stream, {.c = Addend::separate}, {.bias = f16, .activation = Activation::gelu}, prefer);
  check_paths(stream, {}, {.bias = bf16, .activation = Activation::silu, .row_scale = true}, prefer);
}

// A sigmoid, unlike the others, does not leave the tail's zeros alone.
BACKEND_TEST_CASE("ragged gemm with sigmoid and tanh", "[gemm][ragged]") {
  check_paths(stream, {}, {.bias = f32, .activation = Activation::sigmoid}, prefer);
  check_paths(stream, {.transpose_b = true}, {.activation = Activation::tanh}, prefer);
}

// The last 13 bits are those that a split into TF32 values can lose, and swiglu doubles the loss.
BACKEND_TEST_CASE("ragged gemm in f32 keeps every bit of a single product", "[gemm][ragged][pitfalls]") {
  constexpr int rows = 48, columns = 24;
  const auto awkward = [](int count, double scale) {
    std::vector<double> values;
    for (int i = 0; i < count; ++i) values.push_back(scale * (1 + (0x1FFF - i % 4 * 0x800 - i / 4 % 6) * 0x1p-23));
    return values;
  };
  RaggedTester tester(stream, {{rows}, 2 * columns, 1}, {}, {.activation = Activation::swiglu});
  tester.product.a.assign(awkward(rows, 1));
  tester.product.b.assign(awkward(2 * columns, 32));
  tester.product.alpha = 1;
  check(tester, prefer);
}

BACKEND_TEST_CASE("ragged gemm with swiglu", "[core][gemm][ragged]") {
  check_paths(stream, {.c = Addend::separate}, {.bias = f32, .activation = Activation::swiglu}, prefer);
  check_paths(stream, {.transpose_b = true}, {.activation = Activation::swiglu, .gather = true}, prefer);
}

const Fusions routed{.gather = true, .scatter = true, .row_scale = true};

BACKEND_TEST_CASE("ragged gemm with routed rows", "[gemm][ragged]") {
  check_paths(stream, {.c = Addend::separate}, routed, prefer);
  check_paths(stream, {.transpose_b = true}, {.scatter = true, .row_scale = true, .zero_tail = false}, prefer);
  check_tile_edges(stream, {.type = bf16, .transpose_a = true, .placement = Placement::aligned}, {.gather = true},
                   prefer);
}

BACKEND_TEST_CASE("ragged gemm activations pass NaN on and saturate", "[gemm][ragged]") {
  const std::pair<GemmFormat, Fusions> variants[]{
      {{}, {.bias = f32, .activation = Activation::relu}},
      {{.c = Addend::separate}, {.bias = f16, .activation = Activation::gelu}},
      {{}, {.bias = bf16, .activation = Activation::silu, .row_scale = true}}};
  for (const auto& [format, fusions] : variants) {
    RaggedTester tester(stream, middling, format, fusions);
    element(tester.product.a, {4, 0}).fill(nan);
    tester.product.bias.sliced(1, 2, 1).fill(-1000);
    tester.product.bias.sliced(1, 3, 1).fill(1000);
    check(tester, prefer);
  }
}

BACKEND_TEST_CASE("ragged gemm with nothing to multiply", "[gemm][ragged][pitfalls]") {
  for (const DataType type : path_types(prefer)) {
    const GemmFormat format{
        .type = type, .placement = full_run() ? Placement::aligned : Placement::odd, .c = Addend::separate};
    const Fusions fusions{.bias = f16, .activation = Activation::gelu};
    const RaggedSize sizes[]{{{0, 0}, 8, 8, 0}, {{0, 0}, 8, 8, 300}, {{}, 8, 8, 5},
                             {{4, 5}, 0, 8, 1}, {{4, 5}, 8, 0, 1},   {{1}, 1, 1, 1}};
    for (const RaggedSize& size : sizes)
      check(RaggedTester(stream, size, format, fusions), pin(stream, format, fusions, prefer));
  }
}

BACKEND_TEST_CASE("ragged gemm of one group needs no offsets", "[gemm][ragged]") {
  const GemmFormat format{.type = path_types(prefer).back(), .placement = Placement::aligned};
  const Fusions fusions{.bias = f32, .activation = Activation::relu};
  RaggedTester tester(stream, {{150}, 40, 24}, format, fusions);
  tester.product.offsets = {};
  check(tester, pin(stream, format, fusions, prefer));
}

BACKEND_TEST_CASE("ragged gemm survives garbage offsets and indices", "[gemm][ragged][garbage]") {
  for (const Placement placement : load_paths(Placement::odd)) {
    const GemmFormat format{.type = path_types(prefer).back(), .placement = placement, .c = Addend::separate};
    const RaggedSize size{{40, 40, 40, 40, 40}, 24, 40};
    const Preference pinned = pin(stream, format, routed, prefer);

    RaggedTester clamped(stream, size, format, routed);
    clamped.product.offsets.assign({-0x1p31, -1, 77, 201, 0x1p31 - 1});
    clamped.product.gather.sliced(0, 3, 5).assign(bad_indices);
    clamped.product.scatter.sliced(0, 6, 5).assign(bad_indices);
    element(clamped.product.gather, {100}).fill(static_cast<double>(clamped.product.a.size(0)));
    element(clamped.product.scatter, {101}).fill(static_cast<double>(clamped.d.size(0)));
    check(clamped, pinned);

    // Unsorted offsets have no right answer, but a read outside an operand would bring NaN in.
    for (const std::vector<double>& offsets :
         {std::vector<double>{200, 0, 200, 0, 200}, {150, 20, 1e9, -7, 60}, {0x1p31 - 1, -0x1p31, 0x1p31 - 1, 5, -1}}) {
      RaggedTester unsorted(stream, size, format, routed);
      unsorted.product.offsets.assign(offsets);
      unsorted.d.fill(0);
      unsorted.enqueue({.prefer = pinned});
      INFO(unsorted.describe());
      const std::vector<double> d = unsorted.result(unsorted.d);
      REQUIRE(std::all_of(d.begin(), d.end(), [](double value) { return std::isfinite(value); }));
      require_no(unsorted.mirror.stray_write({unsorted.d}));
    }
  }
}

BACKEND_TEST_CASE("ragged gemm with many tiles for each work-group", "[gemm][ragged]") {
  const RaggedSize size{{2900, 1, 0, 700, 130, 17, 2100, 0, 255, 64}, 1040, 136, 300};
  check(RaggedTester(stream, size, {.type = bf16, .placement = Placement::dense}), prefer);
  check(RaggedTester(stream, size, {.type = f16, .transpose_b = true, .placement = Placement::dense},
                     {.activation = Activation::swiglu, .gather = true, .scatter = true, .row_scale = true}),
        prefer);
}

DEVICE_TEST_CASE("gemm on work-groups that queue for tiles writes each tile, launch after launch", "[gemm][ragged]") {
  skip_if_unavailable(Backend::nvidia_wgmma);
  const GemmFormat format{.type = bf16, .transpose_b = true, .placement = Placement::dense};
  // Short and tall groups mixed, more than a warp of them; then one group, whose last wave is cut lower.
  RaggedSize mixed{{}, 520, 392, 70};
  std::vector<GemmSize> listed;
  Random random(1);
  for (int group = 0; group < 70; ++group) {
    mixed.group_rows.push_back(random.one_in(3) ? random.between(129, 400) : random.between(0, 40));
  }
  for (int group = 0; group < 700; ++group) {
    listed.push_back({random.between(1, 70), 8 * random.between(1, 9), 8 * random.between(0, 60)});
  }
  RaggedTester uneven(stream, mixed, format);
  RaggedTester deep(stream, {{2400}, 2704, 392}, format);
  RaggedTester shallow(stream, {{2400}, 2704, 64}, format);
  RaggedTester routed_rows(stream, {{300, 7, 0, 190}, 2 * 328, 200}, format,
                           {.activation = Activation::swiglu, .gather = true});
  RaggedTester across(stream, {{300, 70}, 424, 200},
                      {.type = f16, .placement = Placement::dense, .c = Addend::separate}, {.bias = f32});
  ListedTester many(stream, listed, format);
  for (Tester* tester : std::initializer_list<Tester*>{&uneven, &deep, &shallow, &routed_rows, &across, &many}) {
    const Preference queued{.backend = Backend::nvidia_wgmma};
    check(*tester, queued);
    // Every tile that has the whole depth adds the same products in the same order. Shares have an order of their own.
    std::optional<std::vector<std::uint32_t>> whole_depth_bits;
    for (const Config& config : tester->explain(queued).candidates) {
      INFO(to_string(config));
      const std::vector<std::uint32_t> bits = tester->rerun({.config = config});
      if (config.k_splits > 1 || !whole_depth_bits) check(*tester, {.config = config});
      if (config.k_splits == 1) {
        if (!whole_depth_bits) whole_depth_bits = bits;
        REQUIRE(std::ranges::equal(bits, *whole_depth_bits));
      }
      REQUIRE(std::ranges::equal(tester->rerun({.config = config}), bits));
    }
  }
}

BACKEND_TEST_CASE("ragged gemm with few rows in each group and a deep K", "[gemm][ragged]") {
  RaggedTester tester(stream, {{2, 0, 1, 5}, 144, 4104, 2},
                      {.type = bf16, .transpose_b = true, .placement = Placement::dense},
                      {.bias = f32, .activation = Activation::swiglu, .scatter = true});
  check(tester, prefer);
  require_same_bits(tester, prefer, 5);
}

BACKEND_TEST_CASE("ragged gemm with 100000 groups", "[gemm][ragged][long]") {
  Random random(1);
  RaggedSize size{std::vector<std::int64_t>(100000), 8, 8, 3};
  for (std::int64_t& rows : size.group_rows) rows = random.one_in(4) ? random.between(1, 3) : 0;
  const GemmFormat format{.type = path_types(prefer).back(), .placement = Placement::dense};
  check(RaggedTester(stream, size, format), prefer);
}

}  // namespace
}  // namespace gatefold::test
