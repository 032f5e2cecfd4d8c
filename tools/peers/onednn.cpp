// oneDNN on the CPU, in f32: a matmul a group, recurrent layers with packed weights, and sum.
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
    } else if (const auto* network = std::get_if<Recurrent>(&problem)) {
      const std::string name = network->cell == Cell::gru    ? "lbr_gru"
                               : network->cell == Cell::lstm ? "lstm"
                                                             : "vanilla_rnn";
      contest.attempt(name + ", a call a layer", [&] { time_recurrent(*network, false, contest); });
      // oneDNN's bidirectional stacks keep the directions apart between layers, which is another network.
      if (network->layers > 1 && network->directions == 1) {
        contest.attempt(name + ", stacked", [&] { time_recurrent(*network, true, contest); });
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

  // `given` has the activations and biases. The weights get the layout that oneDNN prefers.
  dnnl::rnn_primitive_desc_base describe(const Recurrent& network, const Pipeline::Arguments& given,
                                         const memory::dims& w_sizes, const memory::dims& r_sizes,
                                         const memory::dims& q_sizes) const {
    const auto of = [&](int argument) { return given.at(argument).get_desc(); };
    const memory::desc x = of(DNNL_ARG_SRC_LAYER), y = of(DNNL_ARG_DST_LAYER), h = of(DNNL_ARG_SRC_ITER),
                       bias = of(DNNL_ARG_BIAS);
    const memory::desc w = layout(w_sizes, Tag::any), r = layout(r_sizes, Tag::any);
    const auto inference = dnnl::prop_kind::forward_inference;
    const auto direction = network.directions == 2 ? dnnl::rnn_direction::bidirectional_concat
                                                   : dnnl::rnn_direction::unidirectional_left2right;
    if (network.cell == Cell::gru) {
      return dnnl::lbr_gru_forward::primitive_desc(engine_, inference, direction, x, h, w, r, bias, y, h,
                                                   Pipeline::attributes());
    }
    if (network.cell == Cell::lstm) {
      const memory::desc c = of(DNNL_ARG_SRC_ITER_C), no_peepholes;
      const memory::desc q = network.projection > 0 ? layout(q_sizes, Tag::any) : memory::desc();
      return dnnl::lstm_forward::primitive_desc(engine_, inference, direction, x, h, c, w, r, no_peepholes, q, bias, y,
                                                h, c, Pipeline::attributes());
    }
    const auto activation =
        network.cell == Cell::relu_rnn ? dnnl::algorithm::eltwise_relu : dnnl::algorithm::eltwise_tanh;
    return dnnl::vanilla_rnn_forward::primitive_desc(engine_, inference, activation, direction, x, h, w, r, bias, y, h,
                                                     Pipeline::attributes());
  }

  // Adds `layers` layers that read `x`, and returns their output.
  memory add_layers(const Recurrent& network, int layers, const memory& x, Pipeline& pipeline) {
    const memory::dim directions = network.directions, hidden = network.hidden, state = network.state();
    const memory::dim gates = network.gates(), input = x.get_desc().get_dims().back();
    const float scale = 1 / std::sqrt(static_cast<float>(hidden));
    const auto random_state = [&](memory::dim width) {
      return random_memory({layers, directions, network.batch, width}, Tag::ldnc);
    };
    const memory y(layout({network.steps, network.batch, directions * state}, Tag::tnc), engine_);
    const memory::dim biases = network.cell == Cell::gru ? 4 : gates;
    Pipeline::Arguments arguments{
        {DNNL_ARG_SRC_LAYER, x},
        {DNNL_ARG_SRC_ITER, random_state(state)},
        {DNNL_ARG_BIAS, random_memory({layers, directions, biases, hidden}, Tag::ldgo, scale)},
        {DNNL_ARG_DST_LAYER, y},
        {DNNL_ARG_DST_ITER, random_state(state)}};
    if (network.cell == Cell::lstm) {
      for (const int c : {DNNL_ARG_SRC_ITER_C, DNNL_ARG_DST_ITER_C}) arguments[c] = random_state(hidden);
    }
    const memory::dims w_sizes{layers, directions, input, gates, hidden},
        r_sizes{layers, directions, state, gates, hidden}, q_sizes{layers, directions, hidden, state};
    const dnnl::rnn_primitive_desc_base forward = describe(network, arguments, w_sizes, r_sizes, q_sizes);

    const auto packed_weights = [&](const memory::dims& sizes, Tag tag, const memory::desc& preferred) {
      memory plain = random_memory(sizes, tag, scale), packed(preferred, engine_);
      dnnl::reorder(plain, packed).execute(stream_, plain, packed);
      stream_.wait();
      return packed;
    };
    arguments[DNNL_ARG_WEIGHTS_LAYER] = packed_weights(w_sizes, Tag::ldigo, forward.weights_layer_desc());
    arguments[DNNL_ARG_WEIGHTS_ITER] = packed_weights(r_sizes, Tag::ldigo, forward.weights_iter_desc());
    if (network.projection > 0) {
      arguments[DNNL_ARG_WEIGHTS_PROJECTION] = packed_weights(q_sizes, Tag::ldio, forward.weights_projection_desc());
    }
    pipeline.add(forward, arguments);
    return y;
  }

  void time_recurrent(const Recurrent& network, bool stacked, Contest& contest) {
    Pipeline pipeline(engine_);
    memory x = random_memory({network.steps, network.batch, network.input}, Tag::tnc);
    for (int done = 0; done < network.layers;) {
      // The layers of one primitive must have inputs of one width.
      const int layers = stacked && (done > 0 || network.input == network.state()) ? network.layers - done : 1;
      x = add_layers(network, layers, x, pipeline);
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
  const auto* const layer = std::get_if<Recurrent>(&problem);
  const auto* const gemm = std::get_if<Gemm>(&problem);
  const bool known = (layer != nullptr && !layer->backward) || (gemm != nullptr && !gemm->a_is_km) ||
                     std::holds_alternative<Sum>(problem);
  return known && dtype == Dtype::f32 ? std::optional(dtype) : std::nullopt;
}

}  // namespace
}  // namespace peers

int main(int argc, char** argv) {
  using namespace peers;
  return run_peer(argc, argv, {"oneDNN", applies, open_peer<Onednn>});
}
