add_library(gatefold_reference STATIC accuracy.cpp arithmetic.cpp experts.cpp formats.cpp gemm.cpp recurrent.cpp
                                      recurrent_gradients.cpp stored_matrix.cpp sum.cpp tensor.cpp transfer.cpp)
# `bench` and the tests wait for its products, whatever the level of optimisation.
target_compile_options(gatefold_reference PRIVATE $<$<CXX_COMPILER_ID:GNU>:-ftree-vectorize>)
target_include_directories(gatefold_reference PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(gatefold_reference PUBLIC gatefold_checkpoint_parts)
