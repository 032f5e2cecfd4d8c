// The sum and the GEMMs.
#include "c_api/fixture.hpp"

namespace gatefold::test {
namespace {

TEST_CASE_METHOD(Fixture, "C: the sum") {
  const Array x0 = floats({3, 5}), x1 = floats({3, 5}), y = floats({3, 5});
  const std::array c_inputs{x0.c, x1.c};
  const std::array inputs{x0.view, x1.view};
  const std::array scales{2.0F, -3.0F};
  for (const std::span<const float> given : {std::span<const float>(scales), {}}) {
    const gatefold_sum_args args{c_inputs.data(), given.data(), 2, y.c};
    require_same(
        {y}, [&] { return gatefold_sum(c_stream.get(), &args, nullptr); },
        [&] {
          sum(stream, {inputs, given, y.view});
        });
  }
}

TEST_CASE_METHOD(Fixture, "C: plain and listed products") {
  const Array a = floats({3, 5}), b = floats({5, 4}), c = floats({3, 4}), d0 = floats({3, 4}), d1 = floats({3, 4});
  const std::array<gatefold_gemm_args, 2> c_groups{
      {{&two, &three, a.c, b.c, c.c, d0.c, {}, 0, {}, {}}, {nullptr, nullptr, a.c, b.c, c.c, d1.c, {}, 0, {}, {}}}};
  const std::array<Gemm, 2> groups{{{a.view, b.view, c.view, d0.view, 2, 3}, {a.view, b.view, c.view, d1.view}}};
  SECTION("plain") {
    const Array bias = floats({4});
    const gatefold_gemm_args args{&two, &three, a.c, b.c, c.c, d0.c, bias.c, GATEFOLD_ACTIVATION_TANH, {}, {}};
    require_same(
        {d0}, [&] { return gatefold_gemm(c_stream.get(), &args, nullptr); },
        [&] {
          gemm(stream, {a.view, b.view, c.view, d0.view, 2, 3, bias.view, Activation::tanh});
        });
  }
  SECTION("listed") {
    require_same(
        {d0, d1}, [&] { return gatefold_grouped_gemm(c_stream.get(), c_groups.data(), 2, nullptr); },
        [&] { grouped_gemm(stream, groups); });
  }
}

TEST_CASE_METHOD(Fixture, "C: the ragged product") {
  const Array a = floats({3, 5}), b = floats({2, 5, 4}), c = floats({4, 4}), d = floats({4, 4});
  const Array bias = floats({2, 4}), row_scale = floats({4});
  const Array offsets = integers({1, 3}), gather = integers({2, 0, 1, 1}), scatter = integers({3, 1, 0, 2});
  const gatefold_ragged_gemm_args args{&two, &three, a.c,      b.c,       offsets.c,   c.c,
                                       d.c,  bias.c, gather.c, scatter.c, row_scale.c, GATEFOLD_ACTIVATION_SILU,
                                       1,    {},     {}};
  require_same(
      {d}, [&] { return gatefold_ragged_gemm(c_stream.get(), &args, nullptr); },
      [&] {
        grouped_gemm(stream, RaggedGemm{a.view, b.view, offsets.view, c.view, d.view, bias.view, gather.view,
                                        scatter.view, row_scale.view, 2, 3, Activation::silu, false});
      });
}

TEST_CASE_METHOD(Fixture, "C: alpha and beta are 1 when left out") {
  const Buffer buffer(context, std::as_bytes(std::span<const float>(std::array{2.0F, 3.0F, 10.0F})));
  const auto element = [&](int index) {
    gatefold_view view = gatefold_view_2d(buffer.get(), GATEFOLD_F32, 1, 1);
    view.offset = index;
    return view;
  };
  const auto result = [&] {
    std::array<float, 3> values{};
    stream.read(buffer, std::as_writable_bytes(std::span(values)));
    return values[2];
  };
  gatefold_gemm_args plain{};
  gatefold_ragged_gemm_args ragged{};
  plain.a = ragged.a = element(0);
  plain.b = element(1);
  ragged.b = gatefold_view_3d(buffer.get(), GATEFOLD_F32, 1, 1, 1);
  ragged.b.offset = 1;
  plain.c = plain.d = ragged.c = ragged.d = element(2);
  require_success(gatefold_gemm(c_stream.get(), &plain, nullptr));
  CHECK(result() == 16);
  require_success(gatefold_ragged_gemm(c_stream.get(), &ragged, nullptr));
  CHECK(result() == 22);
}

TEST_CASE_METHOD(Fixture, "C: the product grouped over depth") {
  const Array a = floats({3, 5}), b = floats({5, 4}), c = floats({2, 3, 4}), d = floats({2, 3, 4});
  const Array offsets = integers({1, 4});
  const gatefold_depth_gemm_args args{&two, &three, a.c, b.c, offsets.c, c.c, d.c};
  require_same(
      {d}, [&] { return gatefold_depth_gemm(c_stream.get(), &args, nullptr); },
      [&] {
        depth_gemm(stream, {a.view, b.view, offsets.view, c.view, d.view, 2, 3});
      });
}

TEST_CASE_METHOD(Fixture, "C: products with a packed B") {
  const bool ragged = GENERATE(false, true);
  const auto first = int4(1, 6, 32), second = int4(1, 6, 32);
  gatefold_packed* created = nullptr;
  require_success(gatefold_packed_create(c_stream.get(), &first.first, ragged ? 2 : 0, nullptr, &created));
  const Owned<gatefold_packed> c_packed(created, gatefold_packed_destroy);
  PackedMatrix packed(stream, first.second, ragged ? 2 : 1);
  gatefold_packed_info info{};
  require_success(gatefold_packed_describe(created, &info));
  REQUIRE(std::array{info.groups, info.columns, info.depth, info.bytes} ==
          std::array<std::int64_t, 4>{packed.groups(), 6, 32, packed.bytes()});

  const Array a = floats({3, 32}), d = floats({3, 3}), offsets = integers({1, 3});
  const gatefold_swiglu_clamp clamp{2, 3};
  if (!ragged) {
    const gatefold_gemm_args args{{}, {}, a.c, {}, {}, d.c, {}, GATEFOLD_ACTIVATION_CLAMPED_SWIGLU, &clamp, created};
    return require_same(
        {d}, [&] { return gatefold_gemm(c_stream.get(), &args, nullptr); },
        [&] {
          gemm(stream, {a.view, {}, {}, d.view, 1, 1, {}, Activation::clamped_swiglu, {2, 3}, &packed});
        });
  }
  require_success(gatefold_packed_fill(c_stream.get(), created, 1, &second.first, nullptr));
  packed.fill(stream, 1, second.second);
  const gatefold_ragged_gemm_args args{
      {}, {}, a.c, {}, offsets.c, {}, d.c, {}, {}, {}, {}, GATEFOLD_ACTIVATION_CLAMPED_SWIGLU, 0, &clamp, created};
  require_same(
      {d}, [&] { return gatefold_ragged_gemm(c_stream.get(), &args, nullptr); },
      [&] {
        grouped_gemm(stream, RaggedGemm{.a = a.view,
                                        .offsets = offsets.view,
                                        .d = d.view,
                                        .activation = Activation::clamped_swiglu,
                                        .clamp = {2, 3},
                                        .packed_b = &packed});
      });
}

}  // namespace
}  // namespace gatefold::test
