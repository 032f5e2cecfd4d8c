find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# For nanobind's own sources, whose target is made here.
add_compile_options($<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-Wno-shadow>)
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE gatefold_checkpoint_parts fmt::fmt-header-only)
install(TARGETS _core DESTINATION gatefold)
