// Views and configurations, which need no device.
#include "catch.hpp"
#include "support/environment.hpp"

namespace gatefold::test {
namespace {

using Axes = std::array<std::int64_t, View::max_rank>;

TEST_CASE("a view is dense and row-major and can be cut and turned", "[view]") {
  const View view({}, f16, {2, 3, 4}, 5);
  CHECK(view.strides == Axes{12, 4, 1});
  CHECK(view.elements() == 24);

  CHECK(view.transposed(0, 1).sizes == Axes{3, 2, 4});
  CHECK(view.transposed(0, 1).strides == Axes{4, 12, 1});
  CHECK(view.sliced(1, 1, 2).sizes == Axes{2, 2, 4});
  CHECK(view.sliced(1, 1, 2).offset == 9);
  CHECK(view.sliced(1, 3, 0).elements() == 0);
  CHECK(view.at(1).rank == 2);
  CHECK(view.at(1).offset == 17);
  CHECK(view.at(1).with_leading_axis().sizes == Axes{1, 3, 4});
  CHECK_FALSE(View().with_leading_axis().present());
}

TEST_CASE("a view refuses axes and positions that it lacks", "[view][refusal]") {
  const View view({}, f16, {2, 3, 4});
  CHECK_THROWS_AS(View({}, f16, {1, 2, 3, 4}), InvalidArgument);
  CHECK_THROWS_AS(view.transposed(0, 3), InvalidArgument);
  CHECK_THROWS_AS(view.sliced(1, 2, 2), InvalidArgument);
  CHECK_THROWS_AS(view.sliced(1, -1, 1), InvalidArgument);
  CHECK_THROWS_AS(view.at(2), InvalidArgument);
  CHECK_THROWS_AS(view.with_leading_axis(), InvalidArgument);
}

TEST_CASE("a configuration survives its text form", "[config]") {
  const Config config{Backend::nvidia_wgmma, Strategy::resident, 2, 3, 4, 5, 6, 7, 8, 9, 10, 1, 1, 1};
  CHECK(parse_config(to_string(config)) == config);
  CHECK(parse_config(to_string(Config{})) == Config{});
  CHECK(to_string(Config{.backend = Backend::cpu, .tile_m = 48}) == "backend=cpu,tile_m=48");
  CHECK_THROWS_WITH(parse_config("tile_q=4"), ContainsSubstring("tile_q"));
  for (const char* bad : {"backend=abacus", "tile_m", "tile_m=", "tile_m=4x", "tile_m=99999999999"}) {
    INFO(bad);
    CHECK_THROWS_AS(parse_config(bad), InvalidArgument);
  }
}

}  // namespace
}  // namespace gatefold::test
