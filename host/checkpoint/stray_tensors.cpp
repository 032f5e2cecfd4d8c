#include "checkpoint/stray_tensors.hpp"

#include <algorithm>
#include <cctype>

#include "checkpoint/refuse.hpp"

namespace gatefold::checkpoint {

LooseName::LooseName(std::string_view name) {
  // PyTorch keeps what a reparametrised NAME is computed from under this module's parametrizations.NAME.
  constexpr std::string_view parametrised = "parametrizations.";
  if (name.starts_with(parametrised)) {
    name.remove_prefix(parametrised.size());
    name = name.substr(0, name.find('.'));
  }
  if (name.find_first_of("./") != std::string_view::npos) return;
  name = name.substr(0, name.find(':'));  // TensorFlow's names end in ":0".
  bool in_first_word = true;
  for (const unsigned char letter : name) {
    const auto small = static_cast<char>(std::tolower(letter));
    in_first_word = in_first_word && std::isalpha(letter) != 0;
    if (in_first_word) first_word_ += small;
    if (std::isalnum(letter) != 0) letters_and_digits_ += small;
  }
}

bool LooseName::is(std::initializer_list<std::string_view> words) const {
  return std::ranges::count(words, letters_and_digits_) > 0;
}

bool LooseName::varies(std::initializer_list<std::string_view> words) const {
  return std::ranges::count(words, first_word_) > 0;
}

bool LooseName::starts_with(std::initializer_list<std::string_view> words) const {
  return std::ranges::any_of(words, [&](std::string_view word) { return letters_and_digits_.starts_with(word); });
}

void refuse_strays(const TensorFiles& files, const TensorNames& taken,
                   const std::function<bool(std::string_view name)>& suspect, std::string_view fault) {
  constexpr std::size_t most_named = 12;
  std::vector<std::string> strays = files.names();
  std::erase_if(strays, [&](const std::string& name) { return taken.contains(name) || !suspect(name); });
  if (strays.empty()) return;
  if (strays.size() > most_named) {
    strays.resize(most_named);
    strays.emplace_back("...");
  }
  refuse("{} would be ignored: {}", fmt::join(strays, ", "), fault);
}

}  // namespace gatefold::checkpoint
