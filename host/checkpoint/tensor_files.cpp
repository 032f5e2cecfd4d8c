#include "checkpoint/tensor_files.hpp"

#include <algorithm>
#include <charconv>
#include <climits>

#include "checkpoint/refuse.hpp"

namespace gatefold::checkpoint {
namespace {

/// A stream over borrowed bytes.
class MemoryInput : private std::streambuf, public std::istream {
 public:
  explicit MemoryInput(std::span<const std::byte> contents) : std::istream(this) {
    char* const first = const_cast<char*>(reinterpret_cast<const char*>(contents.data()));
    setg(first, first, first + contents.size());
  }

 private:
  std::streampos seekoff(std::streamoff offset, seekdir from, openmode) override {
    char* const place = (from == beg ? eback() : from == end ? egptr() : gptr()) + offset;
    setg(eback(), place, egptr());
    return place - eback();
  }

  std::streampos seekpos(std::streampos position, openmode mode) override { return seekoff(position, beg, mode); }
};

}  // namespace

TensorFiles::TensorFiles(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) add(path, [path] { return std::make_unique<std::ifstream>(open_input(path)); });
}

TensorFiles TensorFiles::in_memory(std::span<const std::byte> contents) {
  TensorFiles files(std::vector<std::string>{});
  files.add("checkpoint", [contents] { return std::make_unique<MemoryInput>(contents); });
  return files;
}

void TensorFiles::add(const std::string& path, const Open& open) {
  Header header = within(path, [&] { return read_header(*open()); });
  for (const auto& [name, stored] : header.tensors) {
    const auto [place, is_new] = entries_.emplace(name, Entry{path, open, stored});
    if (!is_new) refuse("{} is given twice: in {} and in {}", name, place->second.path, path);
  }
  metadata_.merge(header.metadata);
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

const Shape& TensorFiles::shape(const std::string& name, std::size_t rank, std::string_view axes) const {
  if (shape(name).size() != rank) refuse("{} is {}, but must be {}", name, shape(name), axes);
  return shape(name);
}

DataType TensorFiles::floating_type(const std::string& name) const {
  const StoredTensor& stored = entry(name).stored;
  const DataType type = natural_type(stored).value_or(DataType::i32);
  if (type == DataType::i32 || type == DataType::u8)
    refuse("{} is {}, but must be F32, F16, BF16 or F64", name, stored.dtype);
  return type;
}

Array TensorFiles::read(const std::string& name, DataType type) const {
  const Entry& source = entry(name);
  return within(fmt::format("{}: {}", source.path, name), [&] {
    return Array{type, source.stored.shape, read_elements(*source.open(), source.stored, type)};
  });
}

void TensorFiles::require_shape(const std::string& name, const Shape& expected, std::string_view axes) const {
  if (shape(name) != expected) refuse("{} is {}, but must be {} = {}", name, shape(name), axes, expected);
}

}  // namespace gatefold::checkpoint
