// The lifetimes of contexts, streams and models.
#include <cctype>

#include "support/checks.hpp"
#include "support/gemm_tester.hpp"
#include "support/gru_tester.hpp"
#include "support/handles.hpp"
#include "support/samples.hpp"

namespace gatefold::test {
namespace {

DEVICE_TEST_CASE("every operation runs in an adopted context and queue", "[context]") {
  const cl_device_id device = stream.context().device().id;
  auto own_context = create(clReleaseContext, clCreateContext, nullptr, 1, &device, nullptr, nullptr);
  auto own_queue = create(clReleaseCommandQueue, clCreateCommandQueue, own_context.get(), device, 0);
  Stream adopted(Context(own_context.get(), device), own_queue.get());
  CHECK(adopted.context().get() == own_context.get());
  CHECK(adopted.get() == own_queue.get());
  CHECK_THROWS_AS(Stream(stream.context(), own_queue.get()), InvalidArgument);

  own_queue.reset();
  own_context.reset();
  for (const Sample& sample : samples()) check(*sample.make(adopted), sample.prefer);
}

DEVICE_TEST_CASE("a context that replaces a released one has programs of its own", "[context][pitfalls]") {
  for (int round = 0; round < 3; ++round) {
    Stream fresh{Context()};
    check(ListedTester(fresh, {{20, 30, 40}}));
    const Statistics counts = fresh.context().statistics();
    CHECK(counts.programs_compiled + counts.programs_from_cache > 0);
  }
}

DEVICE_TEST_CASE("a stream and a model may be destroyed with work in flight", "[context]") {
  for (const Sample& sample : samples()) {
    const auto tester = sample.make(stream);
    cl_event done = nullptr;
    {
      Stream doomed(stream.context());
      tester->enqueue_on(doomed, {.done = &done, .prefer = sample.prefer});
      if (auto* gru = dynamic_cast<GruTester*>(tester.get())) gru->model.reset();
    }
    const Owned<cl_event> owner = own(done);
    check_status(clWaitForEvents(1, &done));
    require_no(tester->fault());
  }
}

DEVICE_TEST_CASE("a context and all buffers may be destroyed with work in flight", "[context]") {
  cl_event done = nullptr;
  {
    Stream doomed{Context()};
    GruTester(doomed, {.steps = 2000}).enqueue({.done = &done});
  }
  const Owned<cl_event> owner = own(done);
  CHECK(clWaitForEvents(1, &done) == CL_SUCCESS);
}

DEVICE_TEST_CASE("a model keeps its weights when their buffers change or go", "[gru][context]") {
  GruTester tester(stream, {});
  {
    GruTester source(stream, {});
    tester.model = Gru(stream, source.weight_arguments());
    stream.finish();
    const reference::CellWeights& cell = source.weights.front();
    for (const Tensor& tensor : {cell.input, cell.recurrent, cell.bias, cell.recurrent_bias}) {
      tensor.fill(nan);
      source.mirror.restore(tensor);
    }
  }
  for (const Strategy strategy : device_strategies()) {
    tester.rerun({.strategy = strategy});
    require_no(tester.fault());
  }
}

DEVICE_TEST_CASE("a moved stream keeps its queue and scratch", "[context]") {
  Stream first(stream.context());
  GruTester(first, {}).enqueue({.prefer = {.strategy = Strategy::unfused}});
  const cl_command_queue queue = first.get();
  const std::int64_t scratch = first.scratch_bytes();
  CHECK(scratch > 0);
  stream = std::move(first);
  CHECK(stream.get() == queue);
  CHECK(stream.scratch_bytes() == scratch);
  check(GruTester(stream, {}), {.strategy = Strategy::unfused});
}

TEST_CASE("devices are found by index and by part of a name", "[context]") {
  const std::vector<DeviceInfo> devices = list_devices();
  for (std::size_t i = 0; i < devices.size(); ++i) CHECK(find_device(std::to_string(i)).id == devices[i].id);
  const DeviceInfo& device = shared_context().device();
  std::string shouted = device.name.substr(1);
  for (char& letter : shouted) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  CHECK(find_device(shouted).name == device.name);
  CHECK(find_device(device.is_gpu ? "GPU" : "cpu").is_gpu == device.is_gpu);
  CHECK_THROWS_AS(find_device(std::to_string(devices.size())), InvalidArgument);
  CHECK_THROWS_WITH(find_device("abacus"), ContainsSubstring("abacus"));
}

// Otherwise a back end that fails its known-answer test would only turn its test cases into skips.
TEST_CASE("the device has the back ends of its kind", "[context]") {
  const Context& context = shared_context();
  CHECK(context.why_unavailable(Backend::portable) == "");
  if (!context.device().is_gpu) CHECK(context.why_unavailable(Backend::cpu) == "");
  if (context.device().nvidia_sm >= 80) CHECK(context.why_unavailable(Backend::nvidia_mma) == "");
  if (context.device().nvidia_sm == 90) CHECK(context.why_unavailable(Backend::nvidia_wgmma) == "");
}

}  // namespace
}  // namespace gatefold::test
