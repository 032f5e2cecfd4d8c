// The assertions about testers. Each ends the test case at its first failure.
#pragma once

#include <functional>
#include <string>

#include "support/tester.hpp"
#include "support/variants.hpp"

namespace gatefold::test {

/// Fails with `fault` as the message, unless it is empty.
void require_no(const std::string& fault);

/// Runs the problem, and requires the right outputs, no other write and a choice within the preference.
void check(Tester& tester, const Preference& prefer = {});
inline void check(Tester&& tester, const Preference& prefer = {}) { check(tester, prefer); }

void require_same_bits(Tester& tester, const Preference& prefer, std::int64_t runs);

/// Requires that nothing was compiled, loaded or allocated since `before`.
void require_unchanged(const Context& context, const Statistics& before);

/// Whether the library accepts the problem under this preference.
bool accepts(Tester& tester, const Preference& prefer);

/// Requires that `call` throws `InvalidArgument` with `name` as a word of its message, and changes none of the tensors.
void require_refusal(Tester& tester, const std::string& name, const std::function<void()>& call);

}  // namespace gatefold::test
