// Several safetensors files as one set of named tensors.
#pragma once

#include <string_view>
#include <vector>

#include "files/safetensors.hpp"

namespace gatefold::cli {

/// Reads a tensor's bytes only when asked to. Every refusal names the tensor.
class TensorFiles {
 public:
  /// Refuses a name that two files hold.
  explicit TensorFiles(const std::vector<std::string>& paths);

  [[nodiscard]] bool has(const std::string& name) const { return entries_.contains(name); }
  [[nodiscard]] std::vector<std::string> names() const;
  /// One more than the largest N among the names `stem` N `suffix`. Refuses a gap.
  [[nodiscard]] int count_numbered(const std::string& stem, std::string_view suffix = {}) const;

  [[nodiscard]] const Shape& shape(const std::string& name) const;
  /// Refuses another rank. `axes` shows the right one, as in "[M, K]".
  [[nodiscard]] const Shape& shape(const std::string& name, std::size_t rank, std::string_view axes) const;
  /// The tensor's own floating type, or f32 for F64.
  [[nodiscard]] DataType floating_type(const std::string& name) const;

  /// All elements along one axis.
  [[nodiscard]] Tensor load_flat(const std::string& name, DataType type) const;
  /// Refuses any shape but `expected`, whose meaning `axes` shows.
  [[nodiscard]] Tensor load(const std::string& name, DataType type, const Shape& expected, std::string_view axes) const;
  /// The same, but absent if no file holds it.
  [[nodiscard]] Tensor load_optional(const std::string& name, DataType type, const Shape& expected,
                                     std::string_view axes) const;
  /// As `load_optional`, in the tensor's own floating type.
  [[nodiscard]] Tensor load_unconverted(const std::string& name, const Shape& expected, std::string_view axes) const;
  /// As `load_optional`, from integers or booleans into i32.
  [[nodiscard]] Tensor load_flags(const std::string& name, const Shape& expected, std::string_view axes) const;

 private:
  struct Entry {
    std::string path;
    StoredTensor stored;
  };

  [[nodiscard]] const Entry& entry(const std::string& name) const;
  [[nodiscard]] Tensor read(const std::string& name, DataType type) const;
  void require_shape(const std::string& name, const Shape& expected, std::string_view axes) const;

  std::map<std::string, Entry> entries_;
};

}  // namespace gatefold::cli
