// Prints what a small call costs the host, through C++ and through C, beside bare launches with the same arguments.
//
// Only enqueueing is timed, in bursts short enough that the queue never fills. The `own` columns repeat the calls with
// their launches dropped, which leaves the library's part without the driver's noise. The `waited` columns include
// the wait for the device, as `gatefold bench` does.
#include <algorithm>
#include <chrono>
#include <cstdio>

#include "bare_launch.hpp"
#include "gatefold/gatefold.h"
#include "gatefold/gatefold.hpp"

namespace gatefold::overhead {
namespace {

constexpr int rounds = 501;
constexpr std::int64_t rows = 8;
constexpr std::int64_t width = 64;

using Work = std::function<void()>;

void check(gatefold_status status) {
  if (status != GATEFOLD_SUCCESS) throw Error(gatefold_last_error());
}

/// The median microseconds a call of each work. They take turns, so that drift touches all alike.
std::vector<double> time_in_turns(Stream& stream, const std::vector<Work>& works, bool waits = false) {
  const int calls_per_burst = waits ? 10 : 16;
  std::vector<std::vector<double>> samples(works.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < works.size(); ++i) {
      if (!waits) works[i]();  // The first call after a finish wakes the driver.
      const auto start = std::chrono::steady_clock::now();
      for (int call = 0; call < calls_per_burst; ++call) works[i]();
      if (waits) stream.finish();
      const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
      samples[i].push_back(time.count() / calls_per_burst);
      stream.finish();
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& times : samples) {
    std::sort(times.begin(), times.end());
    medians.push_back(times[rounds / 2]);
  }
  return medians;
}

/// Both APIs on one queue. Dropped launches leave a stream's scratch memory stale, so a bench reports only once.
class Bench {
 public:
  explicit Bench(const Context& context) : stream_(context) {
    check(gatefold_context_adopt(context.get(), context.device().id, &c_context_));
    check(gatefold_stream_adopt(c_context_, stream_.get(), &c_stream_));
  }
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;
  ~Bench() {
    gatefold_stream_destroy(c_stream_);
    gatefold_context_destroy(c_context_);
  }

  [[nodiscard]] Stream& stream() { return stream_; }
  [[nodiscard]] gatefold_stream* c_stream() { return c_stream_; }

  /// Zeros in f32, in a buffer of their own.
  View array(std::initializer_list<std::int64_t> shape) {
    const std::vector<float> zeros(View({}, DataType::f32, shape).elements());
    return {buffers_.emplace_back(stream_.context(), std::as_bytes(std::span(zeros))), DataType::f32, shape};
  }

  void report(const char* name, const Work& in_cpp, const Work& in_c) {
    in_cpp();
    in_c();
    std::vector<BareLaunch> launches;
    std::size_t arguments = 0;
    for (const Launch& launch : record_launches(in_cpp)) {
      launches.emplace_back(stream_.context(), launch);
      arguments += launch.arguments.size();
    }
    const Work bare = [&, queue = stream_.get()] {
      for (const BareLaunch& launch : launches) launch.enqueue(queue);
    };

    const std::int64_t allocated = allocations();
    const std::vector<double> full = time_in_turns(stream_, {bare, in_cpp, in_c});
    const std::vector<double> waited = time_in_turns(stream_, {bare, in_cpp}, true);
    std::vector<double> own;
    drop_launches([&] { own = time_in_turns(stream_, {in_cpp, in_c}); });
    std::printf("%-8s %8zu %9zu %7.2f %7.2f %7.2f %+9.2f %+9.2f %8.2f %6.2f %12.2f %11.2f %11d\n", name,
                launches.size(), arguments, full[0], full[1], full[2], full[1] - full[0], full[2] - full[0], own[0],
                own[1], waited[0], waited[1], static_cast<int>(allocations() - allocated));
  }

 private:
  [[nodiscard]] std::int64_t allocations() const {
    gatefold_context_info info{};
    check(gatefold_context_describe(c_context_, &info));
    return stream_.context().statistics().allocations + info.allocations;
  }

  Stream stream_;
  gatefold_context* c_context_ = nullptr;
  gatefold_stream* c_stream_ = nullptr;
  std::vector<Buffer> buffers_;
};

gatefold_view c_matrix(const View& view) {
  return gatefold_view_2d(view.buffer, GATEFOLD_F32, view.sizes[0], view.sizes[1]);
}

void report_sum(const Context& context) {
  Bench bench(context);
  const std::array inputs{bench.array({rows, width}), bench.array({rows, width}), bench.array({rows, width})};
  const Sum terms{.inputs = inputs, .y = bench.array({rows, width})};
  const std::array c_inputs{c_matrix(inputs[0]), c_matrix(inputs[1]), c_matrix(inputs[2])};
  const gatefold_sum_args c_terms{c_inputs.data(), nullptr, c_inputs.size(), c_matrix(terms.y)};
  bench.report(
      "sum", [&] { sum(bench.stream(), terms); }, [&] { check(gatefold_sum(bench.c_stream(), &c_terms, nullptr)); });
}

void report_gemm(const Context& context) {
  Bench bench(context);
  const Gemm product{
      .a = bench.array({rows, width}), .b = bench.array({width, width}), .d = bench.array({rows, width})};
  gatefold_gemm_args c_product{};
  c_product.a = c_matrix(product.a);
  c_product.b = c_matrix(product.b);
  c_product.d = c_matrix(product.d);
  bench.report(
      "gemm", [&] { gemm(bench.stream(), product); },
      [&] { check(gatefold_gemm(bench.c_stream(), &c_product, nullptr)); });
}

void report_gru_step(const Context& context) {
  Bench bench(context);
  const View matrix = bench.array({3 * width, width});
  const Gru gru(bench.stream(), std::array{GruWeights{.input = matrix, .recurrent = matrix}});
  gatefold_gru_weights c_weights{};
  c_weights.input = c_weights.recurrent = c_matrix(matrix);
  gatefold_gru* c_gru = nullptr;
  check(gatefold_gru_create(bench.c_stream(), &c_weights, 1, nullptr, nullptr, &c_gru));
  const std::shared_ptr<gatefold_gru> owner(c_gru, gatefold_gru_destroy);

  const View state = bench.array({1, rows, width});
  const GruStep frame{.x = bench.array({rows, width}), .y = bench.array({rows, width}), .h0 = state, .h_n = state};
  const gatefold_view c_state = gatefold_view_3d(state.buffer, GATEFOLD_F32, 1, rows, width);
  gatefold_gru_step_args c_frame{};
  c_frame.x = c_matrix(frame.x);
  c_frame.y = c_matrix(frame.y);
  c_frame.h0 = c_frame.h_n = c_state;
  bench.report(
      "gru step", [&] { gru.step(bench.stream(), frame); },
      [&] { check(gatefold_gru_step(bench.c_stream(), c_gru, &c_frame, nullptr)); });
}

}  // namespace
}  // namespace gatefold::overhead

int main() {
  try {
    const gatefold::Context context;
    std::printf("device: %s, driver %s\nmicroseconds a call, in f32\n", context.device().name.c_str(),
                context.device().driver.c_str());
    std::puts(
        "call     launches arguments    bare     C++       C  C++ over    C over  C++ own  C own  bare waited  C++ "
        "waited allocations");
    gatefold::overhead::report_sum(context);
    gatefold::overhead::report_gemm(context);
    gatefold::overhead::report_gru_step(context);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "overhead: %s\n", error.what());
    return 1;
  }
}
