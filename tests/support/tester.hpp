// What the testers of all operations share.
#pragma once

#include <string>
#include <vector>

#include "support/mirror.hpp"

namespace gatefold::test {

/// One problem: its tensors, the call and the right answer.
///
/// A tester draws its tensors when it is made and uploads them on the first call, so a test may edit them in between.
/// It makes no Catch2 assertions, and so may live on any thread.
class Tester {
 public:
  Tester(Stream& stream, std::string description)
      : mirror(stream), stream_(stream), description_(std::move(description)) {}
  virtual ~Tester() = default;

  [[nodiscard]] Stream& stream() const { return stream_; }

  Choice enqueue(const Call& call = {}) { return enqueue_on(stream_, call); }
  /// The tester's own stream still does the uploads, downloads and packing.
  Choice enqueue_on(Stream& stream, Call call);
  Choice explain(const Preference& prefer) { return enqueue({.prefer = prefer, .action = Action::explain}); }
  /// `prefer`, narrowed to the configuration that it gives for this problem.
  Preference pin(Preference prefer);

  /// The first wrong output or stray write, followed by `describe()`. Empty if all is right.
  std::string fault();
  /// The same, for a call that should have changed nothing.
  std::string any_write();
  /// The problem and the last configuration.
  [[nodiscard]] std::string describe() const;

  /// What the device holds now.
  std::vector<double> result(const Tensor& output);
  /// Puts the outputs back as they were, runs, and returns the bits of all outputs.
  std::vector<std::uint32_t> rerun(const Preference& prefer);
  /// Like `fault`, for the first of so many reruns whose bits differ from those before.
  std::string drift(const Preference& prefer, std::int64_t runs);

  Mirror mirror;

 protected:
  /// The values of an output, or of a part of it. Data is scaled so that they are near one.
  struct Expectation {
    std::string name;
    Tensor window;
    std::vector<double> values;
    double tolerance = 0;
  };

  virtual void invoke(Stream& stream, const Call& call) = 0;
  [[nodiscard]] virtual std::vector<Tensor> outputs() const = 0;
  [[nodiscard]] virtual std::vector<Expectation> expectations() const = 0;

 private:
  [[nodiscard]] std::string with_context(const std::string& fault) const;

  Stream& stream_;
  std::string description_;
  std::string config_;
};

}  // namespace gatefold::test
