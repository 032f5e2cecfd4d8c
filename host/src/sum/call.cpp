// The sum call: check, choose, launch.

#include "dispatch/checker.hpp"
#include "sum/launch.hpp"

namespace gatefold {
namespace {

void check_sum(detail::Checker& checker, const Sum& terms) {
  if (terms.inputs.empty()) checker.fail("inputs", "is empty; a sum needs at least one");
  if (!terms.scales.empty() && terms.scales.size() != terms.inputs.size()) {
    checker.fail("scales", "has {} entries, not one for each of the {} inputs", terms.scales.size(),
                 terms.inputs.size());
  }
  if (!terms.y.present()) checker.fail("y", "is absent, but required");
  checker.floating("y", terms.y);
  checker.writes("y", terms.y);
  for (const View& input : terms.inputs) {
    const detail::Name name("inputs", &input - terms.inputs.data());
    checker.same_shape(name, input, "y", terms.y);
    checker.floating(name, input);
    checker.reads_or_is(name, input, terms.y);
  }
  checker.check_overlaps();
}

}  // namespace

void sum(Stream& stream, const Sum& terms, const Call& call) {
  detail::translating_errors([&] {
    detail::Checker checker("sum", stream.state().shared());
    check_sum(checker, terms);
    detail::Submission submission(stream.state(), call);
    detail::dispatch_sum(submission, call, terms, checker.buffers_aligned());
    submission.finish();
  });
}

}  // namespace gatefold
