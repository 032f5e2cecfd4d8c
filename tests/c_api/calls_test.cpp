// Calls and handles, and exceptions as statuses.
#include <thread>

#include "c_api/fixture.hpp"

namespace gatefold::test {
namespace {

TEST_CASE_METHOD(Fixture, "C: a call's action, preference, choice and events") {
  const Array a = floats({3, 5}), b = floats({5, 4}), d = floats({3, 4});
  const gatefold_gemm_args args{nullptr, nullptr, a.c, b.c, {}, d.c, {}, 0, {}, {}};
  const auto programs = [&] { return c_info().programs_compiled + c_info().programs_from_cache; };
  gatefold_choice first{};
  gatefold_call call{};
  call.backend = GATEFOLD_BACKEND_PORTABLE;
  call.choice = &first;
  call.action = GATEFOLD_ACTION_EXPLAIN;
  require_success(gatefold_gemm(c_stream.get(), &args, &call));
  REQUIRE(programs() == 0);
  REQUIRE(parse_config(first.config).backend == Backend::portable);
  REQUIRE_THAT(first.shape_class, ContainsSubstring("gemm f32"));

  gatefold_choice second{};
  call = {};
  call.config = first.config;
  call.choice = &second;
  call.action = GATEFOLD_ACTION_PREPARE;
  require_success(gatefold_gemm(c_stream.get(), &args, &call));
  REQUIRE(std::string(second.config) == first.config);
  REQUIRE(std::string(second.source) == "caller");
  const std::int64_t prepared_programs = programs();
  REQUIRE(prepared_programs > 0);
  const std::int64_t allocations = c_info().allocations;

  cl_event gate = clCreateUserEvent(context.get(), nullptr);
  cl_event done = nullptr;
  call.wait = &gate;
  call.wait_count = 1;
  call.done = &done;
  call.action = GATEFOLD_ACTION_RUN;
  CHECK(gatefold_gemm(c_stream.get(), &args, &call) == GATEFOLD_SUCCESS);
  cl_int state = CL_COMPLETE;
  clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr);
  CHECK(state > CL_RUNNING);
  clSetUserEventStatus(gate, CL_COMPLETE);
  CHECK(clWaitForEvents(1, &done) == CL_SUCCESS);
  clReleaseEvent(gate);
  clReleaseEvent(done);
  REQUIRE(programs() == prepared_programs);
  REQUIRE(c_info().allocations == allocations);
}

TEST_CASE_METHOD(Fixture, "C: handles show the objects that they adopted") {
  gatefold_stream_info info{};
  require_success(gatefold_stream_describe(c_stream.get(), &info));
  REQUIRE(info.queue == stream.get());
  REQUIRE(c_info().context == context.get());
  REQUIRE(c_info().device == context.device().id);
  REQUIRE(c_info().device_name == context.device().name);
}

TEST_CASE_METHOD(Fixture, "C: bad input becomes a status and a message") {
  gatefold_context* unmade = nullptr;
  require_refusal(gatefold_context_create("no such device", &unmade), "'no such device' matches none");
  REQUIRE(unmade == nullptr);
  require_refusal(gatefold_context_create(nullptr, nullptr), "context is null");

  const Array a = floats({3, 5}), b = floats({5, 4}), d = floats({3, 4});
  gatefold_gemm_args args{nullptr, nullptr, a.c, b.c, {}, d.c, {}, 0, {}, {}};
  require_refusal(gatefold_gemm(nullptr, &args, nullptr), "stream is null");
  require_refusal(gatefold_gemm(c_stream.get(), nullptr, nullptr), "product is null");
  require_refusal(gatefold_grouped_gemm(c_stream.get(), nullptr, 1, nullptr), "groups is null");
  require_refusal(gatefold_gru_step(c_stream.get(), nullptr, nullptr, nullptr), "is null");
  require_refusal(gatefold_experts_run(c_stream.get(), nullptr, nullptr, nullptr), "is null");
  gatefold_packed* unpacked = nullptr;
  const gatefold_stored_matrix unknown{77, a.c, {}, {}};
  require_refusal(gatefold_packed_create(c_stream.get(), &unknown, 0, nullptr, &unpacked), "format");
  REQUIRE(unpacked == nullptr);

  gatefold_call call{};
  call.backend = 77;
  require_refusal(gatefold_gemm(c_stream.get(), &args, &call), "backend");
  call = {};
  call.config = "colour=red";
  require_refusal(gatefold_gemm(c_stream.get(), &args, &call), "colour");
  call = {};
  call.wait_count = 1;
  require_refusal(gatefold_gemm(c_stream.get(), &args, &call), "call.wait is null");

  args.d.type = 77;
  require_refusal(gatefold_gemm(c_stream.get(), &args, nullptr), "gemm: d ");
  gatefold_view too_deep = a.c;
  too_deep.rank = 77;
  const gatefold_sum_args terms{&too_deep, nullptr, 1, too_deep};
  require_refusal(gatefold_sum(c_stream.get(), &terms, nullptr), "77 axes");
}

TEST_CASE("C: each thread has its own last error") {
  require_refusal(gatefold_stream_describe(nullptr, nullptr), "stream is null");
  std::string elsewhere = "unset";
  std::thread([&] {
    elsewhere = gatefold_last_error();
    gatefold_gru_describe(nullptr, nullptr);
  }).join();
  REQUIRE(elsewhere.empty());
  REQUIRE(std::string(gatefold_last_error()) == "stream is null");
}

}  // namespace
}  // namespace gatefold::test
