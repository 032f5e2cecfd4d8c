#include <sstream>

#include "catch.hpp"
#include "files/tensor_files.hpp"
#include "support.hpp"

namespace gatefold::cli::test {
namespace {

std::map<std::string, checkpoint::StoredTensor> header_of(const std::string& bytes) {
  std::istringstream file(bytes);
  return checkpoint::read_header(file).tensors;
}

template <class Value>
std::string bytes_of(const std::vector<Value>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value)};
}

TEST_CASE("written tensors read back with their names, types, shapes and values", "[readers]") {
  const Folder folder;
  const TensorFiles files({folder.write_tensors("t", {named("a", {2, 2}, {1, -2, 0.5, 4}, DataType::bf16),
                                                      named("empty", {0, 3}), named("odd \"name\"", {1}, {7})})});
  CHECK(files.floating_type("a") == DataType::bf16);
  CHECK(files.load("a", DataType::f32, {2, 2}, "").values() == std::vector<double>{1, -2, 0.5, 4});
  CHECK(files.load("empty", DataType::f16, {0, 3}, "").elements() == 0);
  CHECK(files.load_flat("odd \"name\"", DataType::f32).get(0) == 7);
  CHECK_THROWS_WITH(files.load("a", DataType::f32, {2, 3}, "[M, K]"), "a is [2, 2], but must be [M, K] = [2, 3]");
}

TEST_CASE("a damaged header is refused with its fault", "[readers]") {
  const auto entry = [](const std::string& shape, const std::string& offsets) {
    return file_with(R"({"x":{"dtype":"F32","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}}",
                     std::string(8, '\0'));
  };
  const std::string one = R"({"dtype":"U8","shape":[2],"data_offsets":[0,2]})";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"abc", "only 3 bytes"},
      {std::string(8, '\xff') + "{}", "claims a header of 18446744073709551615"},
      {file_with("{}").substr(0, 9), "cut short"},
      {file_with(std::string(checkpoint::max_header_bytes + 1, ' ')), "more than the limit"},
      {file_with(""), "not valid JSON"},
      {file_with("{\"\xff\":1}"), "not valid JSON"},
      {file_with("[]"), "not an object"},
      {file_with(std::string(100000, '[')), "nested more than 3 deep"},
      {file_with(R"({"x":7})"), "x: 7 has no valid \"dtype\""},
      {file_with("{\"x\":" + one + ",\"x\":" + one + "}", "12"), "\"x\" is given twice"},
      {file_with("{\"x\":" + one + ",\"y\":" + one + "}", "12"), "x and y overlap"},
      {entry("[3]", "[0,12]"), "cut short at 8"},
      {entry("[1000000000000]", "[0,8]"), "takes 4000000000000 bytes"},
      {entry("[4294967296,4294967296]", "[0,0]"), "more than 2^56 elements"},
      {entry("[0,4294967296,4294967296]", "[0,0]"), "more than 2^56 elements"},
      {entry("[-2]", "[0,8]"), "shape: -2 is not a whole number"},
      {entry("[1e999]", "[0,8]"), "not valid JSON"},
      {entry("[2]", "[8,0]"), "data_offsets: 0 is not a whole number from 8"},
      {entry("[2]", "[8]"), "not a start and an end"}};
  for (const auto& [bytes, message] : cases) CHECK_THROWS_WITH(header_of(bytes), ContainsSubstring(message));
  CHECK(header_of(entry("[2]", "[0,8]")).at("x").shape == Shape{2});
}

TEST_CASE("wide types are narrowed, and unused ones ignored", "[readers]") {
  const Folder folder;
  // Rounding through f32 would turn this into a tie, and then into 1.
  const double above_a_bf16_tie = 1 + 0x1p-8 + 0x1p-40;
  const std::string header = R"({"__metadata__":{"format":"pt"},
      "wide":{"dtype":"F64","shape":[],"data_offsets":[0,8]},
      "index":{"dtype":"I64","shape":[1],"data_offsets":[8,16]},
      "huge":{"dtype":"I64","shape":[1],"data_offsets":[16,24]},
      "exotic":{"dtype":"F4","shape":[1,1,1,1,2],"data_offsets":[24,25]}})";
  const std::string data = bytes_of<double>({above_a_bf16_tie}) + bytes_of<std::int64_t>({-5, 1LL << 32}) + "x";
  const TensorFiles files({folder.write("t", file_with(header, data))});
  CHECK(files.floating_type("wide") == DataType::f32);
  CHECK(files.load_flat("wide", DataType::bf16).get(0) == 1 + 0x1p-7);
  CHECK(files.load_flat("index", DataType::i32).get(0) == -5);
  CHECK_THROWS_WITH(files.load_flat("huge", DataType::i32), ContainsSubstring("huge: element 0 is 4294967296"));
  CHECK_THROWS_WITH(files.load_flat("exotic", DataType::f32), ContainsSubstring("exotic: is F4"));
  CHECK_THROWS_WITH(files.load_flat("wide", DataType::i32), ContainsSubstring("must be I32, I64"));
}

TEST_CASE("booleans are flags, and not numbers", "[readers]") {
  const Folder folder;
  const std::string header = R"({"flags":{"dtype":"BOOL","shape":[1,2],"data_offsets":[0,2]},
      "signed":{"dtype":"I8","shape":[1],"data_offsets":[2,3]}})";
  const TensorFiles files({folder.write("t", file_with(header, bytes_of<std::int8_t>({1, 0, -3})))});
  CHECK(files.load_flags("flags", {1, 2}, "").values() == std::vector<double>{1, 0});
  CHECK(files.load_flags("signed", {1}, "").get(0) == -3);
  CHECK_THROWS_WITH(files.load_flat("flags", DataType::i32), ContainsSubstring("flags is BOOL"));
}

TEST_CASE("bytes and 8-bit floats are handed out as they are", "[readers]") {
  const Folder folder;
  const std::string header = R"({"blocks":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},
      "fp8":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[2,3]},
      "signed":{"dtype":"I8","shape":[1],"data_offsets":[3,4]}})";
  const TensorFiles files({folder.write("t", file_with(header, bytes_of<std::uint8_t>({255, 7, 0xb8, 1})))});
  CHECK(files.load("blocks", DataType::u8, {2}, "").values() == std::vector<double>{255, 7});
  CHECK(files.load_flat("fp8", DataType::u8).get(0) == 0xb8);
  CHECK_THROWS_WITH(files.load_flat("fp8", DataType::f32), ContainsSubstring("fp8: is F8_E4M3, but must be F32"));
  CHECK_THROWS_WITH(files.floating_type("fp8"), ContainsSubstring("fp8 is F8_E4M3"));
  CHECK_THROWS_WITH(files.load_flat("signed", DataType::u8), ContainsSubstring("must be U8"));
}

TEST_CASE("files merge by name, and numbered names have no gaps", "[readers]") {
  const Folder folder;
  const std::string first = folder.write_tensors("first", {named("x0", {1}), named("x1", {1}), named("x1_old", {1})});
  const std::string gap = folder.write_tensors("gap", {named("x3", {1})});
  const std::string padded = folder.write_tensors("padded", {named("x02", {1})});
  CHECK(TensorFiles({first}).count_numbered("x") == 2);
  CHECK_THROWS_WITH(TensorFiles({first, gap}).count_numbered("x"), "x2 is missing, though x3 is given");
  CHECK_THROWS_WITH(TensorFiles({first, padded}).count_numbered("x"), ContainsSubstring("x02 is badly numbered"));
  CHECK_THROWS_WITH(TensorFiles({first, first}), ContainsSubstring("x0 is given twice"));
  CHECK_THROWS_WITH(TensorFiles({folder.path("absent")}), ContainsSubstring("absent: cannot be opened"));
  CHECK_THROWS_WITH(TensorFiles({folder.path("")}), ContainsSubstring("is a folder"));
}

TEST_CASE("an output goes through a link, and never replaces a folder", "[readers]") {
  const Folder folder;
  std::filesystem::create_symlink(folder.write("real", "old"), folder.path("link"));
  folder.write_tensors("link", {named("y", {1})});
  CHECK(TensorFiles({folder.path("real")}).has("y"));
  CHECK(folder.file_count() == 2);
  CHECK_THROWS_WITH(folder.write_tensors("", {}), ContainsSubstring("not a regular file"));
  CHECK_THROWS_WITH(folder.write_tensors("absent/y", {}), ContainsSubstring("absent/y: cannot be written"));
}

}  // namespace
}  // namespace gatefold::cli::test
