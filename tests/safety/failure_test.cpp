// Each OpenCL call fails in turn.
#include <cstdlib>
#include <set>

#include "safety/driver.hpp"
#include "safety/sandbox.hpp"
#include "support/checks.hpp"
#include "support/gemm_tester.hpp"
#include "support/gru_tester.hpp"
#include "support/routing_tester.hpp"
#include "support/samples.hpp"

namespace gatefold::test {
namespace {

using Functions = std::set<std::string>;

struct Trial {
  std::function<void()> set_up = [] {};
  std::function<void()> attempt;
  std::function<void()> recover;  ///< Checks that all still works, and drops what `set_up` and `attempt` made.
  Functions harmless{};           ///< Those whose failure need not show.
};

/// Returns the functions that failed.
Functions fail_each_call(const Trial& trial) {
  Functions failed;
  for (std::int64_t calls_before = 0;; ++calls_before) {
    const std::int64_t held = held_references();
    trial.set_up();
    std::string function;
    std::string message;
    {
      const InjectedFailure failure(calls_before);
      try {
        trial.attempt();
      } catch (const DeviceError& error) {
        message = error.what();
      }
      function = failure.function;
    }
    INFO("call " << calls_before << ", " << function);
    if (function.empty()) {
      REQUIRE(message == "");
    } else if (!message.empty() || !trial.harmless.contains(function)) {
      REQUIRE_THAT(message, ContainsSubstring(function + " failed with CL_OUT_OF_HOST_MEMORY"));
    }
    trial.recover();
    REQUIRE(held_references() == held);
    if (function.empty()) return failed;
    failed.insert(function);
  }
}

void require_among(const Functions& failed, const Functions& expected) {
  for (const std::string& function : expected) {
    INFO(function);
    CHECK(failed.contains(function));
  }
}

/// Every attempt is the first call of a new stream, so it makes kernels and scratch memory too.
Functions fail_each_call_of(const Sample& sample, cl_command_queue_properties properties) {
  const Context& context = shared_context();
  Stream stream(context);
  const auto tester = sample.make(stream);
  const std::vector<std::uint32_t> right = tester->rerun(sample.prefer);
  require_no(tester->fault());
  const auto start_anew = [&] {
    const auto queue =
        create(clReleaseCommandQueue, clCreateCommandQueue, context.get(), context.device().id, properties);
    stream = Stream(context, queue.get());
    if (auto* gru = dynamic_cast<GruTester*>(tester.get())) gru->model.reset();
  };
  start_anew();
  INFO(tester->describe());
  return fail_each_call({.attempt =
                             [&] {
                               cl_event done = nullptr;
                               tester->enqueue({.done = &done, .prefer = sample.prefer});
                               clReleaseEvent(done);
                             },
                         .recover =
                             [&] {
                               stream.finish();
                               REQUIRE((tester->rerun(sample.prefer) == right));
                               start_anew();
                             }});
}

DEVICE_TEST_CASE("a failure inside a gemm or sum or routing spoils no later call", "[failure]") {
  const cl_command_queue_properties properties = GENERATE(0, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  const GemmFormat format{.type = bf16, .placement = Placement::aligned, .c = Addend::in_place};
  Functions failed;
  for (const auto& make : {maker<ListedTester>(std::vector<GemmSize>{{7, 16, 8}, {9, 8, 24}, {3, 8, 8}}, format, 2),
                           maker<ListedTester>(std::vector<GemmSize>{{1, 8, 8200}}, format),
                           maker<SumTester>(SumCase{.shape = {9}, .inputs = 70, .one_buffer = true}),
                           maker<RoutingTester>(RoutingCase{})}) {
    failed.merge(fail_each_call_of({make}, properties));
  }
  require_among(failed, {"clGetMemObjectInfo", "clCreateKernel", "clCreateBuffer", "clEnqueueWriteBuffer",
                         "clSetEventCallback", "clSetKernelArg", "clEnqueueNDRangeKernel", "clFlush"});
}

DEVICE_TEST_CASE("a failure while a gru packs or runs spoils no later call", "[failure]") {
  const GruCase problem{.steps = 2, .batch = 2, .layers = 2, .options = {.type = bf16}, .in_place = true};
  for (const Strategy strategy : device_strategies()) {
    require_among(fail_each_call_of({maker<GruTester>(problem), {.strategy = strategy}}, 0),
                  {"clCreateBuffer", "clGetEventInfo", "clEnqueueNDRangeKernel"});
  }
}

TEST_CASE("a failure while making and using the basic objects is named", "[failure]") {
  const cl_device_id device = shared_context().device().id;
  const auto own_context = create(clReleaseContext, clCreateContext, nullptr, 1, &device, nullptr, nullptr);
  const auto use = [&] {
    Stream stream(Context(own_context.get(), device));
    Stream adopted(stream.context(), stream.get());
    std::array bytes{std::byte{1}, std::byte{2}};
    const Buffer buffer(stream.context(), bytes);
    adopted.write(buffer, bytes);
    adopted.read(buffer, bytes);
    adopted.finish();
  };
  require_among(fail_each_call({.attempt = use, .recover = use}),
                {"clGetContextInfo", "clGetDeviceInfo", "clGetPlatformInfo", "clCreateCommandQueue",
                 "clGetCommandQueueInfo", "clEnqueueReadBuffer", "clWaitForEvents", "clFinish"});
}

TEST_CASE("a failure while looking for a device is named unless another platform has one", "[failure]") {
  const bool has_others = list_devices().size() > 1;
  const auto open = [] { const Context context("0"); };
  Trial trial{.attempt = open, .recover = open};
  if (has_others) trial.harmless = {"clGetDeviceIDs", "clGetDeviceInfo", "clGetPlatformInfo"};
  require_among(fail_each_call(trial), {"clGetPlatformIDs", "clGetDeviceIDs", "clCreateContext"});
}

TEST_CASE("a loader that cuts its list of drivers hides none from later readers") {
  shared_context();  // The real loader reads the variable only once.
  Sandbox sandbox;
  sandbox.set("OCL_ICD_FILENAMES", "first.so:second.so");
  cuts_driver_list = true;
  list_devices();
  REQUIRE_FALSE(cuts_driver_list);
  REQUIRE(std::string(std::getenv("OCL_ICD_FILENAMES")) == "first.so:second.so");
}

TEST_CASE("a failed build is tried again and a failure of the cache costs only a compile", "[failure][cache]") {
  const bool cached = GENERATE(false, true);
  const Sandbox sandbox;
  sum_on_new_context();
  const Context& shared = shared_context();
  Stream stream(shared);
  SumTester tester(stream, tiny_sum);
  tester.explain({});
  Trial trial{.attempt = [&] { tester.enqueue(); }, .recover = {}, .harmless = {"clGetProgramInfo"}};
  trial.set_up = [&] {
    if (!cached) std::filesystem::remove_all(sandbox.path("cache"));
    stream = Stream(Context(shared.get(), shared.device().id));
  };
  trial.recover = [&] {
    check(tester);
    stream = Stream(shared);
  };
  if (cached) trial.harmless.insert({"clCreateProgramWithBinary", "clBuildProgram"});
  require_among(fail_each_call(trial),
                {cached ? "clCreateProgramWithBinary" : "clCreateProgramWithSource", "clBuildProgram"});
}

}  // namespace
}  // namespace gatefold::test
