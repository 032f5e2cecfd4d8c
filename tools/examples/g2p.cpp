// English spelling to phonemes, with the encoder-decoder GRUs of g2p_en (github.com/Kyubyong/g2p).
//
// The encoder reads all words as one batch of unequal lengths. The decoder then takes one step at a time.
#include <algorithm>
#include <cctype>
#include <cstdio>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "files/file_io.hpp"
#include "files/tensor_files.hpp"
#include "gatefold/checkpoint.hpp"
#include "gatefold/gatefold.hpp"
#include "reference/transfer.hpp"
#include "refuse.hpp"

namespace {

using gatefold::DataType;
using gatefold::reference::DeviceTensor;
using gatefold::reference::Tensor;
using Tokens = std::vector<std::int64_t>;

constexpr std::int64_t end_of_word = 2;
constexpr std::int64_t start_of_phonemes = 2;
constexpr std::int64_t end_of_phonemes = 3;
constexpr int max_phonemes = 20;

struct Vocabulary {
  std::vector<std::string> graphemes;
  std::vector<std::string> phonemes;

  [[nodiscard]] Tokens spell(const std::string& word) const {
    Tokens tokens;
    for (const unsigned char letter : word) {
      const auto found = std::ranges::find(graphemes, std::string(1, static_cast<char>(std::tolower(letter))));
      if (found == graphemes.end()) gatefold::cli::refuse("'{}' has a character that the model does not know", word);
      tokens.push_back(found - graphemes.begin());
    }
    tokens.push_back(end_of_word);
    return tokens;
  }
};

Vocabulary read_vocabulary(const std::filesystem::path& path) {
  std::ifstream file = gatefold::cli::within(path.string(), [&] { return gatefold::checkpoint::open_input(path); });
  const auto json = nlohmann::json::parse(file);
  return {json.at("graphemes"), json.at("phonemes")};
}

class Model {
 public:
  Model(const std::string& path, const Vocabulary& vocabulary)
      : files_({path}),
        width_(files_.shape("fc.weight", 2, "[phonemes, H]")[1]),
        classes_(std::ssize(vocabulary.phonemes)),
        letter_embedding_(load("enc.embedding", {std::ssize(vocabulary.graphemes), width_})),
        phoneme_embedding_(load("dec.embedding", {classes_, width_})),
        encoder_(load_recurrent(stream_, path, {.prefix = "enc."})),
        decoder_(load_recurrent(stream_, path, {.prefix = "dec."})),
        output_weights_(upload(stream_, load("fc.weight", {classes_, width_}))),
        output_bias_(upload(stream_, load("fc.bias", {classes_}))) {}

  /// Returns each word's final state, [1, words, H].
  DeviceTensor encode(const std::vector<Tokens>& words) {
    const std::int64_t batch = std::ssize(words);
    std::vector<double> lengths;
    for (const Tokens& word : words) lengths.push_back(static_cast<double>(word.size()));
    const Tensor embedded(DataType::f32, {static_cast<std::int64_t>(std::ranges::max(lengths)), batch, width_});
    for (std::int64_t row = 0; row < batch; ++row) {
      for (std::int64_t step = 0; step < std::ssize(words[row]); ++step) {
        embedded.at(step).at(row).assign(letter_embedding_.at(words[row][step]).values());
      }
    }
    const DeviceTensor x = upload(stream_, embedded);
    const DeviceTensor device_lengths = upload(stream_, Tensor(DataType::i32, {batch}, lengths));
    DeviceTensor state = upload(stream_, Tensor(DataType::f32, {1, batch, width_}));
    encoder_.run(stream_, {.x = x.view, .h_n = state.view, .lengths = device_lengths.view});
    return state;
  }

  /// Feeds each word's likeliest phoneme back in, until every word has ended.
  std::vector<Tokens> decode(const gatefold::View& state) {
    const std::int64_t batch = state.sizes[1];
    const Tensor embedded(DataType::f32, {batch, width_});
    const DeviceTensor x = upload(stream_, embedded);
    const DeviceTensor scores = upload(stream_, Tensor(DataType::f32, {batch, classes_}));
    std::vector<Tokens> phonemes(batch);
    Tokens last(batch, start_of_phonemes);
    for (int step = 0; step < max_phonemes && std::ranges::count(last, end_of_phonemes) < batch; ++step) {
      for (std::int64_t row = 0; row < batch; ++row) embedded.at(row).assign(phoneme_embedding_.at(last[row]).values());
      stream_.write(x.buffer, embedded.bytes());
      decoder_.step(stream_, {.x = x.view, .h0 = state, .h_n = state});
      grouped_gemm(stream_, gatefold::RaggedGemm{.a = state.at(0),
                                                 .b = output_weights_.view.transposed(0, 1).with_leading_axis(),
                                                 .d = scores.view,
                                                 .bias = output_bias_.view.with_leading_axis()});
      const Tensor host_scores = gatefold::reference::download(stream_, scores.view);
      for (std::int64_t row = 0; row < batch; ++row) {
        if (last[row] == end_of_phonemes) continue;
        const std::vector<double> row_scores = host_scores.at(row).values();
        last[row] = std::ranges::max_element(row_scores) - row_scores.begin();
        if (last[row] != end_of_phonemes) phonemes[row].push_back(last[row]);
      }
    }
    return phonemes;
  }

 private:
  [[nodiscard]] Tensor load(const std::string& name, const gatefold::reference::Shape& shape) const {
    return files_.load(name, DataType::f32, shape, "the model's shape");
  }

  gatefold::cli::TensorFiles files_;
  gatefold::Stream stream_{gatefold::Context()};
  std::int64_t width_;
  std::int64_t classes_;
  Tensor letter_embedding_;
  Tensor phoneme_embedding_;
  gatefold::LoadedLayer encoder_;
  gatefold::LoadedLayer decoder_;
  DeviceTensor output_weights_;
  DeviceTensor output_bias_;
};

void pronounce(const std::string& model_path, const std::vector<std::string>& words) {
  const Vocabulary vocabulary = read_vocabulary(std::filesystem::path(model_path).replace_extension(".json"));
  std::vector<Tokens> spellings;
  for (const std::string& word : words) spellings.push_back(vocabulary.spell(word));

  Model model(model_path, vocabulary);
  const DeviceTensor state = model.encode(spellings);
  const std::vector<Tokens> phonemes = model.decode(state.view);
  for (std::size_t i = 0; i < words.size(); ++i) {
    std::printf("%s:", words[i].c_str());
    for (const std::int64_t phoneme : phonemes[i]) std::printf(" %s", vocabulary.phonemes[phoneme].c_str());
    std::printf("\n");
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    std::fprintf(stderr,
                 "usage: g2p MODEL.safetensors WORD...\n"
                 "MODEL.json, beside it, lists the \"graphemes\" and the \"phonemes\".\n");
    return 2;
  }
  try {
    pronounce(argv[1], {argv + 2, argv + argc});
    gatefold::cli::finish_standard_output();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "g2p: %s\n", error.what());
    return dynamic_cast<const gatefold::InvalidArgument*>(&error) != nullptr ? 2 : 1;
  }
}
