#include "checkpoint/recorded.hpp"

#include "checkpoint/names.hpp"

namespace gatefold::checkpoint {

LoadOptions with_recorded(const TensorFiles& files, LoadOptions options) {
  const std::string stem = options.prefix + "gatefold.";
  std::set<std::string> known;
  const auto take = [&](const char* name, auto& option, auto parse) {
    const std::string& key = *known.insert(stem + name).first;
    const auto [first, last] = files.metadata().equal_range(key);
    for (auto entry = first; entry != last; ++entry) {
      const auto value = within("metadata " + key, [&] { return parse(entry->second); });
      if (option && *option != value) {
        refuse("the checkpoint records {} = {}, but an option or another file says otherwise", key, entry->second);
      }
      option = value;
    }
  };
  take("cell", options.cell, parse_cell);
  take("batch_first", options.batch_first, parse_bit);
  take("reverse", options.reverse, parse_bit);
  take("merge", options.merge, parse_merge);
  take("linear_before_reset", options.linear_before_reset, parse_bit);
  take("gate_activation", options.gate_activation, parse_gate_activation);
  take("activation", options.activation, parse_gate_activation);
  take("clip", options.clip, parse_number);
  for (const auto& [key, value] : files.metadata()) {
    if (key.starts_with(stem) && !known.contains(key)) {
      refuse("the checkpoint records {} = {}, which this version of Gatefold does not know", key, value);
    }
  }
  return options;
}

}  // namespace gatefold::checkpoint
