#include "support/tester.hpp"

#include "reference/accuracy.hpp"

namespace gatefold::test {

Choice Tester::enqueue_on(Stream& stream, Call call) {
  Choice choice;
  call.choice = &choice;
  config_ = call.prefer.config ? to_string(*call.prefer.config) : "none chosen";
  invoke(stream, call);
  config_ = to_string(choice.config);
  return choice;
}

Preference Tester::pin(Preference prefer) {
  prefer.config = explain(prefer).config;
  return prefer;
}

std::string Tester::describe() const { return text(description_, "\nconfig: ", config_); }

std::string Tester::with_context(const std::string& fault) const {
  return fault.empty() ? fault : text(fault, '\n', describe());
}

std::string Tester::fault() {
  mirror.forget_downloads();
  for (const Expectation& expected : expectations()) {
    const std::vector<double> actual = mirror.fetch(expected.window).values();
    const auto [error, index] = reference::compare(actual, expected.values, 1);
    if (error <= expected.tolerance) continue;
    const auto columns = static_cast<std::size_t>(expected.window.shape().back());
    return with_context(text(expected.name, " at (", index / columns, ", ", index % columns, ") is ", actual[index],
                             ", not ", expected.values[index], "; error ", error, ", tolerance ", expected.tolerance));
  }
  return with_context(mirror.stray_write(outputs()));
}

std::string Tester::any_write() {
  mirror.forget_downloads();
  return with_context(mirror.stray_write({}));
}

std::vector<double> Tester::result(const Tensor& output) {
  mirror.forget_downloads();
  return mirror.fetch(output).values();
}

std::vector<std::uint32_t> Tester::rerun(const Preference& prefer) {
  for (const Tensor& output : outputs()) mirror.restore(output);
  enqueue({.prefer = prefer});
  mirror.forget_downloads();
  std::vector<std::uint32_t> all;
  for (const Tensor& output : outputs()) {
    const std::vector<std::uint32_t> bits = mirror.fetch(output).bits();
    all.insert(all.end(), bits.begin(), bits.end());
  }
  return all;
}

std::string Tester::drift(const Preference& prefer, std::int64_t runs) {
  const std::vector<std::uint32_t> first = rerun(prefer);
  for (std::int64_t run = 1; run < runs; ++run) {
    if (rerun(prefer) != first) return with_context(text("run ", run, " gave other bits than run 0"));
  }
  return {};
}

}  // namespace gatefold::test
