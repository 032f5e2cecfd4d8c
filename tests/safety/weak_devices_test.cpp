// Devices that can do less than they report, or need special care.
#include <algorithm>
#include <new>
#include <vector>

#include "safety/driver.hpp"
#include "safety/sandbox.hpp"
#include "support/checks.hpp"
#include "support/gemm_tester.hpp"
#include "support/gru_tester.hpp"
#include "support/handles.hpp"
#include "support/routing_tester.hpp"

namespace gatefold::test {
namespace {

constexpr std::int64_t gibibyte = std::int64_t{1} << 30;

Context new_context() { return {shared_context().get(), shared_context().device().id}; }

Context new_gpu() {
  const Disguise type(CL_DEVICE_TYPE, cl_device_type{CL_DEVICE_TYPE_GPU});
  return new_context();
}

/// While it lives, every program is built from source, and `watcher` sees it first.
struct WatchedBuilds {
  explicit WatchedBuilds(decltype(before_build) watcher) {
    sandbox.set("GATEFOLD_CACHE_DIR", "off");
    before_build = std::move(watcher);
  }
  ~WatchedBuilds() { before_build = nullptr; }

  Sandbox sandbox;
};

TEST_CASE("a gpu whose kernels allow smaller work-groups than it reports runs every operation", "[weak]") {
  constexpr std::size_t allowed = 64;
  const Preference portable{.backend = Backend::portable};
  Stream stream(new_gpu());
  ListedTester product(stream, {{8, 40, 600}}, {.c = Addend::in_place});
  SumTester total(stream, {.in_place = 1});
  for (Tester* tester : std::initializer_list<Tester*>{&product, &total}) {
    const Config liked = tester->explain(portable).config;
    REQUIRE(liked.sub_group_size * liked.sub_groups_m * liked.sub_groups_n * liked.k_slices >
            static_cast<int>(allowed));
  }

  const Disguise limit(CL_KERNEL_WORK_GROUP_SIZE, allowed);
  largest_work_group = 0;
  CHECK_THROWS_WITH(total.enqueue({.prefer = {.config = total.explain({}).config}}), ContainsSubstring("allows it 64"));
  check(product, portable);
  check(total);
  check(RoutingTester(stream, {.tokens = 3000}));
  for (const Strategy strategy : {Strategy::cell, Strategy::unfused}) {
    GruTester gru(stream, {.steps = 3, .layers = 2, .options = {.backend = Backend::portable}, .in_place = true});
    check(gru, {.backend = Backend::portable, .strategy = strategy});
  }
  CHECK(largest_work_group == allowed);
}

TEST_CASE("a cpu with vectors of the other width sweeps its last rows in two parts", "[weak]") {
  const Disguise width(CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT,
                       cl_uint{shared_context().device().float_vector_width >= 16 ? 8U : 16U});
  const Disguise type(CL_DEVICE_TYPE, cl_device_type{CL_DEVICE_TYPE_CPU});
  Stream stream(new_context());
  const auto check_tall_tile = [](Tester&& tester) {
    const std::vector<Config> configs = tester.explain({.backend = Backend::cpu}).candidates;
    const auto tall = std::ranges::find(configs, 96, &Config::tile_m);
    REQUIRE(tall != configs.end());
    check(tester, {.backend = Backend::cpu, .config = *tall});
  };
  check_tall_tile(ListedTester(stream, {{14, 20, 30}}));
  check_tall_tile(RecurrentTester(stream, {.cell = Cell::lstm, .batch = 14, .projection = 24}));
}

TEST_CASE("a program that does not build gives way to the next and is not built again", "[weak]") {
  int failures = 0;
  const WatchedBuilds builds([&](const std::string& source, const std::string&) -> std::optional<cl_int> {
    // Only the last launch of the chain fails.
    if (source.find("WORK_GROUP_SIZE 256\n") == std::string::npos || source.find("HAS_CARRY 1\n") == std::string::npos)
      return {};
    ++failures;
    return CL_BUILD_PROGRAM_FAILURE;
  });
  Stream stream(new_gpu());
  SumTester tester(stream, {.inputs = 65, .in_place = 0});
  const Choice liked = tester.explain({});
  REQUIRE(liked.config.sub_group_size == 256);
  CHECK(tester.enqueue().config.sub_group_size != 256);
  require_no(tester.fault());
  const int failures_at_first = failures;
  check(SumTester(stream, {.shape = {77}, .inputs = 65, .in_place = 0}));
  CHECK(failures == failures_at_first);
}

TEST_CASE("if nothing builds the error says so and a later call tries again", "[weak]") {
  Stream stream(new_context());
  SumTester tester(stream, tiny_sum);
  {
    const WatchedBuilds builds([](const auto&, const auto&) { return CL_BUILD_PROGRAM_FAILURE; });
    CHECK_THROWS_WITH(tester.enqueue(), ContainsSubstring("CL_BUILD_PROGRAM_FAILURE"));
    require_no(tester.any_write());
  }
  check(tester);
}

TEST_CASE("a program whose compiler ran out of memory is never touched again", "[weak]") {
  const std::int64_t held = (shared_context(), held_references());
  {
    const WatchedBuilds builds([](const auto&, const auto&) -> cl_int { throw std::bad_alloc(); });
    Stream stream(new_context());
    CHECK_THROWS_AS(SumTester(stream, tiny_sum).enqueue(), DeviceError);
  }
  CHECK(held_references() == held + 1);
}

TEST_CASE("a device that cannot work says why and gets no context", "[weak]") {
  const auto require_unusable = [](const char* reason) {
    CHECK_THAT(find_device().why_unusable, ContainsSubstring(reason));
    CHECK_THROWS_WITH(Context(), ContainsSubstring(reason));
  };
  CHECK(find_device().why_unusable.empty());
  {
    const Disguise compiler(CL_DEVICE_COMPILER_AVAILABLE, cl_bool{CL_FALSE});
    require_unusable("no compiler");
  }
  {
    const Disguise language(CL_DEVICE_OPENCL_C_VERSION, "OpenCL C 1.1 ");
    require_unusable("OpenCL C 1.2");
  }
  const Disguise profile(CL_DEVICE_PROFILE, "EMBEDDED_PROFILE");
  {
    const Disguise extensions(CL_DEVICE_EXTENSIONS, "cl_khr_icd");
    require_unusable("64-bit integers");
  }
  const Disguise extensions(CL_DEVICE_EXTENSIONS, "cl_khr_icd cles_khr_int64");
  CHECK(find_device().why_unusable.empty());
}

TEST_CASE("rusticl on a cpu gets the portable back end", "[weak]") {
  const Disguise type(CL_DEVICE_TYPE, cl_device_type{CL_DEVICE_TYPE_CPU});
  const Disguise platform(CL_PLATFORM_NAME, "rusticl");
  Stream stream(new_context());
  CHECK(ListedTester(stream, {{64, 64, 64}}, {}).explain({}).config.backend == Backend::portable);
}

TEST_CASE("a device without a fused multiply-add is not asked for one", "[weak]") {
  std::string built;
  const WatchedBuilds builds([&](const std::string& source, const std::string&) {
    built = source;
    return std::nullopt;
  });
  const Disguise arithmetic(CL_DEVICE_SINGLE_FP_CONFIG, cl_device_fp_config{CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST});
  Stream stream(new_gpu());
  check(SumTester(stream, tiny_sum));
  CHECK_THAT(built, ContainsSubstring("#define HAS_FMA 0"));
}

TEST_CASE("on an intel gpu a buffer over 4 GB gets long offsets or a refusal", "[weak]") {
  const bool offers_large = GENERATE(false, true);
  std::string options;
  const WatchedBuilds builds([&](const std::string&, const std::string& given) {
    options = given;
    return CL_OUT_OF_HOST_MEMORY;
  });
  const Disguise platform(CL_PLATFORM_NAME, "Intel(R) OpenCL Graphics");
  const Disguise largest(CL_DEVICE_MAX_MEM_ALLOC_SIZE, cl_ulong{offers_large ? 8U : 4U} << 30);
  Stream stream(new_gpu());
  const Buffer buffer(stream.context(), 4);
  const Disguise size(CL_MEM_SIZE, std::size_t{8 * gibibyte});
  const auto copy_at = [&](std::int64_t element) {
    const std::array inputs{View(buffer, f32, {1}, element)};
    sum(stream, {.inputs = inputs, .y = inputs[0]}, {.action = Action::compile});
  };
  CHECK_THROWS_WITH(copy_at(gibibyte - 1), ContainsSubstring("clBuildProgram"));
  CHECK((options.find("-cl-intel-greater-than-4GB-buffer-required") != std::string::npos) == offers_large);
  CHECK_THROWS_WITH(copy_at(gibibyte), ContainsSubstring(offers_large ? "clBuildProgram" : "the device addresses"));
}

TEST_CASE("a sub-buffer at an odd origin counts as unaligned", "[weak]") {
  Stream stream(shared_context());
  const Buffer pool(stream.context(), 8192), d(stream.context(), 4096);
  const cl_buffer_region region{4096, 4096};
  const auto part = create(clReleaseMemObject, clCreateSubBuffer, pool.get(), 0, CL_BUFFER_CREATE_TYPE_REGION, &region);
  const auto is_aligned = [&] {
    const View factor(part, f32, {32, 32});
    Choice choice;
    gemm(stream, {.a = factor, .b = factor, .d = View(d, f32, {32, 32})},
         {.choice = &choice, .action = Action::explain});
    return !choice.shape_class.ends_with("unaligned");
  };
  CHECK(is_aligned());
  const Disguise origin(CL_MEM_OFFSET, std::size_t{4});
  CHECK_FALSE(is_aligned());
}

}  // namespace
}  // namespace gatefold::test
