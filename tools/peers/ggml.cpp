// The expert layer on ggml, llama.cpp's library, as llama.cpp builds it: on a GPU through Vulkan, or on the CPU.
//
// Rows are always f32. A round's layers, each with a routing of its own, run as one graph.
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpp.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <stdexcept>
#include <thread>
#include <utility>

#include "harness.hpp"

namespace peers {
namespace {

constexpr size_t kRoutings = 10;
constexpr size_t kGraphNodes = 4096;

const std::map<std::string, ggml_type> kTypes{
    {"f32", GGML_TYPE_F32},   {"f16", GGML_TYPE_F16},   {"bf16", GGML_TYPE_BF16},
    {"q8_0", GGML_TYPE_Q8_0}, {"q4_0", GGML_TYPE_Q4_0}, {"q4_k", GGML_TYPE_Q4_K},
    {"q5_k", GGML_TYPE_Q5_K}, {"q6_k", GGML_TYPE_Q6_K}, {"mxfp4", GGML_TYPE_MXFP4}};

// Describes tensors, but holds none of their data.
ggml_context_ptr new_context() {
  const size_t bytes = kGraphNodes * ggml_tensor_overhead() + ggml_graph_overhead_custom(kGraphNodes, false);
  return ggml_context_ptr(ggml_init({bytes, nullptr, true}));
}

ggml_backend_buffer_ptr allocate(const ggml_context_ptr& context, ggml_backend_buffer_type_t memory) {
  ggml_backend_buffer_ptr buffer(ggml_backend_alloc_ctx_tensors_from_buft(context.get(), memory));
  if (!buffer) throw std::runtime_error("out of memory");
  return buffer;
}

// Quantises a few random rows, and repeats them.
void fill(ggml_tensor* tensor, float scale) {
  const int64_t width = tensor->ne[0], rows = std::min<int64_t>(ggml_nrows(tensor), 509);
  const size_t block = ggml_row_size(tensor->type, width) * rows;
  std::vector<char> bytes(ggml_nbytes(tensor));
  ggml_quantize_chunk(tensor->type, random_values(width * rows, scale).data(), bytes.data(), 0, rows, width, nullptr);
  for (size_t at = block; at < bytes.size(); at += block) {
    std::copy_n(bytes.data(), std::min(block, bytes.size() - at), &bytes[at]);
  }
  ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
}

void draw_routing(ggml_tensor* ids, int experts, std::minstd_rand& engine) {
  std::vector<int32_t> all(experts), chosen;
  std::iota(all.begin(), all.end(), 0);
  for (int64_t token = 0; token < ids->ne[1]; ++token) {
    std::ranges::shuffle(all, engine);
    chosen.insert(chosen.end(), all.begin(), all.begin() + ids->ne[0]);
  }
  ggml_backend_tensor_set(ids, chosen.data(), 0, ggml_nbytes(ids));
}

class Layers {
 public:
  // Throws if the device cannot multiply by weights in `memory`.
  Layers(ggml_backend_t backend, ggml_backend_buffer_type_t memory, const Experts& sizes, ggml_type type)
      : backend_(backend),
        sizes_(sizes),
        gate_up_(
            ggml_new_tensor_3d(weights_.get(), type, sizes.hidden, int64_t{2} * sizes.intermediate, sizes.experts)),
        down_(ggml_new_tensor_3d(weights_.get(), type, sizes.intermediate, sizes.hidden, sizes.experts)),
        x_(ggml_new_tensor_2d(inputs_.get(), GGML_TYPE_F32, sizes.hidden, sizes.tokens)),
        shares_(ggml_new_tensor_3d(inputs_.get(), GGML_TYPE_F32, 1, sizes.top_k, sizes.tokens)) {
    for (ggml_tensor*& ids : routings_)
      ids = ggml_new_tensor_2d(inputs_.get(), GGML_TYPE_I32, sizes.top_k, sizes.tokens);
    weight_buffer_ = allocate(weights_, memory);
    input_buffer_ = allocate(inputs_, ggml_backend_get_default_buffer_type(backend));
    ggml_cgraph* const graph = graph_of(1);
    for (int i = 0; i < ggml_graph_n_nodes(graph); ++i) {
      if (!ggml_backend_supports_op(backend, ggml_graph_node(graph, i))) throw std::runtime_error("not supported");
    }
    fill(gate_up_, 2 / std::sqrt(static_cast<float>(sizes.hidden)));
    fill(down_, 2 / std::sqrt(static_cast<float>(sizes.intermediate)));
    fill(x_, 1);
    fill(shares_, 0.5F);
    std::minstd_rand engine;
    for (ggml_tensor* ids : routings_) draw_routing(ids, sizes.experts, engine);
  }

  // Waits for so many layers.
  void run(size_t count) {
    if (ggml_backend_graph_compute(backend_, graph_of(count)) != GGML_STATUS_SUCCESS) {
      throw std::runtime_error("the graph failed");
    }
  }

 private:
  struct Graph {
    ggml_context_ptr context;
    ggml_gallocr_ptr allocator;
    ggml_cgraph* nodes = nullptr;
  };

  ggml_tensor* add_layer(const Graph& graph, ggml_tensor* x, ggml_tensor* ids) const {
    ggml_context* const in = graph.context.get();
    ggml_tensor* const rows = ggml_reshape_3d(in, x, sizes_.hidden, 1, sizes_.tokens);
    ggml_tensor* const inner = ggml_swiglu(in, ggml_mul_mat_id(in, gate_up_, rows, ids));
    ggml_tensor* const terms = ggml_mul(in, ggml_mul_mat_id(in, down_, inner, ids), shares_);
    // With the views ahead of them, the additions are neighbours, which a back end can fuse.
    std::vector<ggml_tensor*> ranks(sizes_.top_k);
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
      ranks[rank] = ggml_view_2d(in, terms, sizes_.hidden, sizes_.tokens, terms->nb[2], rank * terms->nb[1]);
      ggml_build_forward_expand(graph.nodes, ranks[rank]);
    }
    ggml_tensor* y = ranks.size() == 1 ? ggml_cont(in, ranks[0]) : ranks[0];
    for (size_t rank = 1; rank < ranks.size(); ++rank) y = ggml_add(in, y, ranks[rank]);
    ggml_build_forward_expand(graph.nodes, y);
    return y;
  }

  ggml_cgraph* graph_of(size_t layers) {
    Graph& graph = graphs_[layers];
    if (graph.nodes != nullptr) return graph.nodes;
    graph.context = new_context();
    graph.nodes = ggml_new_graph_custom(graph.context.get(), kGraphNodes, false);
    // A GPU would overlap independent layers. A CPU does not, and a chain's shrinking values would slow it.
    const bool chained = ggml_backend_dev_type(ggml_backend_get_device(backend_)) != GGML_BACKEND_DEVICE_TYPE_CPU;
    ggml_tensor* y = x_;
    for (size_t i = 0; i < layers; ++i) y = add_layer(graph, chained ? y : x_, routings_.at(i % kRoutings));
    graph.allocator.reset(ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend_)));
    if (!ggml_gallocr_alloc_graph(graph.allocator.get(), graph.nodes)) throw std::runtime_error("out of memory");
    return graph.nodes;
  }

  ggml_backend_t backend_;
  Experts sizes_;
  ggml_context_ptr weights_ = new_context(), inputs_ = new_context();
  ggml_tensor *gate_up_, *down_, *x_, *shares_;
  std::vector<ggml_tensor*> routings_{kRoutings};
  ggml_backend_buffer_ptr weight_buffer_, input_buffer_;
  std::map<size_t, Graph> graphs_;
};

// GPUs come first, so that one is the default.
ggml_backend_dev_t choose_device(const std::string& part) {
  ggml_backend_load_all();
  std::vector<ggml_backend_dev_t> devices;
  std::vector<std::string> names;
  for (const auto kind : {GGML_BACKEND_DEVICE_TYPE_GPU, GGML_BACKEND_DEVICE_TYPE_IGPU, GGML_BACKEND_DEVICE_TYPE_CPU}) {
    for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
      ggml_backend_dev_t device = ggml_backend_dev_get(i);
      if (ggml_backend_dev_type(device) != kind) continue;
      devices.push_back(device);
      names.push_back(std::string(ggml_backend_dev_name(device)) + " " + ggml_backend_dev_description(device));
    }
  }
  return devices[find_device(names, part)];
}

class Ggml final : public Peer {
 public:
  explicit Ggml(const std::string& device) : device_(choose_device(device)) {
    if (!backend_) throw std::runtime_error("the device does not start");
    if (const auto set_threads = extension<ggml_backend_set_n_threads_t>("ggml_backend_set_n_threads")) {
      set_threads(backend_.get(), static_cast<int>(std::thread::hardware_concurrency()));
    }
  }

  std::string device() const override { return ggml_backend_dev_description(device_); }

  void run(const Problem& problem, Dtype dtype, Contest& contest) override {
    const auto& sizes = std::get<Experts>(problem);
    const ggml_type type = kTypes.at(sizes.weights == "dense" ? name_of(dtype) : sizes.weights);
    // The CPU has further kinds of memory, in which it reorders the weights for its vector or matrix units.
    std::vector<ggml_backend_buffer_type_t> memories{ggml_backend_dev_buffer_type(device_)};
    if (const auto others = extension<ggml_backend_dev_get_extra_bufts_t>("ggml_backend_dev_get_extra_bufts")) {
      for (auto* next = others(device_); next != nullptr && *next != nullptr; ++next) memories.push_back(*next);
    }
    for (ggml_backend_buffer_type_t memory : memories) {
      contest.attempt(std::string("weights in ") + ggml_backend_buft_name(memory), [&] {
        Layers layers(backend_.get(), memory, sizes, type);
        size_t pending = 0;
        contest.time([&] { ++pending; }, [&] { layers.run(std::exchange(pending, 0)); });
      });
    }
  }

 private:
  template <typename Function>
  Function extension(const char* name) const {
    return reinterpret_cast<Function>(ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device_), name));
  }

  ggml_backend_dev_t device_;
  ggml_backend_ptr backend_{ggml_backend_dev_init(device_, nullptr)};
};

std::optional<Dtype> applies(const Problem& problem, Dtype dtype) {
  const auto* const layer = std::get_if<Experts>(&problem);
  if (layer == nullptr) return std::nullopt;
  if (layer->weights == "dense") return dtype;
  return kTypes.contains(layer->weights) ? std::optional(Dtype::f32) : std::nullopt;
}

}  // namespace
}  // namespace peers

int main(int argc, char** argv) {
  using namespace peers;
  return run_peer(argc, argv, {"ggml", applies, open_peer<Ggml>});
}
