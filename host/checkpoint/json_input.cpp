#include "checkpoint/json_input.hpp"

#include <cmath>
#include <set>
#include <vector>

#include "checkpoint/refuse.hpp"

namespace gatefold::checkpoint {
namespace {

std::string shortened(const std::string& text, std::size_t length) {
  return text.size() <= length ? text : text.substr(0, length) + "...";
}

class StructureCheck final : public nlohmann::json::json_sax_t {
 public:
  explicit StructureCheck(std::size_t max_depth) : max_depth_(max_depth) {}

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool number_float(number_float_t, const string_t&) override { return true; }
  bool string(string_t&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool start_object(std::size_t) override { return enter(); }
  bool start_array(std::size_t) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t& name) override {
    if (!keys_by_level_.back().insert(name).second) refuse("the name {} is given twice", excerpt(name));
    return true;
  }

  bool parse_error(std::size_t, const std::string&, const nlohmann::json::exception& error) override {
    const std::string message = error.what();
    const std::size_t after_identifier = message.find("] ") + 2;
    refuse("not valid JSON: {}", shortened(message.substr(after_identifier), 240));
  }

 private:
  bool enter() {
    if (keys_by_level_.size() == max_depth_) refuse("the JSON is nested more than {} deep", max_depth_);
    keys_by_level_.emplace_back();
    return true;
  }

  bool leave() {
    keys_by_level_.pop_back();
    return true;
  }

  std::size_t max_depth_;
  std::vector<std::set<std::string>> keys_by_level_;
};

}  // namespace

nlohmann::json parse_json(std::string_view text, std::size_t max_depth) {
  StructureCheck check(max_depth);
  nlohmann::json::sax_parse(text, &check);
  return nlohmann::json::parse(text);
}

std::string excerpt(const nlohmann::json& value) { return shortened(value.dump(-1, ' ', true), 80); }

std::int64_t whole_number(const nlohmann::json& value, std::int64_t least, std::int64_t most) {
  // People and scripts write 1e6 and 512.0 too. Below 2^53 such a number is exact.
  if (const double real = value.is_number_float() ? value.get<double>() : -1;
      real >= 0 && real < 0x1p53 && real == std::floor(real)) {
    return whole_number(static_cast<std::uint64_t>(real), least, most);
  }
  if (!value.is_number_unsigned() || std::cmp_less(value.get<std::uint64_t>(), least) ||
      std::cmp_greater(value.get<std::uint64_t>(), most)) {
    refuse("{} is not a whole number from {} to {}", excerpt(value), least, most);
  }
  return value.get<std::int64_t>();
}

}  // namespace gatefold::checkpoint
