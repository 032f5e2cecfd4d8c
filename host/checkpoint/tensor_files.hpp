// Several safetensors files as one set of named tensors.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string_view>

#include "checkpoint/safetensors.hpp"

namespace gatefold::checkpoint {

using TensorNames = std::set<std::string>;

/// A tensor's elements in host memory, dense.
struct Array {
  DataType type = DataType::f32;
  Shape shape{};
  std::vector<std::byte> bytes{};
};

/// Reads a tensor's bytes only when asked to. Every refusal names the tensor.
class TensorFiles {
 public:
  /// Refuses a name that two files hold.
  explicit TensorFiles(const std::vector<std::string>& paths);
  /// One file's contents, which it borrows.
  static TensorFiles in_memory(std::span<const std::byte> contents);

  [[nodiscard]] bool has(const std::string& name) const { return entries_.contains(name); }
  [[nodiscard]] std::vector<std::string> names() const;
  /// One more than the largest N among the names `stem` N `suffix`. Refuses a gap.
  [[nodiscard]] int count_numbered(const std::string& stem, std::string_view suffix = {}) const;
  /// Of all the files.
  [[nodiscard]] const Metadata& metadata() const { return metadata_; }

  [[nodiscard]] const Shape& shape(const std::string& name) const { return entry(name).stored.shape; }
  /// Refuses another rank. `axes` shows the right one, as in "[M, K]".
  [[nodiscard]] const Shape& shape(const std::string& name, std::size_t rank, std::string_view axes) const;
  /// Refuses any shape but `expected`, whose meaning `axes` shows.
  void require_shape(const std::string& name, const Shape& expected, std::string_view axes) const;
  /// As the file spells it.
  [[nodiscard]] const std::string& dtype(const std::string& name) const { return entry(name).stored.dtype; }
  /// The tensor's own floating type, or f32 for F64.
  [[nodiscard]] DataType floating_type(const std::string& name) const;

  /// As `read_elements`.
  [[nodiscard]] Array read(const std::string& name, DataType type) const;

 private:
  using Open = std::function<std::unique_ptr<std::istream>()>;

  struct Entry {
    std::string path;
    Open open;
    StoredTensor stored;
  };

  void add(const std::string& path, const Open& open);
  [[nodiscard]] const Entry& entry(const std::string& name) const;

  std::map<std::string, Entry> entries_;
  Metadata metadata_;
};

}  // namespace gatefold::checkpoint
