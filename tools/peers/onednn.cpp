// oneDNN on the CPU, in f32: a matmul a group, lbr_gru with packed weights, and sum.
#include <algorithm>
#include <cmath>
#include <fstream>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>

#include "harness.hpp"

namespace peers {
namespace {

using dnnl::memory;
using Tag = memory::format_tag;

memory::desc layout(const memory::dims& sizes, Tag tag) { return {sizes, memory::data_type::f32, tag}; }

// The primitives that make up one call, in order. They share a scratchpad that is allocated once.
class Pipeline {
 public:
  using Arguments = std::unordered_map<int, memory>;

  explicit Pipeline(const dnnl::engine& engine) : engine_(engine) {}

  static dnnl::primitive_attr attributes() {
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    return attributes;
  }

  void add(const dnnl::primitive_desc_base& description, Arguments arguments) {
    arguments[DNNL_ARG_SCRATCHPAD] = memory(description.scratchpad_desc(), engine_, DNNL_MEMORY_NONE);
    scratch_bytes_ = std::max(scratch_bytes_, description.scratchpad_desc().get_size());
    stages_.emplace_back(dnnl::primitive(description.get()), std::move(arguments));
  }

  void time(dnnl::stream& stream, Contest& contest) const {
    const memory scratch({{static_cast<memory::dim>(scratch_bytes_)}, memory::data_type::u8, Tag::a}, engine_);
    for (const auto& stage : stages_) stage.second.at(DNNL_ARG_SCRATCHPAD).set_data_handle(scratch.get_data_handle());
    const auto call = [&] {
      for (const auto& [primitive, arguments] : stages_) primitive.execute(stream, arguments);
    };
    contest.time(call, [&] { stream.wait(); });
  }

 private:
  dnnl::engine engine_;
  std::vector<std::pair<dnnl::primitive, Arguments>> stages_;
  size_t scratch_bytes_ = 0;
};

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(':') + 2);
  }
  return "CPU";
}

class Onednn final : public Peer {
 public:
  explicit Onednn(const std::string& device) { find_device({name_}, device); }

  std::string device() const override { return name_; }

  void run(const Problem& problem, Dtype, Contest& contest) override {
    if (const auto* gemm = std::get_if<Gemm>(&problem)) {
      contest.attempt("a matmul a group", [&] { time_gemm(*gemm, false, contest); });
      contest.attempt("a reorder and a matmul a group", [&] { time_gemm(*gemm, true, contest); });
    } else if (const auto* gru = std::get_if<Gru>(&problem)) {
      contest.attempt("lbr_gru, a call a layer", [&] { time_gru(*gru, false, contest); });
      // oneDNN's bidirectional stacks keep the directions apart between layers, which is another network.
      if (gru->layers > 1 && gru->directions == 1) {
        contest.attempt("lbr_gru, stacked", [&] { time_gru(*gru, true, contest); });
      }
    } else {
      contest.attempt("sum", [&] { time_sum(std::get<Sum>(problem), contest); });
    }
  }

 private:
  memory random_memory(const memory::dims& sizes, Tag tag, float scale = 1) const {
    memory filled(layout(sizes, tag), engine_);
    std::ranges::copy(random_values(filled.get_desc().get_size() / sizeof(float), scale),
                      static_cast<float*>(filled.get_data_handle()));
    return filled;
  }

  memory random_vector(size_t elements) const { return random_memory({static_cast<memory::dim>(elements)}, Tag::a); }

  memory view(const memory& buffer, size_t offset, const memory::dims& sizes, Tag tag) const {
    return {layout(sizes, tag), engine_, static_cast<float*>(buffer.get_data_handle()) + offset};
  }

  // B is taken as given, so a reorder to oneDNN's preferred layout is part of the call.
  void time_gemm(const Gemm& gemm, bool reorder_b, Contest& contest) {
    const memory a = random_vector(gemm.a_elements), b = random_vector(gemm.b_elements);
    const memory d = random_vector(gemm.d_elements);
    dnnl::primitive_attr attributes = Pipeline::attributes();
    if (gemm.beta != 0) {
      dnnl::post_ops add_c;
      add_c.append_sum(gemm.beta);
      attributes.set_post_ops(add_c);
    }
    Pipeline pipeline(engine_);
    memory panel;  // Reused while groups agree on its layout, so that it stays in cache.
    for (const Gemm::Group& group : gemm.groups) {
      const memory source = view(a, group.a, {group.m, group.k}, Tag::ab);
      const memory given = view(b, group.b, {group.k, group.n}, gemm.b_is_nk ? Tag::ba : Tag::ab);
      const memory result = view(d, group.d, {group.m, group.n}, Tag::ab);
      const dnnl::matmul::primitive_desc matmul(engine_, source.get_desc(),
                                                reorder_b ? layout({group.k, group.n}, Tag::any) : given.get_desc(),
                                                result.get_desc(), attributes);
      if (reorder_b) {
        if (!panel || panel.get_desc() != matmul.weights_desc()) panel = memory(matmul.weights_desc(), engine_);
        pipeline.add(dnnl::reorder::primitive_desc(given, panel, Pipeline::attributes()),
                     {{DNNL_ARG_FROM, given}, {DNNL_ARG_TO, panel}});
      }
      pipeline.add(matmul,
                   {{DNNL_ARG_SRC, source}, {DNNL_ARG_WEIGHTS, reorder_b ? panel : given}, {DNNL_ARG_DST, result}});
    }
    pipeline.time(stream_, contest);
  }

  // Adds `layers` layers that read `x`, and returns their output.
  memory add_layers(const Gru& gru, int layers, const memory& x, Pipeline& pipeline) {
    const memory::dim directions = gru.directions, hidden = gru.hidden, input = x.get_desc().get_dims().back();
    const float scale = 1 / std::sqrt(static_cast<float>(hidden));
    const memory::dims w_sizes{layers, directions, input, 3, hidden}, r_sizes{layers, directions, hidden, 3, hidden};
    const memory bias = random_memory({layers, directions, 4, hidden}, Tag::ldgo, scale);
    const memory h0 = random_memory({layers, directions, gru.batch, hidden}, Tag::ldnc);
    const memory h_n(h0.get_desc(), engine_);
    const memory y(layout({gru.steps, gru.batch, directions * hidden}, Tag::tnc), engine_);
    const dnnl::lbr_gru_forward::primitive_desc forward(
        engine_, dnnl::prop_kind::forward_inference,
        directions == 2 ? dnnl::rnn_direction::bidirectional_concat : dnnl::rnn_direction::unidirectional_left2right,
        x.get_desc(), h0.get_desc(), layout(w_sizes, Tag::any), layout(r_sizes, Tag::any), bias.get_desc(),
        y.get_desc(), h_n.get_desc(), Pipeline::attributes());

    const auto packed_weights = [&](const memory::dims& sizes, const memory::desc& preferred) {
      memory plain = random_memory(sizes, Tag::ldigo, scale), packed(preferred, engine_);
      dnnl::reorder(plain, packed).execute(stream_, plain, packed);
      stream_.wait();
      return packed;
    };
    pipeline.add(forward, {{DNNL_ARG_SRC_LAYER, x},
                           {DNNL_ARG_SRC_ITER, h0},
                           {DNNL_ARG_WEIGHTS_LAYER, packed_weights(w_sizes, forward.weights_layer_desc())},
                           {DNNL_ARG_WEIGHTS_ITER, packed_weights(r_sizes, forward.weights_iter_desc())},
                           {DNNL_ARG_BIAS, bias},
                           {DNNL_ARG_DST_LAYER, y},
                           {DNNL_ARG_DST_ITER, h_n}});
    return y;
  }

  void time_gru(const Gru& gru, bool stacked, Contest& contest) {
    Pipeline pipeline(engine_);
    memory x = random_memory({gru.steps, gru.batch, gru.input}, Tag::tnc);
    for (int done = 0; done < gru.layers;) {
      // The layers of one primitive must have inputs of one width.
      const int layers = stacked && (done > 0 || gru.input == gru.hidden) ? gru.layers - done : 1;
      x = add_layers(gru, layers, x, pipeline);
      done += layers;
    }
    pipeline.time(stream_, contest);
  }

  void time_sum(const Sum& sum, Contest& contest) {
    const memory::desc vector = layout({sum.elements}, Tag::a);
    Pipeline::Arguments arguments{{DNNL_ARG_DST, memory(vector, engine_)}};
    for (int i = 0; i < sum.inputs; ++i) arguments[DNNL_ARG_MULTIPLE_SRC + i] = random_vector(sum.elements);
    Pipeline pipeline(engine_);
    pipeline.add(dnnl::sum::primitive_desc(engine_, vector, std::vector<float>(sum.inputs, 1),
                                           std::vector<memory::desc>(sum.inputs, vector), Pipeline::attributes()),
                 arguments);
    pipeline.time(stream_, contest);
  }

  std::string name_ = processor_name();
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
};

std::optional<Dtype> applies(const Problem& problem, Dtype dtype) {
  return !std::holds_alternative<std::monostate>(problem) && dtype == Dtype::f32 ? std::optional(dtype) : std::nullopt;
}

}  // namespace
}  // namespace peers

int main(int argc, char** argv) {
  using namespace peers;
  return run_peer(argc, argv, {"oneDNN", applies, open_peer<Onednn>});
}
