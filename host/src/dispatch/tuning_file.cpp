// The tuning file: {"format": 1, "entries": [{"device": ..., "shape_class": ..., "config": ...}, ...]}

#include <nlohmann/json.hpp>

#include "gatefold/tuning.hpp"
#include "refuse.hpp"
#include "runtime/environment.hpp"
#include "runtime/files.hpp"

namespace gatefold {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;
using detail::refuse;

constexpr int format_version = 1;
constexpr detail::Index max_file_bytes = 16 * detail::mebibyte;
constexpr std::size_t max_depth = 8;
constexpr int max_keys = 64;

TuningEntry to_entry(const Json& entry) {
  return {entry.at("device").get<std::string>(), entry.at("shape_class").get<std::string>(),
          entry.at("config").get<std::string>()};
}

// Writing a document recurses into it, and parsing compares each key with all before it in its object. The parser's
// own callback cannot set these bounds, since it makes long arrays quadratic.
void check_structure(const fs::path& path, std::string_view text) {
  std::vector<int> keys;  // For each open bracket.
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (letter == '\\') ++at;
    } else if (letter == '{' || letter == '[') {
      keys.push_back(0);
      if (keys.size() > max_depth) refuse("tuning file {}: it is nested deeper than {}", path.string(), max_depth);
    } else if (!keys.empty() && (letter == '}' || letter == ']')) {
      keys.pop_back();
    } else if (!keys.empty() && letter == ':' && ++keys.back() > max_keys) {
      refuse("tuning file {}: an object has more than {} keys", path.string(), max_keys);
    }
  }
}

// The checked document, with any keys that we do not know.
Json read_document(const fs::path& path) {
  std::error_code ignored;
  if (path.empty() || fs::status(path, ignored).type() == fs::file_type::not_found) {
    return {{"format", format_version}, {"entries", Json::array()}};
  }
  const auto text = detail::read_file(path, max_file_bytes);
  if (!text) refuse("tuning file {}: it is not a readable file of at most {} bytes", path.string(), max_file_bytes);
  if (text->starts_with("\xFF\xFE") || text->starts_with("\xFE\xFF")) {
    refuse("tuning file {}: it is UTF-16; save it as UTF-8", path.string());
  }
  check_structure(path, *text);
  try {
    Json document = Json::parse(*text);
    if (document.at("format") != format_version) {
      refuse("tuning file {}: its format is {}, and this release reads {}", path.string(), document["format"].dump(),
             format_version);
    }
    for (const Json& entry : document.at("entries").get_ref<const Json::array_t&>()) to_entry(entry);
    return document;
  } catch (const Json::exception& error) {
    refuse("tuning file {}: it is damaged: {}", path.string(), error.what());
  }
}

}  // namespace

fs::path tuning_file_path() {
  if (const auto chosen = detail::environment("GATEFOLD_TUNING_FILE")) return *chosen;
  const fs::path folder = detail::user_folder("XDG_CONFIG_HOME", ".config");
  return folder.empty() ? folder : folder / "tuning.json";
}

std::vector<TuningEntry> read_tuning_file(const fs::path& path) {
  const Json document = read_document(path);
  std::vector<TuningEntry> entries;
  for (const Json& entry : document["entries"]) entries.push_back(to_entry(entry));
  return entries;
}

void store_tuning(const fs::path& path, const TuningEntry& entry) {
  if (path.empty()) refuse("tuning file: there is no home folder to keep it in; set GATEFOLD_TUNING_FILE");
  try {
    const detail::WriterLock lock(path);
    Json document = read_document(path);
    Json& entries = document["entries"];
    bool replaced = false;
    for (Json& old : entries) {
      if (old["device"] != entry.device || old["shape_class"] != entry.shape_class) continue;
      old["config"] = entry.config;
      replaced = true;
    }
    if (!replaced) {
      entries.push_back({{"device", entry.device}, {"shape_class", entry.shape_class}, {"config", entry.config}});
    }
    const std::string text = document.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
    if (std::ssize(text) > max_file_bytes) {
      refuse("tuning file {}: it would grow past {} bytes", path.string(), max_file_bytes);
    }
    detail::replace_file(path, text);
  } catch (const fs::filesystem_error& error) {
    refuse("tuning file {}: {}", path.string(), error.code().message());
  }
}

}  // namespace gatefold
