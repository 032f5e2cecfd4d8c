// A place for the inputs of readers that take a path.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>

class FuzzFolder {
 public:
  FuzzFolder() { std::filesystem::create_directories(path); }
  FuzzFolder(const FuzzFolder&) = delete;
  FuzzFolder& operator=(const FuzzFolder&) = delete;
  ~FuzzFolder() { std::filesystem::remove_all(path); }

  static void write(const std::filesystem::path& file, const std::uint8_t* data, std::size_t size) {
    std::filesystem::remove(file);
    std::ofstream(file, std::ios::binary) << std::string(data, data + size);
  }

  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("gatefold-fuzz-" + std::to_string(getpid()));
};
