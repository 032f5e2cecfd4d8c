// A GRU fed frame by frame, on the application's own context, queue and buffers. The state stays on the device.
//
// Two callers share the batch: the second joins late, and the first leaves early. `state_rows` says whose state each
// batch row uses, so no state is ever copied. At the end each caller's outputs are compared with one whole run.
//
// A frame goes from host memory to host memory with one wait, and its time is printed for each kind of memory.
#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_ENABLE_EXCEPTIONS
#include <CL/opencl.hpp>
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

#include "gatefold/gatefold.hpp"

namespace {

using gatefold::DataType;
using gatefold::View;

constexpr int features = 40;
constexpr int hidden = 64;
constexpr int frames = 2000;  ///< Of each caller.
constexpr int callers = 2;
constexpr int second_joins_at = 12;

using Floats = std::vector<float>;

Floats random_floats(std::size_t count, float bound, std::mt19937& engine) {
  Floats values(count);
  std::ranges::generate(values, [&] { return std::uniform_real_distribution(-bound, bound)(engine); });
  return values;
}

cl::Buffer copy_to_device(const cl::Context& context, Floats values) {
  return {context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, values.size() * sizeof(float), values.data()};
}

/// `audio` is [callers, frames, features], and the result [callers, frames, hidden]. `in` and `out` hold one frame of
/// every caller.
Floats run_frame_by_frame(const cl::Context& context, gatefold::Stream& stream, const gatefold::Gru& gru,
                          const Floats& audio, const char* label, std::span<float> in, std::span<float> out) {
  const cl::Buffer x = copy_to_device(context, Floats(callers * features));
  const cl::Buffer y = copy_to_device(context, Floats(callers * hidden));
  const cl::Buffer states = copy_to_device(context, Floats(callers * hidden));
  const cl::Buffer state_rows(context, CL_MEM_READ_ONLY, callers * sizeof(cl_int));
  const auto frame_of = [&](std::int64_t batch) {
    const View state(states, DataType::f32, {1, callers, hidden});
    return gatefold::GruStep{.x = View(x, DataType::f32, {batch, features}),
                             .y = View(y, DataType::f32, {batch, hidden}),
                             .h0 = state,
                             .h_n = state,
                             .state_rows = View(state_rows, DataType::i32, {batch})};
  };
  // Compiles and allocates now, for the largest batch, so that no frame is late.
  gru.step(stream, frame_of(callers), {.action = gatefold::Action::prepare});

  Floats outputs(callers * frames * hidden);
  std::vector<double> microseconds(second_joins_at + frames);
  for (int now = 0; now < second_joins_at + frames; ++now) {
    static constexpr std::array<cl_int, callers> everyone{0, 1};
    const std::span active(everyone.begin() + (now < frames ? 0 : 1), everyone.end() - (now < second_joins_at ? 1 : 0));
    const auto position = [&](std::size_t row) { return active[row] * (frames - second_joins_at) + now; };

    const auto start = std::chrono::steady_clock::now();
    if (now == 0 || now == second_joins_at || now == frames) stream.enqueue_write(state_rows, std::as_bytes(active));
    for (std::size_t row = 0; row < active.size(); ++row) {
      std::copy_n(&audio[position(row) * features], features, &in[row * features]);
    }
    stream.enqueue_write(x, std::as_bytes(in));
    gru.step(stream, frame_of(std::ssize(active)));
    stream.read(y, std::as_writable_bytes(out));  // The only wait.
    for (std::size_t row = 0; row < active.size(); ++row) {
      std::copy_n(&out[row * hidden], hidden, &outputs[position(row) * hidden]);
    }
    microseconds[now] = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(microseconds);
  std::printf("a frame in %s memory: median %.1f us, 99th percentile %.1f us\n", label,
              microseconds[microseconds.size() / 2], microseconds[microseconds.size() * 99 / 100]);
  return outputs;
}

Floats run_at_once(const cl::Context& context, const cl::CommandQueue& queue, gatefold::Stream& stream,
                   const gatefold::Gru& gru, const Floats& audio) {
  Floats outputs(callers * frames * hidden);
  const cl::Buffer x = copy_to_device(context, audio);
  const cl::Buffer y = copy_to_device(context, outputs);
  gru.run(stream, {.x = View(x, DataType::f32, {callers, frames, features}).transposed(0, 1),
                   .y = View(y, DataType::f32, {callers, frames, hidden}).transposed(0, 1)});
  queue.enqueueReadBuffer(y, CL_TRUE, 0, outputs.size() * sizeof(float), outputs.data());
  return outputs;
}

bool run_and_check() {
  const cl::Device device(gatefold::find_device().id, true);
  const cl::Context context(device);
  const cl::CommandQueue queue(context, device);
  gatefold::Stream stream(gatefold::Context(context(), device()), queue());

  std::mt19937 engine(1);
  const cl::Buffer input_weights = copy_to_device(context, random_floats(3 * hidden * features, 0.125F, engine));
  const cl::Buffer recurrent_weights = copy_to_device(context, random_floats(3 * hidden * hidden, 0.125F, engine));
  const gatefold::GruWeights weights[] = {{.input = View(input_weights, DataType::f32, {3 * hidden, features}),
                                           .recurrent = View(recurrent_weights, DataType::f32, {3 * hidden, hidden})}};
  const gatefold::Gru gru(stream, weights);

  const Floats audio = random_floats(callers * frames * features, 1, engine);
  const gatefold::HostBuffer pinned_in(stream.context(), callers * features * sizeof(float));
  const gatefold::HostBuffer pinned_out(stream.context(), callers * hidden * sizeof(float));
  const Floats streamed =
      run_frame_by_frame(context, stream, gru, audio, "pinned", pinned_in.as<float>(), pinned_out.as<float>());
  Floats in(callers * features), out(callers * hidden);
  const Floats unpinned = run_frame_by_frame(context, stream, gru, audio, "ordinary", in, out);
  const Floats whole = run_at_once(context, queue, stream, gru, audio);
  const bool agree = streamed == unpinned &&
                     std::ranges::equal(streamed, whole, [](float a, float b) { return std::abs(a - b) < 1e-5F; });
  std::printf("%s: %d frames of %d callers %s one whole run\n", stream.context().device().name.c_str(), frames, callers,
              agree ? "agree with" : "DIFFER from");
  return agree;
}

}  // namespace

int main() {
  try {
    return run_and_check() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "streaming: %s\n", error.what());
    return 1;
  }
}
