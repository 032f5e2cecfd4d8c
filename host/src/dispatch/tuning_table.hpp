// The stored choices for one device.
#pragma once

#include <map>
#include <span>
#include <string>

#include "gatefold/tuning.hpp"

namespace gatefold::detail {

class TuningTable {
 public:
  struct Entry {
    Config config;
    std::string_view source;
  };

  /// `fault` says why the user's file could not be read, if so.
  TuningTable(const DeviceInfo& device, std::span<const TuningEntry> users_entries, std::string fault);

  /// The user's entry and then the shipped one, as far as they exist. Either may be invalid for the call at hand.
  [[nodiscard]] std::vector<Entry> find(const std::string& shape_class) const;
  [[nodiscard]] const std::string& fault() const { return fault_; }

 private:
  std::multimap<std::string, Entry> entries_;
  std::string fault_;
};

}  // namespace gatefold::detail
