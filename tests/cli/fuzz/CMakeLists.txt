# Configure a static build with Clang and -DCMAKE_CXX_FLAGS=-fsanitize=fuzzer-no-link,address,undefined, build a target,
# and run it:
#   bin/problems_fuzzer -max_total_time=600 -rss_limit_mb=1024 -malloc_limit_mb=64 FOLDER_OF_SAMPLES
foreach(reader safetensors problems tuning cache)
  add_executable(${reader}_fuzzer EXCLUDE_FROM_ALL ${reader}_fuzzer.cpp)
  target_include_directories(${reader}_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/host/src)
  target_link_libraries(${reader}_fuzzer PRIVATE gatefold_cli_files)
  target_link_options(${reader}_fuzzer PRIVATE -fsanitize=fuzzer)
endforeach()
