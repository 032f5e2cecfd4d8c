// Packed weights: each format's decoder, the GEMM on them, their size, and filling them by groups.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "reference/accuracy.hpp"
#include "reference/formats.hpp"
#include "reference/transfer.hpp"
#include "support/gemm_tester.hpp"
#include "support/spoiler.hpp"

namespace gatefold::test {
namespace {

using reference::Storage;

/// The cases that are not about a format share its programs.
const GemmFormat usual_packed{.placement = Placement::aligned, .packed = Storage{WeightFormat::q4_0}};

/// Every format, and each layout that one has. A full run adds other types of the floating parts.
std::vector<Storage> every_storage() {
  using enum WeightFormat;
  std::vector<Storage> all{{dense, bf16},
                           {q8_0},
                           {q4_0},
                           {q4_k},
                           {q5_k},
                           {q6_k},
                           {mxfp4, f32, false},
                           {mxfp4},
                           {fp8},
                           {int4, f16},
                           {.format = int4, .group = 32, .zeros = true}};
  if (full_run()) all.insert(all.end(), {{dense, f16}, {dense, f32}, {fp8, bf16}, {int4, bf16}});
  return all;
}

std::vector<DataType> row_types() { return full_run() ? std::vector{f32, f16, bf16} : std::vector{f32}; }

/// The least depth of whole blocks from `wanted` on.
std::int64_t depth_for(const Storage& storage, std::int64_t wanted) {
  return (wanted + storage.depth_step() - 1) / storage.depth_step() * storage.depth_step();
}

constexpr std::int64_t byte_values = 256;
constexpr std::int64_t code_rows = byte_values + 8;
constexpr std::int64_t code_depth = 256;

/// Down the first 256 rows, each byte of a row takes every value, but for the floating scales. The other rows have
/// the extremes of those, and NaN.
reference::StoredMatrix every_code(const Storage& storage) {
  const WeightFormat format = storage.format;
  reference::StoredMatrix matrix = stored_matrix(storage, {1, code_rows, code_depth}, Placement::dense, 1);
  if (format == WeightFormat::dense) return matrix;
  const Tensor bytes(DataType::u8, {code_rows, matrix.values.size(2) * size_of(matrix.values.type())});
  const std::int64_t block = reference::block_of(format, storage.scales_apart).bytes;
  const std::int64_t first_half = format == WeightFormat::q6_k ? 208 : 0;
  const bool has_minimum = format == WeightFormat::q4_k || format == WeightFormat::q5_k;
  const std::int64_t halves = matrix.scales.present() || format == WeightFormat::mxfp4 ? 0 : has_minimum ? 2 : 1;
  const std::array<double, 8> extremes{0, -0x1p-24, 0x3FFp-24, 0x1p-14, -1, 0x7FFp-11, 65504, nan};
  Random random(1);
  std::vector<std::uint32_t> codes;
  for (std::int64_t n = 0; n < code_rows; ++n) {
    for (std::int64_t i = 0; i < bytes.size(1); ++i) codes.push_back((n * (2 * i + 1) + 37 * i) % byte_values);
    const std::span row = std::span(codes).last(bytes.size(1));
    for (std::int64_t i = 0; i < bytes.size(1); i += block) {
      if (format == WeightFormat::mxfp4 && !storage.scales_apart) row[i] = n % byte_values;
      if (format == WeightFormat::fp8 && row[i] % 128 == 127 && n < byte_values) row[i] = 0;
      for (std::int64_t half = 0; half < halves; ++half) {
        const std::uint32_t bits =
            reference::encode(f16, n < byte_values ? random.factor() / 512 : extremes.at(n - byte_values));
        row[i + first_half + 2 * half] = bits % 256;
        row[i + first_half + 2 * half + 1] = bits / 256;
      }
    }
  }
  bytes.assign_bits(codes);
  matrix.values = bytes.with_layout(reference::dense_layout(matrix.values.type(), matrix.values.shape()));
  for (std::int64_t n = 0; n < code_rows; ++n) {
    const auto code = static_cast<double>(n % byte_values);
    if (format == WeightFormat::mxfp4 && storage.scales_apart) matrix.scales.at(0).at(n).fill(code);
    if (matrix.zeros.present()) matrix.zeros.at(0).at(n).fill(code);
    if (format == WeightFormat::int4 && n >= byte_values) matrix.scales.at(0).at(n).fill(extremes.at(n - byte_values));
  }
  return matrix;
}

/// The first of the weights, as [K, N], that is not the decoded one rounded to `type`. Empty if there is none.
std::string wrong_weight(const reference::StoredMatrix& matrix, const Tensor& weights, DataType type) {
  const bool subtracts = matrix.format == WeightFormat::q4_k || matrix.format == WeightFormat::q5_k;
  const double relative = reference::unit_roundoff(type) + reference::tolerance(f32, 0);
  const double absolute = type == f16 ? 0x1p-25 : 8 * FLT_MIN;  // A device may flush f32's subnormals.
  for (std::int64_t n = 0; n < matrix.rows(); ++n) {
    const std::vector<double> expected = matrix.row(0, n);
    double largest = 0;
    for (const double weight : expected) largest = std::isnan(weight) ? nan : std::max(largest, std::abs(weight));
    // A weight that the type cannot hold spoils its column, since the others meet it as zero times infinity.
    if (std::isinf(reference::round_to(type, largest))) continue;
    for (std::int64_t k = 0; k < std::ssize(expected); ++k) {
      const double actual = weights.get(k, n);
      const double bound = relative * (subtracts ? largest : std::abs(expected[k])) + absolute;
      if (std::isnan(largest) ? std::isnan(actual) : std::abs(actual - expected[k]) <= bound) continue;
      return text("weight ", k, " of row ", n, " is ", actual, ", not ", std::isnan(largest) ? nan : expected[k]);
    }
  }
  return {};
}

BACKEND_TEST_CASE("each format is decoded on every code value", "[packed]") {
  for (const Storage& storage : every_storage()) {
    Mirror mirror(stream);
    const reference::StoredMatrix matrix = every_code(storage);
    const PackedMatrix packed(stream, matrix.on_device(mirror.uploader()));
    for (const DataType type : row_types()) {
      const Tensor identity(type, {code_depth, code_depth});
      for (std::int64_t k = 0; k < code_depth; ++k) element(identity, {k, k}).fill(1);
      const View a = mirror.view(identity);
      for (const std::int64_t rows : {std::int64_t{1}, code_depth}) {
        if (rows > 1 && !full_run()) continue;  // A CPU's tiles call the same decoder.
        INFO(describe_storage(storage) << ", " << rows << " rows of " << to_string(type) << " at a time");
        const View d = mirror.view(poisoned(f32, {code_depth, code_rows}, Placement::aligned));
        for (std::int64_t k = 0; k < code_depth; k += rows) {
          gemm(stream, {.a = a.sliced(0, k, rows), .d = d.sliced(0, k, rows), .packed_b = &packed}, {.prefer = prefer});
        }
        require_no(wrong_weight(matrix, reference::download(stream, d), type));
      }
    }
  }
}

BACKEND_TEST_CASE("a packed gemm of any rows, an odd N and a K that is no multiple of 256", "[packed][core]") {
  const bool few_programs = prefer.backend == Backend::portable && !full_run();
  using Rows = std::vector<std::int64_t>;
  for (const Rows& rows : {Rows{1, 0, 2}, {70, 0, 3, 150}, {1}, {3}, {16}, {150}}) {
    if (rows.size() > 1 || !few_programs) check(RaggedTester(stream, {rows, 137, 352, 2}, usual_packed), prefer);
  }
  if (!full_run()) return;
  std::size_t turn = 0;
  for (const Storage& storage : every_storage()) {
    const GemmFormat format{.type = floating_types.at(++turn % 3), .placement = Placement::aligned, .packed = storage};
    for (const Rows& rows : {Rows{7, 0, 16}, {70, 0, 3, 150}}) {
      check(RaggedTester(stream, {rows, 137, depth_for(storage, 291), 2}, format), prefer);
    }
  }
}

BACKEND_TEST_CASE("a packed gemm with every fusion", "[packed]") {
  const Fusions routed{bf16, Activation::clamped_swiglu, true, true, true, true, {1.5F, 1.25F}};
  for (const Placement placement : load_paths(Placement::odd)) {
    for (const RaggedSize& size : {RaggedSize{{1, 0, 2}, 74, 96, 1}, {{70, 0, 3, 150}, 74, 96, 2}}) {
      GemmFormat format{
          .type = bf16, .output = f32, .placement = placement, .c = Addend::separate, .packed = usual_packed.packed};
      check(RaggedTester(stream, size, format, routed), prefer);
      if (!full_run()) continue;
      format = {.type = f16, .placement = placement, .packed = usual_packed.packed};
      check(RaggedTester(stream, size, format, {.activation = Activation::swiglu}), prefer);
      // Only halves that are whole panels can come by tensor copies.
      check(RaggedTester(stream, {{70, 0, 3, 150}, 144, 96, 2}, format, routed), prefer);
      format = {.transpose_a = true, .placement = placement, .c = Addend::in_place, .packed = usual_packed.packed};
      check(RaggedTester(stream, size, format, {.bias = f32, .activation = Activation::gelu, .zero_tail = false}),
            prefer);
    }
  }
}

DEVICE_TEST_CASE("a plain gemm takes a packed B, with its fusions and a transposed A", "[packed]") {
  RaggedTester tester(stream, {{90}, 74, 256},
                      {.transpose_a = true, .c = Addend::separate, .packed = Storage{WeightFormat::q6_k}},
                      {.bias = f32, .activation = Activation::clamped_swiglu, .clamp = {1.5F, 1.25F}});
  const RaggedGemm all = tester.arguments();
  gemm(stream, {all.a, {}, all.c, all.d, all.alpha, all.beta, all.bias.at(0), all.activation, all.clamp, all.packed_b});
  require_no(tester.fault());
}

BACKEND_TEST_CASE("clamped_swiglu without packing", "[packed]") {
  for (const DataType type : path_types(prefer)) {
    check(RaggedTester(stream, {{70, 0, 3}, 74, 45}, {.type = type},
                       {.bias = f32, .activation = Activation::clamped_swiglu, .clamp = {1.5F, 1.25F}}),
          prefer);
  }
}

BACKEND_TEST_CASE("a packed gemm that is empty, deep, or has bad indices", "[packed][garbage]") {
  for (const RaggedSize& size : {RaggedSize{{0, 0}, 20, 64},
                                 {{2, 40}, 0, 64},
                                 {{2, 1}, 20, 0},
                                 {{2, 150}, 137, 0},
                                 {{}, 20, 64, 3},
                                 {{1, 1}, 1, 8352},
                                 {{150, 1}, 137, 8352}}) {
    check(RaggedTester(stream, size, usual_packed), prefer);
  }
  for (const std::int64_t rows : full_run() ? std::vector{3, 60} : std::vector{3}) {
    RaggedTester tester(stream, {{rows, 2}, 74, 96}, usual_packed, {.gather = true, .scatter = true});
    tester.product.gather.sliced(0, 0, 2).assign({-1, 0x1p30});
    tester.product.scatter.sliced(0, 2, 2).assign({-0x1p31, 1e6});
    check(tester, prefer);
  }
}

BACKEND_TEST_CASE("every candidate of a packed gemm gives the right result, and the same bits again", "[packed]") {
  for (const DataType type : path_types(prefer)) {
    for (const std::int64_t rows : {2, 150}) {
      RaggedTester tester(stream, {{rows, 1}, 137, 1280},
                          {.type = type, .placement = Placement::aligned, .packed = usual_packed.packed});
      std::vector<Config> candidates = tester.explain(prefer).candidates;
      if (!full_run()) candidates.resize(1);
      for (const Config& config : candidates) {
        tester.mirror.restore(tester.d);
        check(tester, {.config = config});
        require_same_bits(tester, {.config = config}, 3);
      }
    }
  }
}

DEVICE_TEST_CASE("groups are zero until they are filled, in any order", "[packed]") {
  for (const Storage& storage : full_run() ? every_storage() : std::vector{usual_packed.packed.value()}) {
    RaggedTester tester(stream, {{2, 1, 3, 2, 1}, 137, depth_for(storage, 64)},
                        {.placement = Placement::aligned, .packed = storage});
    const auto groups = [&](std::int64_t first, std::int64_t count) {
      return tester.stored_b.sliced(first, count).on_device(tester.mirror.uploader());
    };
    // A copy shares the weights, and a group may be filled again.
    PackedMatrix packed(stream, groups(3, 1), 5);
    tester.packed_b = packed;
    packed.fill(stream, 3, groups(3, 2));
    packed.fill(stream, 0, groups(0, 2));
    packed.fill(stream, 2, groups(2, 0));
    CHECK(Shape{packed.groups(), packed.columns(), packed.depth()} == Shape{5, 137, tester.product.a.size(1)});
    tester.product.b.at(2).fill(0);
    check(tester);
    packed.fill(stream, 2, groups(2, 1));
    tester.product.b = tester.stored_b.decoded(0, 137);
    check(tester);
  }
}

DEVICE_TEST_CASE("packed weights take at most 1.15 times their stored size", "[packed]") {
  for (const Storage& storage : every_storage()) {
    INFO(describe_storage(storage));
    Mirror mirror(stream);
    const reference::StoredMatrix matrix = stored_matrix(storage, {3, 144, 768}, Placement::odd, 1);
    const PackedMatrix packed(stream, matrix.on_device(mirror.uploader()));
    CHECK(packed.bytes() * 100 <= matrix.bytes() * 115);
    CHECK(packed.bytes() * 100 >= matrix.bytes() * 90);
    CHECK(stream.scratch_bytes() < matrix.bytes() / 3);
    require_no(mirror.stray_write({}));
  }
}

DEVICE_TEST_CASE("packing refuses bad tensors by name", "[packed][refusal]") {
  for (const Storage& storage : every_storage()) {
    INFO(describe_storage(storage));
    RaggedTester tester(stream, {{2, 1}, 137, 512}, {.placement = Placement::aligned, .packed = storage});
    const StoredMatrix valid = tester.stored_b.on_device(tester.mirror.uploader());
    const Spoiler<StoredMatrix> pack(tester, valid, [&](const StoredMatrix& m) { PackedMatrix(stream, m); });
    pack.refuses_bad_view("values", &StoredMatrix::values);
    pack.refuses("values", [](StoredMatrix& m) { m.values = {}; });
    pack.refuses("values", [](StoredMatrix& m) { m.values = m.values.at(0); });
    pack.refuses("values", [](StoredMatrix& m) { m.values.strides[2] = 0; });
    pack.refuses("format", [](StoredMatrix& m) { m.format = static_cast<WeightFormat>(77); });
    if (storage.depth_step() > 1) pack.refuses("values", [](StoredMatrix& m) { --m.values.sizes[2]; });
    if (valid.scales.present()) {
      pack.refuses_bad_view("scales", &StoredMatrix::scales);
      for (const int axis : {0, 1, 2}) pack.refuses("scales", [&](StoredMatrix& m) { --m.scales.sizes.at(axis); });
      if (storage.format != WeightFormat::mxfp4) pack.refuses("scales", [](StoredMatrix& m) { m.scales = {}; });
    } else if (storage.format != WeightFormat::mxfp4) {
      pack.refuses("scales", [](StoredMatrix& m) { m.scales = m.values; });
    }
    if (valid.zeros.present()) {
      pack.refuses_bad_view("zeros", &StoredMatrix::zeros);
      pack.refuses("zeros", [](StoredMatrix& m) { --m.zeros.sizes[2]; });
    } else {
      pack.refuses("zeros", [](StoredMatrix& m) { m.zeros = m.values; });
    }
    require_refusal(tester, "stored", [&] { PackedMatrix(stream, valid, 1); });
    require_refusal(tester, "stored", [&] { PackedMatrix(stream, valid, huge); });
  }
}

DEVICE_TEST_CASE("a refused fill or product leaves the weights as they were", "[packed][refusal]") {
  const Storage storage{.format = WeightFormat::int4, .type = f32, .group = 32, .zeros = true};
  RaggedTester tester(stream, {{2, 1}, 137, 128}, {.placement = Placement::aligned, .packed = storage});
  const RaggedGemm product = tester.arguments();
  const auto fill = [&](std::int64_t first, const Storage& other, const Shape& shape) {
    tester.packed_b->fill(stream, first,
                          stored_matrix(other, shape, Placement::odd, 5).on_device(tester.mirror.uploader()));
  };
  for (const std::int64_t first : {std::int64_t{-1}, std::int64_t{2}, INT64_MAX}) {
    require_refusal(tester, "stored", [&] { fill(first, storage, {1, 137, 128}); });
  }
  CHECK_THROWS_AS(fill(0, storage, {1, 136, 128}), InvalidArgument);
  CHECK_THROWS_AS(fill(0, storage, {1, 137, 96}), InvalidArgument);
  CHECK_THROWS_AS(fill(0, {WeightFormat::q4_0}, {1, 137, 128}), InvalidArgument);
  CHECK_THROWS_AS(fill(0, {.format = WeightFormat::int4, .group = 64, .zeros = true}, {1, 137, 128}), InvalidArgument);
  CHECK_THROWS_AS(fill(0, {.format = WeightFormat::int4, .group = 32}, {1, 137, 128}), InvalidArgument);
  Stream foreign{Context()};
  const reference::DeviceTensor values = upload(foreign, Tensor(f32, {2, 137, 128}));
  const PackedMatrix elsewhere(foreign, {.values = values.view});
  foreign.finish();

  const Spoiler<RaggedGemm> call(tester, product, [&](const RaggedGemm& g) { grouped_gemm(stream, g); });
  call.refuses("packed_b", [&](RaggedGemm& g) { g.b = tester.mirror.view(tester.product.b); });
  call.refuses("packed_b", [&](RaggedGemm& g) { g.packed_b = &elsewhere; });
  call.refuses("a", [](RaggedGemm& g) { --g.a.sizes[1]; });
  call.refuses("d", [](RaggedGemm& g) { --g.d.sizes[1]; });
  call.refuses("offsets", [](RaggedGemm& g) { --g.offsets.sizes[0]; });
  call.refuses("offsets", [](RaggedGemm& g) { g.offsets = {}; });
  const Gemm plain{.a = product.a, .d = product.d, .packed_b = product.packed_b};
  require_refusal(tester, "packed_b", [&] { gemm(stream, plain); });
  require_refusal(tester, "packed_b", [&] { grouped_gemm(stream, std::array{plain, plain}); });
  check(tester);
}

}  // namespace
}  // namespace gatefold::test
