#include "dispatch/request.hpp"

namespace gatefold::detail {
namespace {

bool same_programs(const Request& a, const Request& b) {
  return a.operation == b.operation && a.kind == b.kind && a.variant == b.variant;
}

}  // namespace

std::size_t ChoiceMemory::RequestHash::operator()(const Request& request) const {
  Hash hash;
  for (const Index value : request.kind) hash.add(value);
  for (const Index value : request.sizes) hash.add(value);
  for (const Index value : request.varying) hash.add(value);
  return hash.add(request.variant).value();
}

const Config* ChoiceMemory::recall(const Request& request) const {
  const auto found = remembered_.find(request);
  return found == remembered_.end() ? nullptr : &found->second;
}

void ChoiceMemory::remember(const Request& request, const Config& config) {
  constexpr std::size_t most = 4096;
  if (remembered_.size() >= most) remembered_.clear();
  remembered_.insert_or_assign(request, config);
}

void ChoiceMemory::prepare(const Request& request, const Config& config) {
  if (!is_prepared(request, config)) prepared_.emplace_back(request, config);
  forget();
}

bool ChoiceMemory::is_prepared(const Request& request, const Config& config) const {
  return std::ranges::any_of(prepared_, [&](const auto& entry) {
    const Request& larger = entry.first;
    return entry.second == config && same_programs(larger, request) && larger.sizes == request.sizes &&
           larger.prefer == request.prefer && covers(larger.varying, request.varying);
  });
}

bool ChoiceMemory::is_rejected(const Request& request, const Config& config) const {
  return std::ranges::any_of(
      rejected_, [&](const auto& entry) { return entry.second == config && same_programs(entry.first, request); });
}

}  // namespace gatefold::detail
