#include "dispatch/request.hpp"

#include <algorithm>
#include <functional>

namespace gatefold::detail {
namespace {

bool covers(const Request& larger, const Request& smaller) {
  return larger.operation == smaller.operation && larger.kind == smaller.kind && larger.prefer == smaller.prefer &&
         std::equal(larger.sizes.begin(), larger.sizes.end(), smaller.sizes.begin(), std::greater_equal());
}

}  // namespace

std::size_t ChoiceMemory::RequestHash::operator()(const Request& request) const {
  Hash hash;
  for (const Index value : request.kind) hash.add(value);
  for (const Index value : request.sizes) hash.add(value);
  return hash.value();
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

std::optional<Config> ChoiceMemory::prepared_for(const Request& request) const {
  const std::pair<Request, Config>* best = nullptr;
  for (const auto& entry : prepared_) {
    if (covers(entry.first, request) && (best == nullptr || covers(best->first, entry.first))) best = &entry;
  }
  return best != nullptr ? std::optional(best->second) : std::nullopt;
}

void ChoiceMemory::prepare(const Request& request, const Config& config) {
  std::erase_if(prepared_, [&](const auto& entry) { return entry.first == request; });
  prepared_.emplace_back(request, config);
  remembered_.clear();
}

}  // namespace gatefold::detail
