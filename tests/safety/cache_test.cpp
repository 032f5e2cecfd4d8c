// The disk cache of compiled programs, the log and the dump of sources.
#include <unistd.h>

#include "safety/driver.hpp"
#include "safety/sandbox.hpp"
#include "support/checks.hpp"
#include "support/handles.hpp"

namespace gatefold::test {
namespace {

namespace fs = std::filesystem;

bool compiles() {
  const Statistics counts = sum_on_new_context();
  REQUIRE(counts.programs_compiled + counts.programs_from_cache == 1);
  return counts.programs_compiled == 1;
}

TEST_CASE("child: a sum", "[.child]") { sum_on_new_context(); }

TEST_CASE("child: a sum without standard error", "[.child]") {
  close(STDERR_FILENO);
  sum_on_new_context();
}

TEST_CASE("a second process compiles nothing and the log says so only when asked", "[cache][pitfalls]") {
  const Sandbox sandbox;
  const auto log_of = [](const std::string& setting) {
    const Outcome outcome = Child("child: a sum", {"GATEFOLD_LOG=" + setting}).wait();
    REQUIRE(outcome.exit_code == 0);
    return outcome.err;
  };
  CHECK_THAT(log_of("1"), ContainsSubstring("gatefold: sum f32 inputs=1 elements=8: backend=") &&
                              ContainsSubstring("(heuristic)") && ContainsSubstring(": compiled"));
  CHECK_THAT(log_of("1"), ContainsSubstring(": from the disk cache") && !ContainsSubstring("compiled"));
  CHECK_THAT(log_of("0"), !ContainsSubstring("gatefold"));
  CHECK(Child("child: a sum without standard error", {"GATEFOLD_LOG=1"}).wait().exit_code == 0);
}

TEST_CASE("a damaged cache entry is compiled again and repaired", "[cache][pitfalls]") {
  const Sandbox sandbox;
  REQUIRE(compiles());
  const std::string name = sandbox.files_in("cache").at(0);
  const std::string whole = sandbox.read(name);
  const auto flipped = [&](std::size_t at) {
    std::string entry = whole;
    entry.at(at) ^= 1;
    return entry;
  };
  for (const std::string& damaged :
       {std::string(), whole.substr(0, whole.size() - 1), whole + '\0', flipped(0),
        flipped(whole.find(shared_context().device().driver, 34)), flipped(whole.size() - 1)}) {
    sandbox.write(name, damaged);
    CHECK(compiles());
    CHECK_FALSE(compiles());
  }
  CHECK(sandbox.files_in("cache").size() == 1);
}

TEST_CASE("another driver version does not load the cache entry", "[cache][pitfalls]") {
  const Sandbox sandbox;
  REQUIRE(compiles());
  for (const cl_device_info query : {CL_DRIVER_VERSION, CL_DEVICE_VERSION}) {
    const Disguise updated(query, "OpenCL 1.2 updated", sizeof "OpenCL 1.2 updated");
    CHECK(compiles());
    CHECK_FALSE(compiles());
  }
  CHECK_FALSE(compiles());
}

TEST_CASE("a cache that is off or cannot be written costs only a compile", "[cache]") {
  Sandbox sandbox;
  // Permissions would not stop root, but nobody can make a folder inside a file.
  sandbox.set("GATEFOLD_CACHE_DIR", GENERATE(false, true) ? "off" : sandbox.write("file", "") + "/cache");
  sandbox.set("XDG_CACHE_HOME", sandbox.path("home"));
  CHECK(compiles());
  CHECK(compiles());
  CHECK_FALSE(fs::exists(sandbox.path("home/gatefold")));
}

TEST_CASE("a full cache drops the entries used longest ago and no other file", "[cache]") {
  const Sandbox sandbox;
  REQUIRE(compiles());
  const std::string used = sandbox.path(sandbox.files_in("cache").at(0));
  const auto now = fs::file_time_type::clock::now();
  const auto sparse_file = [&](const std::string& name, int hours_old) {
    const std::string file = sandbox.write("cache/" + name, "");
    fs::resize_file(file, 200 << 20);
    fs::last_write_time(file, now - std::chrono::hours(hours_old));
    return file;
  };
  const std::string newer = sparse_file("1.gatefold-program", 1);
  const std::string older = sparse_file("2.gatefold-program", 2);
  const std::string foreign = sparse_file("notes.txt", 3);
  fs::last_write_time(used, now - std::chrono::hours(4));
  REQUIRE_FALSE(compiles());

  const Disguise updated(CL_DRIVER_VERSION, "updated", sizeof "updated");
  REQUIRE(compiles());
  CHECK(fs::exists(used));
  CHECK(fs::exists(newer));
  CHECK_FALSE(fs::exists(older));
  CHECK(fs::exists(foreign));
}

TEST_CASE("a dumped source builds by itself also after a cache hit", "[cache]") {
  Sandbox sandbox;
  REQUIRE(compiles());
  sandbox.set("GATEFOLD_DUMP_DIR", sandbox.path("dump"));
  REQUIRE_FALSE(compiles());
  const std::string source = sandbox.read(sandbox.files_in("dump").at(0));
  const char* lines = source.c_str();
  const auto program = create(clReleaseProgram, clCreateProgramWithSource, shared_context().get(), 1, &lines, nullptr);
  REQUIRE(clBuildProgram(program.get(), 0, nullptr, "-cl-std=CL1.2 -w", nullptr, nullptr) == CL_SUCCESS);
  CHECK_NOTHROW(create(clReleaseKernel, clCreateKernel, program.get(), "sum"));

  sandbox.set("GATEFOLD_DUMP_DIR", sandbox.write("file", "") + "/dump");
  Stream stream{Context()};
  CHECK_THROWS_WITH(SumTester(stream, tiny_sum).enqueue(), ContainsSubstring("GATEFOLD_DUMP_DIR"));
}

}  // namespace
}  // namespace gatefold::test
