// Where operands may lie: in sub-buffers, side by side in one buffer, and beyond 32-bit offsets.
#include "support/checks.hpp"
#include "support/gemm_tester.hpp"
#include "support/gru_tester.hpp"
#include "support/handles.hpp"
#include "support/samples.hpp"
#include "support/sum_tester.hpp"

namespace gatefold::test {
namespace {

constexpr std::size_t pool_bytes = 16 << 20;
constexpr std::size_t four_gigabytes = std::size_t{1} << 32;

/// Element 2^31 of a 16-bit type lies `pool_bytes` before its end. Only small parts are ever touched.
Buffer huge_buffer(const Context& context) {
  if (context.device().max_allocation_bytes < static_cast<std::int64_t>(four_gigabytes + pool_bytes)) {
    skip("the device cannot allocate more than 4 GB");
  }
  return {context, four_gigabytes + pool_bytes};
}

/// A copy of a 16-bit tensor of three positions on its first axis, 2^30 elements apart.
View spread(Stream& stream, const Tensor& tensor, const Buffer& buffer) {
  View view = tensor.view(buffer);
  view.strides[0] = (std::int64_t{1} << 30) + 8;
  for (std::int64_t i = 0; i < tensor.size(0); ++i) {
    const View part = tensor.at(i).view();
    check_status(clEnqueueWriteBuffer(stream.get(), buffer.get(), CL_TRUE, view.at(i).offset * 2,
                                      (reference::extent(part) - part.offset) * 2,
                                      tensor.bytes().data() + part.offset * 2, 0, nullptr, nullptr));
  }
  return view;
}

DEVICE_TEST_CASE("operands in sub-buffers of one buffer", "[buffers]") {
  const Buffer pool(stream.context(), pool_bytes);
  for (const Sample& sample : samples()) {
    const auto tester = sample.make(stream);
    tester->mirror.use_pool(pool, 4096, true);
    check(*tester, sample.prefer);
  }
}

DEVICE_TEST_CASE("an overlap through a sub-buffer is refused", "[buffers][refusal]") {
  SumTester tester(stream, {.shape = {4000}, .inputs = 1});
  const std::vector<View> inputs = tester.input_views();
  const cl_buffer_region region{4096, 3000 * sizeof(float)};
  const auto part =
      create(clReleaseMemObject, clCreateSubBuffer, inputs[0].buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &region);
  const View first_part[]{inputs[0].sliced(0, 0, 3000)};
  require_refusal(tester, "y", [&] { sum(stream, {.inputs = first_part, .y = View(part, f32, {3000})}); });
}

DEVICE_TEST_CASE("operands that start past element 2^31", "[buffers][pitfalls]") {
  const Buffer pool = huge_buffer(stream.context());
  for (const Sample& sample : samples()) {
    const auto tester = sample.make(stream);
    tester->mirror.use_pool(pool, four_gigabytes, false);
    check(*tester, sample.prefer);
  }
}

BACKEND_TEST_CASE("gemm with offsets and strides past 2^31 elements", "[gemm][buffers][pitfalls]") {
  const Buffer pool = huge_buffer(stream.context());
  for (const Placement placement : load_paths(Placement::aligned)) {
    const GemmFormat format{.type = bf16, .placement = placement};
    ListedTester far(stream, {{70, 40, 24}, {3, 5, 7}}, format);
    far.mirror.use_pool(pool, four_gigabytes, false);
    check(far, prefer);

    for (const bool of_a : {true, false}) {
      RaggedTester tester(stream, {{1, 1, 1}, 40, 24}, format);
      RaggedGemm product = tester.arguments();
      (of_a ? product.a : product.b) = spread(stream, of_a ? tester.product.a : tester.product.b, pool);
      grouped_gemm(stream, product, {.prefer = prefer});
      require_no(tester.fault());
    }
  }
}

DEVICE_TEST_CASE("gru and sum with strides past 2^31 elements", "[gru][sum][buffers][pitfalls]") {
  const Buffer pool = huge_buffer(stream.context());
  for (const Strategy strategy : device_strategies()) {
    GruTester tester(
        stream,
        {.steps = 3, .layers = 2, .options = {.type = bf16}, .placement = Placement::aligned, .in_place = true});
    tester.explain({.strategy = strategy});  // Packs the model.
    GruSequence sequence = tester.arguments();
    sequence.x = spread(stream, tester.inputs.x, pool);
    tester.model->run(stream, sequence, {.prefer = {.strategy = strategy}});
    require_no(tester.fault());
  }

  SumTester tester(stream, {.shape = {3, 100}, .types = {bf16}});
  std::vector<View> inputs = tester.input_views();
  inputs[1] = spread(stream, tester.inputs[1], pool);
  sum(stream, {inputs, tester.scales, tester.mirror.view(tester.y)});
  require_no(tester.fault());
}

DEVICE_TEST_CASE("a buffer and a stream copy bytes both ways", "[buffers]") {
  Random random(1);
  const Tensor first = random.fill(Tensor(f32, {100}));
  const Tensor second = random.fill(Tensor(f32, {100}));
  const Tensor copy(f32, {100});
  const Buffer buffer(stream.context(), first.bytes());
  stream.read(buffer, copy.bytes());
  CHECK(copy.bits() == first.bits());
  stream.write(buffer, second.bytes());
  stream.read(buffer, copy.bytes());
  CHECK(copy.bits() == second.bits());

  CHECK(Buffer(stream.context(), 0).get() == nullptr);
  CHECK_THROWS_AS(stream.read(buffer, Tensor(f32, {101}).bytes()), Error);
  CHECK_THROWS_AS(Buffer(stream.context(), SIZE_MAX / 2), Error);
}

DEVICE_TEST_CASE("a stream copies at an offset and without waiting", "[buffers]") {
  std::array<char, 8> held{'a', 'b', 'c', 'd', 'e', 'f', 'g', 'h'};
  const auto bytes = std::as_writable_bytes(std::span(held));
  const Buffer buffer(stream.context(), bytes);
  stream.write(buffer, bytes.first(2), 6);

  // Neither copy can start before the gate opens, so a call that waited would never return.
  const auto gate = create(clReleaseEvent, clCreateUserEvent, stream.context().get());
  cl_event done = nullptr;
  stream.enqueue_write(buffer, bytes.first(1), 4, {.wait = std::array{gate.get()}});
  stream.enqueue_read(buffer, bytes.subspan(1, 4), 3, {.done = &done});
  check_status(clSetUserEventStatus(gate.get(), CL_COMPLETE));
  check_status(clWaitForEvents(1, &done));
  clReleaseEvent(done);
  stream.read(buffer, bytes.last(1), 7);
  CHECK(std::string(held.begin(), held.end()) == "adafafgb");

  CHECK_THROWS_WITH(stream.enqueue_read(buffer, bytes.first(2), 7), ContainsSubstring("2 bytes at offset 7"));
  CHECK_THROWS_AS(stream.write(buffer, bytes, SIZE_MAX), InvalidArgument);
}

DEVICE_TEST_CASE("pinned memory carries data to the device and back with one wait", "[buffers]") {
  const HostBuffer in(stream.context(), 12), out(stream.context(), 12);
  const Buffer buffer(stream.context(), 12);
  const std::array inputs{View(buffer, f32, {3})};
  for (const float first : {1.0F, 5.0F}) {
    std::ranges::copy(std::array{first, 2.0F, 3.0F}, in.as<float>().begin());
    stream.enqueue_write(buffer, in.as());
    sum(stream, {.inputs = inputs, .scales = std::array{2.0F}, .y = inputs[0]});
    stream.read(buffer, out.as());
    CHECK(std::ranges::equal(out.as<float>(), std::array{2 * first, 4.0F, 6.0F}));
  }
  CHECK(HostBuffer(stream.context(), 0).as().empty());
}

DEVICE_TEST_CASE("packed weights of more than 4 GiB are cleared, filled and read", "[packed]") {
  constexpr std::int64_t width = 1024, groups = 1300;
  const DeviceInfo& device = stream.context().device();
  if (!device.is_gpu || device.max_allocation_bytes < 2 * groups * width * width * 4)
    skip("it needs a GPU's largest buffers");
  const std::vector<float> ones(width * width, 1);
  std::vector<std::int32_t> ends(groups);
  ends.back() = 1;
  const Buffer values(stream.context(), std::as_bytes(std::span(ones))), d(stream.context(), 4 * width);
  const Buffer offsets(stream.context(), std::as_bytes(std::span(ends)));
  const StoredMatrix stored{.values = View(values, f32, {1, width, width})};
  PackedMatrix packed(stream, stored, groups);
  const auto last_product = [&] {
    grouped_gemm(stream, {.a = View(values, f32, {1, width}),
                          .offsets = View(offsets, i32, {groups}),
                          .d = View(d, f32, {1, width}),
                          .packed_b = &packed});
    std::vector<float> result(width);
    stream.read(d, std::as_writable_bytes(std::span(result)));
    return result;
  };
  REQUIRE(last_product() == std::vector<float>(width, 0));
  packed.fill(stream, groups - 1, stored);
  REQUIRE(last_product() == std::vector<float>(width, width));
}

}  // namespace
}  // namespace gatefold::test
