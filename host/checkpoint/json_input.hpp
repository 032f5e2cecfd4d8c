// JSON from files that anyone may have written.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace gatefold::checkpoint {

/// Refuses bad syntax, a key given twice and nesting beyond `max_depth`, all before it builds the document.
nlohmann::json parse_json(std::string_view text, std::size_t max_depth);

/// The value as a message shows it, cut short if it is long.
std::string excerpt(const nlohmann::json& value);

/// Refuses anything but a whole number in [least, most], where `least` is not negative.
std::int64_t whole_number(const nlohmann::json& value, std::int64_t least, std::int64_t most);

}  // namespace gatefold::checkpoint
