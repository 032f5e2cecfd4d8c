// Names one compiled program: kernel files and the macros that specialise them.
#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "integers.hpp"

namespace gatefold::detail {

/// Values are integers, so no text of a user's reaches the compiler.
struct Macro {
  std::string_view name;
  Index value;

  template <class Value>
  constexpr Macro(const char* macro_name, Value macro_value)
      : name(macro_name), value(static_cast<Index>(macro_value)) {}
  bool operator==(const Macro& other) const {
    return value == other.value && (name.data() == other.name.data() || name == other.name);
  }
};

/// The file that fulfils a contract in one program. Kernels name it as in `#include ARCH`.
struct Binding {
  std::string_view contract;
  std::string_view file;

  bool operator==(const Binding&) const = default;
};

/// All text is from string literals.
struct Program {
  std::string_view file;
  std::vector<Binding> bindings{};
  std::vector<Macro> macros{};
  /// NVIDIA only: the registers that each work-item starts with, or 0 to let the driver choose.
  int register_limit = 0;
  /// Whether to build it as the device's newest OpenCL C, and not as 1.2.
  bool newest_language = false;
  /// Whether it has no barrier that several work-items meet.
  bool barrier_free = false;

  Program& define(std::initializer_list<Macro> more) {
    constexpr std::size_t usual_most = 64;
    macros.reserve(usual_most);
    macros.insert(macros.end(), more);
    return *this;
  }
  bool operator==(const Program&) const = default;
};

struct ProgramHash {
  std::size_t operator()(const Program& program) const {
    Hash hash;
    hash.add(program.file.size());
    for (const Binding& binding : program.bindings) hash.add(binding.file.size());
    for (const Macro& macro : program.macros) hash.add(macro.value);
    return hash.value();
  }
};

}  // namespace gatefold::detail
