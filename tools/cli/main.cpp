// The command line of `gatefold`.
#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <cstdio>

#include "check.hpp"
#include "devices.hpp"
#include "files/file_io.hpp"
#include "files/names.hpp"
#include "refuse.hpp"
#include "run/run.hpp"
#include "speed/bench.hpp"
#include "speed/tune.hpp"

namespace gatefold::cli {
namespace {

enum ExitCode { success = 0, failure = 1, bad_input = 2 };

constexpr const char* format_names = "dense, q8_0, q4_0, q4_k, q5_k, q6_k, mxfp4, fp8 or int4";

/// Everything that the command line can set. Only one subcommand runs, so they share fields.
struct Arguments {
  Target target;
  bool json = false;
  std::vector<std::string> tensor_files;
  std::string output;
  RunRecurrentOptions recurrent;
  RunGemmOptions gemm;
  RunExpertsOptions experts;
  std::optional<DataType> sum_type;
  ProblemOptions problems;
  int candidates = 0;
  double seconds = TuneOptions{}.seconds;
  CheckOptions check;
};

/// An option whose text `store` takes, or refuses.
CLI::Option* add_text(CLI::App& app, const std::string& name, const std::string& value_name,
                      const std::function<void(const std::string&)>& store, const std::string& help) {
  const auto named_store = [name, store](const std::string& text) { within(name, [&] { store(text); }); };
  return app.add_option_function<std::string>(name, named_store, help)->type_name(value_name);
}

template <class Value, class Parse>
CLI::Option* add_parsed(CLI::App& app, const std::string& name, const std::string& value_name, Value& value,
                        Parse parse, const std::string& help) {
  return add_text(
      app, name, value_name, [&value, parse](const std::string& text) { value = parse(text); }, help);
}

float parse_finite(const std::string& text) {
  char* end = nullptr;
  const float value = std::strtof(text.c_str(), &end);
  if (text.empty() || *end != '\0' || !std::isfinite(value)) refuse("'{}' is not a finite number", text);
  return value;
}

float parse_positive(const std::string& text) {
  const float value = parse_finite(text);
  if (value <= 0) refuse("'{}' is not above zero", text);
  return value;
}

int parse_count(const std::string& text) {
  int value = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, value).ptr != end || value < 1)
    refuse("'{}' is not a whole number above zero", text);
  return value;
}

/// Whether it is the depth.
bool parse_grouped_axis(const std::string& text) {
  return checkpoint::look_up<bool>(text, {{"m", false}, {"k", true}});
}

std::vector<std::string> split_at_commas(const std::string& text) {
  std::vector<std::string> words(1);
  for (const char letter : text) {
    if (letter == ',') {
      words.emplace_back();
    } else {
      words.back() += letter;
    }
  }
  return words;
}

std::vector<DataType> parse_dtypes(const std::string& text) {
  std::vector<DataType> types;
  for (const std::string& word : split_at_commas(text)) types.push_back(parse_dtype(word));
  return types;
}

CLI::App& add_command(CLI::App& parent, const std::string& name, const std::string& summary,
                      const std::string& example) {
  return *parent.add_subcommand(name, summary)->footer("Example:\n  gatefold " + example);
}

void add_device_option(CLI::App& app, Target& target) {
  app.add_option("--device", target.device,
                 "An index, gpu, cpu or part of a name. Default: GATEFOLD_DEVICE, or the strongest GPU, or a CPU")
      ->type_name("D");
}

void add_target_options(CLI::App& app, Target& target) {
  add_device_option(app, target);
  Preference& prefer = target.prefer;
  auto* backend = add_parsed(app, "--backend", "B", prefer.backend, parse_backend,
                             "portable, cpu, nvidia-mma, nvidia-wgmma, intel-subgroup, intel-xmx or amd-wmma");
  auto* strategy = add_parsed(app, "--strategy", "S", prefer.strategy, parse_strategy,
                              "Recurrent layers: cell, unfused, sequence or resident");
  add_parsed(app, "--config", "TEXT", prefer.config, parse_config, "An exact configuration, as bench prints it")
      ->excludes(backend)
      ->excludes(strategy);
}

CLI::App& add_operation(CLI::App& run, Arguments& arguments, const std::string& name, const std::string& summary,
                        const std::string& example) {
  CLI::App& app = add_command(run, name, summary, "run " + name + " " + example);
  app.add_option("FILE", arguments.tensor_files, "Safetensors files, merged by tensor name")->required()->type_name("");
  app.add_option("-o,--output", arguments.output, "The safetensors file to write")->required()->type_name("OUT");
  add_target_options(app, arguments.target);
  return app;
}

void add_recurrent_options(CLI::App& app, CellKind cell, RunRecurrentOptions& options) {
  LoadOptions& layer = options.layer;
  add_parsed(app, "--dtype", "T", options.type, parse_dtype, "Convert to f32, f16 or bf16. Default: the type of x");
  app.add_option("--prefix", layer.prefix, "Text before every weight's name")->type_name("P");
  app.add_flag_callback(
      "--batch-first", [&layer] { layer.batch_first = true; },
      "x, y and the other tensors with a time axis start with [N, T]");
  app.add_flag_callback(
      "--reverse", [&layer] { layer.reverse = true; }, "Run one direction from the last step to the first");
  app.add_flag("--backward", options.backward, "From dy, dh_n and dc_n, also write dx, dh0, dc0 and each grad.NAME");
  add_parsed(app, "--merge", "M", layer.merge, parse_merge, "Join two directions by concat (default) or sum");
  if (cell == CellKind::gru) {
    add_parsed(app, "--linear-before-reset", "0|1", layer.linear_before_reset, parse_bit,
               "Required, unless the checkpoint records it, for ONNX weights and for Keras weights without a bias");
  }
  add_parsed(app, "--activation", "G", layer.activation, parse_gate_activation,
             "tanh (default), sigmoid, relu or hard_sigmoid[:SLOPE]");
  if (cell != CellKind::rnn) {
    add_parsed(app, "--gate-activation", "F", layer.gate_activation, parse_gate_activation, "As G. Default: sigmoid");
  }
  add_parsed(app, "--clip", "C", layer.clip, parse_positive, "Bound each gate's input to [-C, C]");
}

void add_clamp_options(CLI::App& app, ClampOptions& clamp) {
  add_parsed(app, "--swiglu-limit", "X", clamp.limit, parse_positive, "Where clamped_swiglu clamps. Default: 7");
  add_parsed(app, "--swiglu-slope", "X", clamp.slope, parse_finite, "The factor in its sigmoid. Default: 1.702");
}

void add_gemm_options(CLI::App& app, RunGemmOptions& gemm) {
  add_parsed(app, "--dtype", "T", gemm.type, parse_dtype, "Convert to f32, f16 or bf16. Default: the type of a");
  add_parsed(app, "--out-dtype", "T", gemm.output_type, parse_dtype, "The type of c and d. Default: as --dtype");
  add_parsed(app, "--alpha", "X", gemm.alpha, parse_finite, "The product's factor. Default: 1");
  add_parsed(app, "--beta", "X", gemm.beta, parse_finite, "The factor of c, if there is one. Default: 1");
  app.add_flag("--transpose-a", gemm.transpose_a, "a is stored [K, M]");
  app.add_flag("--transpose-b", gemm.transpose_b, "b is stored [N, K] a group");
  add_parsed(app, "--activation", "F", gemm.activation, parse_gemm_activation,
             "none, relu, sigmoid, tanh, gelu, silu, swiglu or clamped_swiglu");
  add_clamp_options(app, gemm.clamp);
  add_parsed(app, "--b-format", "NAME", gemm.b_format, parse_weight_format, std::string("Pack b from ") + format_names);
  add_parsed(app, "--group-over", "m|k", gemm.group_over_k, parse_grouped_axis,
             "What offsets cut: the rows (default), or the depth, which makes d [G, M, N]");
}

void add_experts_options(CLI::App& app, RunExpertsOptions& experts) {
  RouterRule& rule = experts.rule;
  const auto for_router = [&](CLI::Option* option) {
    return option->each([&experts, option](const std::string&) { experts.router_option = option->get_name(); });
  };
  add_parsed(app, "--dtype", "T", experts.type, parse_dtype, "Convert to f32, f16 or bf16. Default: the type of x");
  add_parsed(app, "--top-k", "K", rule.top_k, parse_count, "The experts of each token. Required with a router");
  for_router(add_parsed(app, "--scoring", "S", rule.scoring, parse_scoring, "softmax (default) or sigmoid"));
  for_router(app.add_flag("!--no-renormalise", rule.renormalise, "Do not divide by the sum of the chosen scores"));
  auto* groups = add_parsed(app, "--groups", "G", rule.groups, parse_count, "The experts form so many equal groups");
  auto* best = add_parsed(app, "--top-groups", "G", rule.top_groups, parse_count, "Choose from so many best groups");
  for_router(groups)->needs(best);
  best->needs(groups);
  for_router(add_parsed(app, "--scale", "S", rule.scale, parse_finite, "The factor of every weight. Default: 1"));
  add_parsed(app, "--activation", "F", experts.activation, parse_expert_activation,
             "swiglu (default) or clamped_swiglu");
  add_clamp_options(app, experts.clamp);
  app.add_flag("--interleaved", experts.interleaved, "The gate has the even rows of gate_up, not the first half");
  add_parsed(app, "--gate-up-format", "NAME", experts.gate_up_format, parse_weight_format, format_names);
  add_parsed(app, "--down-format", "NAME", experts.down_format, parse_weight_format, "The same, for down");
}

void add_problem_options(CLI::App& app, Arguments& arguments) {
  ProblemOptions& problems = arguments.problems;
  app.add_option("PROBLEMS", problems.files, "JSON lists of problems")->type_name("");
  add_target_options(app, arguments.target);
  add_parsed(app, "--dtype", "T,...", problems.types, parse_dtypes, "f32 (default), f16, bf16, or several");
  add_parsed(app, "--only", "NAME,...", problems.only, split_at_commas, "Run only these problems");

  // Each option becomes a key of a problem, so that the problem reader checks it.
  const auto add_key = [&](const std::string& key, const std::string& help, const std::string& value_name = "N") {
    std::string name = "--" + key;
    std::ranges::replace(name, '_', '-');
    const auto store = [&problems, key](const std::string& text) {
      const bool is_word = key == "op" || key == "weights";
      if (!is_word &&
          (text.empty() || text.find_first_not_of(key == "rows" ? "0123456789," : "0123456789") != text.npos)) {
        refuse("'{}' is not a whole number", text);
      }
      problems.keys[key] = is_word ? '"' + text + '"' : key == "rows" ? '[' + text + ']' : text;
    };
    add_text(app, name, value_name, store, help)->group("One problem, given by options");
  };
  add_key("op", "gru, lstm, rnn, gemm, sum or experts", "OP");
  for (const char* key : {"steps", "batch", "input", "layers", "directions", "length"}) add_key(key, "gru, lstm, rnn");
  add_key("projection", "lstm");
  add_key("hidden", "gru, lstm, rnn, experts");
  add_key("rows", "gemm: the rows of each group", "M,...");
  for (const char* key : {"n", "k"}) add_key(key, "gemm");
  for (const char* key : {"inputs", "elements"}) add_key(key, "sum");
  for (const char* key : {"experts", "tokens", "top_k", "intermediate"}) add_key(key, "experts");
  add_key("weights", "gemm, experts: the format or type that packed weights are stored in", "NAME");
}

ExitCode run_command(int argc, char** argv) {
  Arguments arguments;
  const Target& target = arguments.target;
  CLI::App app("GRU, LSTM, RNN, grouped GEMM, expert layer and sum kernels for OpenCL devices", "gatefold");
  app.footer("Example:\n  gatefold bench --device cpu\n\nExit codes: 0 success, 1 failure, 2 bad usage or input");
  app.set_version_flag("--version", "gatefold " GATEFOLD_VERSION);
  app.require_subcommand(0, 1);

  CLI::App& devices = add_command(app, "devices", "List the devices and the back ends that they run", "devices --json");
  add_device_option(devices, arguments.target);
  devices.add_flag("--json", arguments.json, "Print JSON");

  CLI::App& run = add_command(app, "run", "Run one operation on safetensors files",
                              "run gru model.safetensors x.safetensors -o y.safetensors");
  run.require_subcommand(0, 1);
  for (const CellKind cell : checkpoint::all_cells) {
    const char* const outputs = cell == CellKind::lstm ? "y, h_n and c_n" : "y and h_n";
    CLI::App& layer = add_operation(run, arguments, std::string(checkpoint::name_of(cell)),
                                    fmt::format("Run PyTorch, ONNX or Keras weights on x; write {}", outputs),
                                    "model.safetensors x.safetensors --prefix encoder.rnn. -o y.safetensors");
    add_recurrent_options(layer, cell, arguments.recurrent);
    layer.callback([&arguments, cell] { arguments.recurrent.layer.cell = cell; });
  }
  CLI::App& gemm =
      add_operation(run, arguments, "gemm", "Multiply a and b by offsets into d, or a0 and b0 into d0, ...",
                    "operands.safetensors --transpose-b --activation swiglu -o d.safetensors");
  add_gemm_options(gemm, arguments.gemm);
  CLI::App& experts = add_operation(
      run, arguments, "experts", "Run a mixture-of-experts layer on x; write y",
      "layer.safetensors x.safetensors --top-k 8 --gate-up-format q4_k --down-format q6_k -o y.safetensors");
  add_experts_options(experts, arguments.experts);
  CLI::App& sum = add_operation(run, arguments, "sum", "Add x0, x1, ..., each times its entry of scales; write y",
                                "terms.safetensors --out-dtype f32 -o y.safetensors");
  add_parsed(sum, "--out-dtype", "T", arguments.sum_type, parse_dtype, "f32, f16 or bf16. Default: the type of x0");

  CLI::App& benchmark = add_command(app, "bench", "Check and time problems, or a built-in set, on random data",
                                    "bench --op gru --steps 100 --batch 8 --input 64 --hidden 256 --dtype f32,bf16");
  add_problem_options(benchmark, arguments);
  benchmark.add_flag("--json", arguments.json, "Print JSON at the end, and the table on standard error");
  benchmark.add_option("--candidates", arguments.candidates, "Also time the dispatcher's first N candidates, briefly")
      ->check(CLI::Range(0, 1000000).description(""))
      ->type_name("N");

  CLI::App& tuner = add_command(app, "tune", "Search for faster configurations, and save them for the library",
                                "tune problems.json --dtype bf16 --seconds 30");
  add_problem_options(tuner, arguments);
  add_parsed(tuner, "--seconds", "S", arguments.seconds, parse_positive, "Time for all problems together. Default: 60");

  CLI::App& checker = add_command(app, "check", "Check every operation on a device, and print a report for an issue",
                                  "check --device gpu > report.md");
  add_device_option(checker, arguments.target);
  add_parsed(checker, "--backend", "B", arguments.target.prefer.backend, parse_backend, "Default: all that run there");
  add_parsed(checker, "--dtype", "T,...", arguments.check.types, parse_dtypes, "Default: f32, f16 and bf16");
  add_parsed(checker, "--only", "NAME,...", arguments.check.only, split_at_commas, "Run only these problems");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? success : bad_input;
  }

  if (devices) {
    print_devices(target.device, arguments.json);
  } else if (benchmark) {
    const auto candidates = static_cast<std::size_t>(arguments.candidates);
    return bench({arguments.problems, candidates, arguments.json}, target) ? success : failure;
  } else if (checker) {
    return check_device(arguments.check, target) ? success : failure;
  } else if (tuner) {
    return tune({arguments.problems, arguments.seconds}, target) ? success : failure;
  } else if (arguments.recurrent.layer.cell || gemm || experts || sum) {
    const TensorFiles files(arguments.tensor_files);
    write_safetensors(arguments.output, arguments.recurrent.layer.cell
                                            ? run_recurrent(files, arguments.recurrent, target)
                                        : gemm    ? run_gemm(files, arguments.gemm, target)
                                        : experts ? run_experts(files, arguments.experts, target)
                                                  : run_sum(files, arguments.sum_type, target));
  } else {
    fmt::print(stderr, "{}", app.help());
    return bad_input;
  }
  return success;
}

}  // namespace
}  // namespace gatefold::cli

int main(int argc, char** argv) {
  using namespace gatefold::cli;
  try {
    const ExitCode code = run_command(argc, argv);
    finish_standard_output();
    return code;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gatefold: %s\n", error.what());
    return dynamic_cast<const gatefold::InvalidArgument*>(&error) != nullptr ? bad_input : failure;
  }
}
