// A configuration as text.

#include "gatefold/config.hpp"

#include <algorithm>
#include <charconv>

#include "backend/backends.hpp"
#include "refuse.hpp"

namespace gatefold {
namespace {

struct Field {
  std::string_view name;
  int Config::*member;
};

constexpr std::array<Field, 12> fields{{{"sub_group_size", &Config::sub_group_size},
                                        {"tile_m", &Config::tile_m},
                                        {"tile_n", &Config::tile_n},
                                        {"tile_k", &Config::tile_k},
                                        {"sub_groups_m", &Config::sub_groups_m},
                                        {"sub_groups_n", &Config::sub_groups_n},
                                        {"k_slices", &Config::k_slices},
                                        {"k_splits", &Config::k_splits},
                                        {"stages", &Config::stages},
                                        {"on_chip", &Config::on_chip},
                                        {"project_input", &Config::project_input},
                                        {"overlap_layers", &Config::overlap_layers}}};

template <class Values>
auto parse_name(const Values& values, std::string_view field, std::string_view text) {
  for (const auto value : values) {
    if (to_string(value) == text) return value;
  }
  detail::refuse("config: {} is '{}', which is not one", field, text);
}

void parse_field(Config& config, std::string_view name, std::string_view value) {
  if (name == "backend") {
    config.backend = parse_name(all_backends, name, value);
  } else if (name == "strategy") {
    config.strategy = parse_name(all_strategies, name, value);
  } else {
    const auto* field = std::find_if(fields.begin(), fields.end(), [&](const Field& f) { return f.name == name; });
    if (field == fields.end()) detail::refuse("config: '{}' is not a field", name);
    const char* const end = value.data() + value.size();
    const auto parsed = std::from_chars(value.data(), end, config.*field->member);
    if (parsed.ec != std::errc() || parsed.ptr != end) {
      detail::refuse("config: {} is '{}', not a whole number", name, value);
    }
  }
}

}  // namespace

std::string_view to_string(Backend backend) { return detail::traits_of(backend).name; }

std::string_view to_string(Strategy strategy) {
  constexpr std::array<std::string_view, all_strategies.size()> names{"cell", "unfused", "sequence", "resident"};
  const auto index = static_cast<std::size_t>(strategy);
  if (index >= names.size()) detail::refuse("strategy: {} is not one", static_cast<int>(strategy));
  return names[index];
}

std::string to_string(const Config& config) {
  const Config defaults;
  std::string text = fmt::format("backend={}", to_string(config.backend));
  // Only the GRU sets overlap_layers, and for it even the default strategy is worth naming.
  if (config.strategy != defaults.strategy || config.overlap_layers != 0) {
    text += fmt::format(",strategy={}", to_string(config.strategy));
  }
  for (const Field& field : fields) {
    if (config.*field.member != defaults.*field.member) text += fmt::format(",{}={}", field.name, config.*field.member);
  }
  return text;
}

Config parse_config(std::string_view text) {
  Config config;
  while (!text.empty()) {
    const std::string_view item = text.substr(0, text.find(','));
    text.remove_prefix(std::min(item.size() + 1, text.size()));
    const std::size_t equals = item.find('=');
    if (equals == std::string_view::npos) detail::refuse("config: '{}' is not of the form field=value", item);
    parse_field(config, item.substr(0, equals), item.substr(equals + 1));
  }
  return config;
}

}  // namespace gatefold
