#include "files/tensor_files.hpp"

#include <algorithm>
#include <charconv>
#include <climits>
#include <set>

#include "files/file_io.hpp"
#include "refuse.hpp"

namespace gatefold::cli {

TensorFiles::TensorFiles(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    const auto header = within(path, [&] {
      std::ifstream file = open_input(path);
      return read_header(file);
    });
    for (const auto& [name, stored] : header) {
      const auto [place, is_new] = entries_.emplace(name, Entry{path, stored});
      if (!is_new) refuse("{} is given twice: in {} and in {}", name, place->second.path, path);
    }
  }
}

std::vector<std::string> TensorFiles::names() const {
  std::vector<std::string> all;
  for (const auto& named : entries_) all.push_back(named.first);
  return all;
}

int TensorFiles::count_numbered(const std::string& stem, std::string_view suffix) const {
  std::set<int> numbers;
  for (auto next = entries_.lower_bound(stem); next != entries_.end() && next->first.starts_with(stem); ++next) {
    std::string_view digits = std::string_view(next->first).substr(stem.size());
    if (!digits.ends_with(suffix)) continue;
    digits.remove_suffix(suffix.size());
    if (digits.empty() || digits.find_first_not_of("0123456789") != std::string_view::npos) continue;
    int number = INT_MAX;
    std::from_chars(digits.data(), digits.data() + digits.size(), number);
    if (number == INT_MAX || digits != std::to_string(number)) {
      refuse("{} is badly numbered: names count 0, 1, 2, ... without leading zeros", next->first);
    }
    numbers.insert(number);
  }
  int count = 0;
  for (const int number : numbers) {
    if (number != count) {
      refuse("{0}{1}{3} is missing, though {0}{2}{3} is given", stem, count, number, suffix);
    }
    count = number + 1;
  }
  return count;
}

const TensorFiles::Entry& TensorFiles::entry(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) refuse("{} is missing from the input files", name);
  return found->second;
}

const Shape& TensorFiles::shape(const std::string& name) const { return entry(name).stored.shape; }

const Shape& TensorFiles::shape(const std::string& name, std::size_t rank, std::string_view axes) const {
  if (shape(name).size() != rank) refuse("{} is {}, but must be {}", name, shape(name), axes);
  return shape(name);
}

DataType TensorFiles::floating_type(const std::string& name) const {
  const StoredTensor& stored = entry(name).stored;
  const DataType type = natural_type(stored).value_or(DataType::i32);
  if (type == DataType::i32) refuse("{} is {}, but must be F32, F16, BF16 or F64", name, stored.dtype);
  return type;
}

Tensor TensorFiles::read(const std::string& name, DataType type) const {
  const Entry& source = entry(name);
  return within(fmt::format("{}: {}", source.path, name), [&] {
    std::ifstream file = open_input(source.path);
    return read_elements(file, source.stored, type);
  });
}

void TensorFiles::require_shape(const std::string& name, const Shape& expected, std::string_view axes) const {
  if (shape(name) != expected) refuse("{} is {}, but must be {} = {}", name, shape(name), axes, expected);
}

Tensor TensorFiles::load_flat(const std::string& name, DataType type) const {
  if (entry(name).stored.dtype == "BOOL") refuse("{} is BOOL, but must hold numbers", name);
  return read(name, type);
}

Tensor TensorFiles::load(const std::string& name, DataType type, const Shape& expected, std::string_view axes) const {
  require_shape(name, expected, axes);
  return load_flat(name, type).with_layout(reference::dense_layout(type, expected));
}

Tensor TensorFiles::load_optional(const std::string& name, DataType type, const Shape& expected,
                                  std::string_view axes) const {
  return has(name) ? load(name, type, expected, axes) : Tensor{};
}

Tensor TensorFiles::load_unconverted(const std::string& name, const Shape& expected, std::string_view axes) const {
  return has(name) ? load(name, floating_type(name), expected, axes) : Tensor{};
}

Tensor TensorFiles::load_flags(const std::string& name, const Shape& expected, std::string_view axes) const {
  if (!has(name)) return {};
  require_shape(name, expected, axes);
  return read(name, DataType::i32).with_layout(reference::dense_layout(DataType::i32, expected));
}

}  // namespace gatefold::cli
