// The tuning file: what the library takes from it, and what writers leave of it.
#include <sys/resource.h>

#include <csignal>
#include <list>

#include "safety/driver.hpp"
#include "safety/sandbox.hpp"
#include "support/checks.hpp"
#include "support/gemm_tester.hpp"
#include "support/gru_tester.hpp"

namespace gatefold::test {
namespace {

/// What a new context chooses for `tiny_sum`, once its result has been checked.
Choice sum_choice(const Preference& prefer = {}) {
  Stream stream{Context()};
  SumTester tester(stream, tiny_sum);
  Choice choice = tester.enqueue({.prefer = prefer});
  require_no(tester.fault());
  return choice;
}

std::string repeated(const std::string& part, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += part;
  return all;
}

TEST_CASE("a file of format 1 still steers each operation", "[tuning]") {
  Sandbox sandbox;
  sandbox.set("GATEFOLD_TUNING_FILE", GATEFOLD_FORMAT_1_FILE);
  const Context& shared = shared_context();
  const cl_device_type cpu = CL_DEVICE_TYPE_CPU;
  const Disguise type(CL_DEVICE_TYPE, &cpu, sizeof cpu);
  const Disguise name(CL_DEVICE_NAME, "Fixture device", sizeof "Fixture device");
  Stream stream(Context(shared.get(), shared.device().id));
  const Preference portable{.backend = Backend::portable};
  const std::array choices{ListedTester(stream, {{20, 30, 40}}).explain(portable),
                           GruTester(stream, {}).explain(portable), SumTester(stream, tiny_sum).explain(portable)};
  const std::vector<TuningEntry> entries = read_tuning_file(GATEFOLD_FORMAT_1_FILE);
  for (std::size_t i = 0; i < choices.size(); ++i) {
    CHECK(choices[i].shape_class == entries.at(i).shape_class);
    CHECK(choices[i].config == parse_config(entries.at(i).config));
    CHECK(choices[i].source == "tuning file");
  }
}

TEST_CASE("an entry is used only if it is this device's and can run and the caller is silent", "[tuning]") {
  const Sandbox sandbox;
  const Choice plain = sum_choice();
  const std::string device = shared_context().device().name;
  const Config tuned = plain.candidates.at(1);
  const auto choice_with = [&](const std::string& owner, const std::string& config) {
    store_tuning(tuning_file_path(), {owner, plain.shape_class, config});
    return sum_choice();
  };
  CHECK(choice_with("another device", to_string(tuned)).config == plain.config);
  for (const char* invalid : {",sub_group_size=1000000", ",tile_k=-1", ",tile_n=0", ",backend=abacus", ",warps=2"}) {
    const Choice choice = choice_with(device, to_string(tuned) + invalid);
    CHECK(choice.config == plain.config);
    CHECK_THAT(choice.source, ContainsSubstring("heuristic"));
  }
  CHECK(choice_with(device, to_string(tuned)).config == tuned);
  CHECK(sum_choice({.config = plain.config}).config == plain.config);
  CHECK(read_tuning_file(tuning_file_path()).size() == 2);
}

TEST_CASE("a damaged or newer file is named and ignored and left alone", "[tuning]") {
  const Sandbox sandbox;
  const std::vector<std::pair<std::string, std::string>> files{
      {"", "damaged"},
      {R"({"format": 1, "entries": [)", "damaged"},
      {R"({"format": 1, "entries": {}})", "damaged"},
      {R"({"format": 1, "entries": [{"device": 1, "shape_class": "", "config": ""}]})", "damaged"},
      {R"({"format": 2, "entries": []})", "format is 2"},
      {"\xFF\xFE{", "UTF-16"},
      {repeated("[", 1'000'000), "nested"},
      {"{" + repeated(R"("key": 0, )", 100), "keys"},
      {std::string((16 << 20) + 1, ' '), "at most"}};
  for (const auto& [contents, fault] : files) {
    const std::string file = sandbox.write("tuning.json", contents);
    const auto names_it = ContainsSubstring(fault);
    CHECK_THROWS_WITH(store_tuning(file, {"a", "b", "c"}), ContainsSubstring(file) && names_it);
    CHECK((sandbox.read("tuning.json") == contents));
    CHECK_THAT(sum_choice().source, ContainsSubstring("heuristic; ignored tuning file " + file) && names_it);
  }
}

TEST_CASE("storing an entry keeps unknown keys and the file's link and permissions", "[tuning]") {
  using std::filesystem::perms;
  const Sandbox sandbox;
  const std::string note = R"("note": "\" [[[[[[[[[[ \\")";
  const std::string file = sandbox.write("real.json", "\xEF\xBB\xBF{\r\n" + note + R"(, "format": 1, "entries": []})");
  std::filesystem::permissions(file, perms::owner_read | perms::owner_write);
  std::filesystem::create_symlink(file, tuning_file_path());
  store_tuning(tuning_file_path(), {"a", "b", "c"});
  CHECK(read_tuning_file(file).size() == 1);
  CHECK_THAT(sandbox.read("real.json"), ContainsSubstring(note));
  CHECK(std::filesystem::status(file).permissions() == (perms::owner_read | perms::owner_write));
  CHECK(sandbox.file_count() == 2);
  CHECK_THROWS_AS(store_tuning(file + "/tuning.json", {"a", "b", "c"}), InvalidArgument);
  CHECK_THROWS_AS(store_tuning(file, {"a", "b", std::string(16 << 20, 'c')}), InvalidArgument);
  CHECK(read_tuning_file(file).at(0).config == "c");
}

TEST_CASE("child: a writer", "[.child]") {
  for (std::int64_t i = 0; i < setting("ENTRIES", 0); ++i) {
    store_tuning(tuning_file_path(), {text(setting("WRITER", 0)), text(i), "c"});
  }
}

TEST_CASE("writers at once lose nothing and a reader never sees half a file", "[tuning]") {
  const Sandbox sandbox;
  std::list<Child> writers;
  for (int writer = 0; writer < 3; ++writer) {
    writers.emplace_back("child: a writer", std::vector{text("WRITER=", writer), text("ENTRIES=25")});
  }
  for (Child& writer : writers) {
    for (int i = 0; i < 50; ++i) REQUIRE_NOTHROW(read_tuning_file(tuning_file_path()));
    CHECK(writer.wait().exit_code == 0);
  }
  CHECK(read_tuning_file(tuning_file_path()).size() == 75);
}

TEST_CASE("child: a writer that dies halfway through the file", "[.child]") {
  const rlimit limit{4096, 4096};
  setrlimit(RLIMIT_FSIZE, &limit);
  std::signal(SIGXFSZ, [](int) { std::raise(SIGKILL); });
  store_tuning(tuning_file_path(), {"killed", "b", "c"});
}

TEST_CASE("a writer that is killed leaves the old file and blocks no other", "[tuning]") {
  const Sandbox sandbox;
  store_tuning(tuning_file_path(), {"a", "b", std::string(8192, 'c')});
  const std::string before = sandbox.read("tuning.json");
  REQUIRE(Child("child: a writer that dies halfway through the file").wait().exit_code == -SIGKILL);
  CHECK((sandbox.read("tuning.json") == before));
  store_tuning(tuning_file_path(), {"next", "b", "c"});
  CHECK(read_tuning_file(tuning_file_path()).size() == 2);
}

}  // namespace
}  // namespace gatefold::test
