// Wait lists, returned events and the caller's queues.
#include "support/checks.hpp"
#include "support/experts_tester.hpp"
#include "support/gru_tester.hpp"
#include "support/handles.hpp"
#include "support/samples.hpp"
#include "support/sum_tester.hpp"

namespace gatefold::test {
namespace {

/// Releases its own reference to the queue, so the stream must have retained it.
Stream out_of_order_stream(const Context& context) {
  cl_command_queue_properties supported = 0;
  check_status(clGetDeviceInfo(context.device().id, CL_DEVICE_QUEUE_PROPERTIES, sizeof supported, &supported, nullptr));
  const cl_command_queue_properties wanted = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
  if ((supported & wanted) == 0) skip("the device has no out-of-order queues");
  return {context,
          create(clReleaseCommandQueue, clCreateCommandQueue, context.get(), context.device().id, wanted).get()};
}

bool is_complete(cl_event event) {
  cl_int status = CL_QUEUED;
  check_status(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, nullptr));
  return status == CL_COMPLETE;
}

/// Takes over `done`, which must not complete before the gate opens, and waits for it.
void open_and_await(Gate& gate, Stream& subject, cl_event done) {
  REQUIRE(done != nullptr);
  const Owned<cl_event> owner = own(done);
  check_status(clFlush(subject.get()));
  CHECK_FALSE(is_complete(done));
  gate.open();
  check_status(clWaitForEvents(1, &done));
}

/// The operands hold poison until a gate opens, after the call has returned. A call that waits for the device hangs
/// here, and one that starts early reads the poison. The results are read on another queue, after only the event.
void check_gated(Tester& tester, Stream& subject, const Preference& prefer) {
  tester.explain(prefer);  // Uploads the operands.
  tester.stream().finish();

  Gate gate(subject.context());
  const Owned<cl_event> restored = tester.mirror.restore_all_after(gate.get());
  const cl_event wait[]{gate.get(), restored.get()};
  cl_event done = nullptr;
  tester.enqueue_on(subject, {.wait = wait, .done = &done, .prefer = prefer});
  INFO(tester.describe());
  open_and_await(gate, subject, done);
  require_no(tester.fault());
}

DEVICE_TEST_CASE("calls honour their events on an in-order queue", "[events]") {
  for (const Sample& sample : samples()) {
    Stream subject(stream.context());
    check_gated(*sample.make(stream), subject, sample.prefer);
  }
}

DEVICE_TEST_CASE("calls honour their events on an out-of-order queue", "[events][pitfalls]") {
  Stream subject = out_of_order_stream(stream.context());
  for (const Sample& sample : samples()) check_gated(*sample.make(stream), subject, sample.prefer);
}

DEVICE_TEST_CASE("calls with no work still honour their events", "[events]") {
  Stream subject = out_of_order_stream(stream.context());
  SumTester empty_sum(stream, {.shape = {0}});
  check_gated(empty_sum, subject, {});
  GruTester no_rows(stream, {.batch = 0});
  check_gated(no_rows, subject, {});
  ExpertsTester no_tokens(stream, {.tokens = 0});
  check_gated(no_tokens, subject, {});
}

DEVICE_TEST_CASE("calls that share scratch follow each other on an out-of-order queue", "[events]") {
  Stream subject = out_of_order_stream(stream.context());
  std::vector<std::pair<std::unique_ptr<Tester>, Preference>> queued;
  for (int round = 0; round < 2; ++round) {
    for (const Sample& sample : samples()) {
      queued.emplace_back(sample.make(stream), sample.prefer);
      queued.back().first->explain(sample.prefer);
    }
  }

  // Only the first call waits for the gate, and only the last one's event is awaited.
  Gate gate(stream.context());
  const cl_event wait[]{gate.get()};
  cl_event done = nullptr;
  for (std::size_t i = 0; i < queued.size(); ++i) {
    queued[i].first->enqueue_on(subject, {.wait = std::span(wait, i == 0 ? 1 : 0),
                                          .done = i + 1 == queued.size() ? &done : nullptr,
                                          .prefer = queued[i].second});
  }
  open_and_await(gate, subject, done);
  for (const auto& entry : queued) require_no(entry.first->fault());
}

DEVICE_TEST_CASE("packing and filling an expert layer honour their events", "[experts][events]") {
  ExpertsTester tester(stream, {.rule = RouterRule{.top_k = 2}});
  const reference::Uploader upload = tester.mirror.uploader();
  const ExpertOptions options = tester.model.options_on_device(upload);
  const ExpertWeights first = tester.model.weights_on_device(0, 1, upload);
  const ExpertWeights rest = tester.model.weights_on_device(1, tester.model.count() - 1, upload);
  Stream packer = out_of_order_stream(stream.context());
  const auto gated = [&](const std::function<void(const Call&)>& pack) {
    Gate gate(stream.context());
    const Owned<cl_event> restored = tester.mirror.restore_all_after(gate.get());
    const cl_event wait[]{restored.get()};
    cl_event done = nullptr;
    pack({.wait = wait, .done = &done});
    open_and_await(gate, packer, done);
  };
  gated([&](const Call& call) { tester.layer.emplace(packer, first, options, call); });
  gated([&](const Call& call) { tester.layer->fill(packer, 1, rest, call); });
  check(tester);
}

DEVICE_TEST_CASE("a gru runs on another stream only after its packing", "[gru][events]") {
  GruTester tester(stream, {});
  const std::vector<GruWeights> weights = tester.weight_arguments();
  Stream packer(stream.context());
  Stream runner(stream.context());

  Gate gate(stream.context());
  tester.arguments();
  const Owned<cl_event> restored = tester.mirror.restore_all_after(gate.get());
  const cl_event wait[]{restored.get()};
  cl_event packed = nullptr;
  tester.model = Gru(packer, weights, GruOptions{}, Call{.wait = wait, .done = &packed});
  const Owned<cl_event> owner = own(packed);
  tester.enqueue_on(runner, {});
  check_status(clFlush(runner.get()));
  CHECK_FALSE(is_complete(packed));
  gate.open();
  runner.finish();
  require_no(tester.fault());
}

}  // namespace
}  // namespace gatefold::test
