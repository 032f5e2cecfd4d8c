#include "runtime/source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "gatefold/error.hpp"
#include "runtime/drivers.hpp"

namespace gatefold::detail {
namespace {

struct KernelFile {
  std::string_view name;
  std::string_view text;
};

constexpr KernelFile kernel_files[] = {
// NOLINT(*-avoid-c-arrays): the build decides how many.
#include "kernel_sources.inc"
};

// What follows `#include `: a quoted name, or a contract.
std::string_view included_file(const Program& program, std::string_view operand) {
  if (operand.starts_with('"')) return operand.substr(1, operand.rfind('"') - 1);
  const auto bound = std::ranges::find(program.bindings, operand, &Binding::contract);
  if (bound == program.bindings.end()) throw Error(fmt::format("{} has no file for {}", program.file, operand));
  return bound->file;
}

void append_file(const Program& program, std::string_view name, std::set<std::string_view>& included,
                 std::string& source) {
  if (!included.insert(name).second) return;
  const auto* file = std::find_if(std::begin(kernel_files), std::end(kernel_files),
                                  [&](const KernelFile& candidate) { return candidate.name == name; });
  if (file == std::end(kernel_files)) throw Error(fmt::format("the kernel file {} is not in this build", name));

  constexpr std::string_view directive = "#include ";
  std::string_view rest = file->text;
  source += fmt::format("#line 1 \"{}\"\n", name);
  for (int number = 1; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (line.starts_with(directive) && !line.ends_with('>')) {  // Angle brackets are the host compiler's.
      append_file(program, included_file(program, line.substr(directive.size())), included, source);
      source += fmt::format("#line {} \"{}\"\n", number + 1, name);
    } else {
      source.append(line).push_back('\n');
    }
  }
}

// Makes every kernel return at once from a launch in two dimensions, which is `Submission`'s warm-up. A kernel's
// definition starts a line, with `kernel` or a macro whose name ends in `KERNEL`.
void guard_kernels(std::string& source) {
  for (std::size_t line = 0; line < source.size(); line = source.find('\n', line) + 1) {
    const std::string_view word(&source[line], source.find_first_of(" (\n", line) - line);
    if (word != "kernel" && !word.ends_with("KERNEL")) continue;
    source.insert(source.find('{', line) + 1, " if (get_work_dim() > 1) return;");
  }
}

}  // namespace

std::string expand_source(const Program& program, const DeviceInfo& device) {
  std::string source = fmt::format("#define HAS_FMA {:d}\n", device.has_fma);
  for (const Macro& macro : program.macros) source += fmt::format("#define {} {}\n", macro.name, macro.value);
  std::set<std::string_view> included;
  append_file(program, program.file, included, source);
  if (warm_up_of(program, device) == WarmUp::idle) guard_kernels(source);
  return source;
}

}  // namespace gatefold::detail
