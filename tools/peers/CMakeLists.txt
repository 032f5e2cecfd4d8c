# Stand-alone project: builds a benchmark for each peer library that it finds.
cmake_minimum_required(VERSION 3.25)
project(gatefold_peers LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
add_compile_options(-Wall -Wextra -Wshadow)

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
add_library(harness STATIC harness.cpp problem.cpp supervisor.cpp)
target_link_libraries(harness PUBLIC nlohmann_json::nlohmann_json PRIVATE CLI11::CLI11)

function(add_peer name)
  message(STATUS "Building peer-${name}")
  add_executable(peer-${name} ${name}.cpp)
  target_link_libraries(peer-${name} PRIVATE harness ${ARGN})
endfunction()

find_package(CUDAToolkit 12.5 QUIET)
if(CUDAToolkit_FOUND)
  add_library(cuda_harness STATIC cuda_harness.cpp)
  target_link_libraries(cuda_harness PUBLIC harness CUDA::cudart)
  if(TARGET CUDA::cublas)
    add_peer(cublas cuda_harness CUDA::cublas)
  endif()

  find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR})
  if(CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY)
    add_peer(cudnn cuda_harness ${CUDNN_LIBRARY})
    target_include_directories(peer-cudnn SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
    # cuDNN opens its sub-libraries and NVRTC at run time. RPATH applies to those searches; RUNPATH does not.
    target_link_options(peer-cudnn PRIVATE LINKER:--disable-new-dtags)
  endif()
endif()

find_package(OpenCL QUIET)
find_path(CLBLAST_INCLUDE_DIR clblast.h)
find_library(CLBLAST_LIBRARY clblast)
if(OpenCL_FOUND AND CLBLAST_INCLUDE_DIR AND CLBLAST_LIBRARY)
  add_peer(clblast ${CLBLAST_LIBRARY} OpenCL::OpenCL)
  target_include_directories(peer-clblast SYSTEM PRIVATE ${CLBLAST_INCLUDE_DIR})
  target_compile_definitions(peer-clblast PRIVATE
    CL_HPP_ENABLE_EXCEPTIONS CL_HPP_TARGET_OPENCL_VERSION=120 CL_HPP_MINIMUM_OPENCL_VERSION=120)
endif()

# conda-forge's builds need the newer libstdc++ that lies beside them, which the loader finds and the linker does not.
set(newer_runtime LINKER:--allow-shlib-undefined)

find_package(ggml CONFIG QUIET)
if(ggml_FOUND)
  add_peer(ggml ggml::ggml ggml::ggml-base)
  target_link_options(peer-ggml PRIVATE ${newer_runtime})
endif()

find_package(dnnl 3 CONFIG QUIET)
if(dnnl_FOUND)
  add_peer(onednn DNNL::dnnl)
  target_link_options(peer-onednn PRIVATE ${newer_runtime})
endif()
