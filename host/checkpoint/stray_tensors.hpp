// Tensors that an operation would ignore, though they seem meant for it. Ignoring one would compute something else.
#pragma once

#include <functional>
#include <initializer_list>

#include "checkpoint/tensor_files.hpp"

namespace gatefold::checkpoint {

/// A tensor's name, compared without regard to case or punctuation. A path into another module (`fc.bias`) matches
/// nothing.
class LooseName {
 public:
  explicit LooseName(std::string_view name);

  /// `words` have only small letters and digits: `H_0` is `h0`.
  [[nodiscard]] bool is(std::initializer_list<std::string_view> words) const;
  /// Its leading letters are one of `words`: `bias_orig` and `bias1` vary `bias`, and `biased` does not.
  [[nodiscard]] bool varies(std::initializer_list<std::string_view> words) const;
  [[nodiscard]] bool starts_with(std::initializer_list<std::string_view> words) const;

 private:
  std::string letters_and_digits_;
  std::string first_word_;
};

/// Refuses, by name, the tensors outside `taken` that are `suspect`. `fault` says what is wrong with them.
void refuse_strays(const TensorFiles& files, const TensorNames& taken,
                   const std::function<bool(std::string_view name)>& suspect, std::string_view fault);

}  // namespace gatefold::checkpoint
