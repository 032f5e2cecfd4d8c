// Every tile in the tables of the back ends but Hopper's, since other tests see only those that suit their sizes.
// Types and layouts take turns, so that each tile costs one program.
#include "support/gemm_tester.hpp"
#include "support/gru_checks.hpp"

namespace gatefold::test {
namespace {

DataType type_of_turn(Backend backend, std::size_t turn) {
  // The depths of mma.sync's and WMMA's tiles depend on the type's size.
  const auto types = backend == Backend::intel_xmx || backend == Backend::nvidia_mma || backend == Backend::amd_wmma
                         ? std::vector{bf16, f16}
                         : std::vector{f32, bf16, f16};
  return types[turn % types.size()];
}

void check_gemm_tile(Stream& stream, const Config& tile, const GemmFormat& format) {
  const auto rows = sizes_around(tile.tile_m);
  const auto columns = sizes_around(tile.tile_n);
  const auto depths = sizes_around(tile.tile_k);
  std::vector<GemmSize> sizes;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    sizes.push_back({rows[i], columns[(i + 1) % columns.size()], depths[(i + 2) % depths.size()]});
  }
  check(ListedTester(stream, sizes, format), {.config = tile});
}

void check_gemm_tiles(Stream& stream, Backend backend) {
  skip_if_unavailable(backend);
  const std::vector<GemmFormat> formats{{.transpose_b = true, .placement = Placement::aligned},
                                        {.placement = Placement::aligned, .c = Addend::in_place},
                                        {.transpose_a = true, .transpose_b = true},
                                        {.transpose_a = true},
                                        {.transpose_b = true, .placement = Placement::aligned}};
  std::vector<Config> tiles =
      ListedTester(stream, {{9, 9, 9}}, {.type = bf16}).explain({.backend = backend}).candidates;
  // Of the tiles that may split their depth, the lowest do.
  std::erase_if(tiles, [&](const Config& tile) {
    return tile.k_splits != (backend == Backend::amd_wmma && tile.tile_m == 16 ? 2 : 1);
  });
  for (std::size_t turn = 0; turn < tiles.size(); ++turn) {
    const Config& tile = tiles[turn];
    GemmFormat format = formats[turn % formats.size()];
    format.type = type_of_turn(backend, turn);
    check_gemm_tile(stream, tile, format);
  }
}

void check_gru_tiles(Stream& stream, Backend backend) {
  skip_if_unavailable(backend);
  const Preference cells{.backend = backend, .strategy = Strategy::cell};
  std::vector<Config> tiles = GruTester(stream, GruCase{}.with_type(bf16)).explain(cells).candidates;
  std::erase_if(tiles, [](const Config& config) { return config.project_input != 0 || config.on_chip != 0; });
  for (std::size_t turn = 0; turn < tiles.size(); ++turn) {
    Config tile = tiles[turn];
    tile.strategy = turn % 2 == 0 ? Strategy::cell : Strategy::sequence;
    tile.project_input = turn % 4 == 1 || turn % 4 == 2 ? 1 : 0;
    tile.overlap_layers = 1 - tile.project_input;
    const GruCase problem{.steps = 2,
                          .batch = tile.tile_m + 1,
                          .input = tile.tile_k + 3,
                          .hidden = tile.tile_n / 3 + 9,
                          .layers = 2,
                          .lengths = true,
                          .distinct_rows = 11};
    check_gru(stream, problem.with_type(type_of_turn(backend, turn)), {.backend = backend, .config = tile});
  }
}

DEVICE_TEST_CASE("every gemm tile - cpu", "[tiles][gemm][cpu]") { check_gemm_tiles(stream, Backend::cpu); }
DEVICE_TEST_CASE("every gru tile - cpu", "[tiles][gru][cpu]") { check_gru_tiles(stream, Backend::cpu); }

DEVICE_TEST_CASE("every gru tile - portable", "[tiles][gru][portable]") {
  if (!full_run()) skip("back end portable: only its [core] cases run without GATEFOLD_TEST_FULL=1");
  check_gru_tiles(stream, Backend::portable);
}

DEVICE_TEST_CASE("every gemm tile - nvidia-mma", "[tiles][gemm][nvidia-mma]") {
  skip_if_unavailable(Backend::nvidia_mma);
  // Which tiles fit depends on the type and the layout.
  const std::vector<GemmFormat> formats{{.type = f16, .transpose_b = true, .placement = Placement::aligned},
                                        {.type = bf16, .transpose_a = true, .placement = Placement::aligned},
                                        {.type = f16},
                                        {.type = f32, .placement = Placement::aligned}};
  for (const GemmFormat& format : formats) {
    const Choice choice =
        ListedTester(stream, {{8, 8, 8}, {8, 8, 8}}, format).explain({.backend = Backend::nvidia_mma});
    for (const Config& tile : choice.candidates) {
      if (tile.k_splits == 1) check_gemm_tile(stream, tile, format);
    }
  }
}
DEVICE_TEST_CASE("every gru tile - nvidia-mma", "[tiles][gru][nvidia-mma]") {
  check_gru_tiles(stream, Backend::nvidia_mma);
}

DEVICE_TEST_CASE("every gemm tile - intel-subgroup", "[tiles][gemm][intel-subgroup]") {
  check_gemm_tiles(stream, Backend::intel_subgroup);
}
DEVICE_TEST_CASE("every gru tile - intel-subgroup", "[tiles][gru][intel-subgroup]") {
  check_gru_tiles(stream, Backend::intel_subgroup);
}

DEVICE_TEST_CASE("every gemm tile - intel-xmx", "[tiles][gemm][intel-xmx]") {
  check_gemm_tiles(stream, Backend::intel_xmx);
}
DEVICE_TEST_CASE("every gru tile - intel-xmx", "[tiles][gru][intel-xmx]") {
  check_gru_tiles(stream, Backend::intel_xmx);
}

DEVICE_TEST_CASE("every gemm tile - amd-wmma", "[tiles][gemm][amd-wmma]") {
  check_gemm_tiles(stream, Backend::amd_wmma);
}
DEVICE_TEST_CASE("every gru tile - amd-wmma", "[tiles][gru][amd-wmma]") { check_gru_tiles(stream, Backend::amd_wmma); }

}  // namespace
}  // namespace gatefold::test
