// Lets the host and the kernels share the structs that pass between them. Wide fields come first in each, and their
// sizes are multiples of 8, so that no compiler pads them.

#ifdef __cplusplus
#pragma once
#include <cstdint>
namespace gatefold::detail {
using Index = std::int64_t;
}
#define ARGUMENT_STRUCT(name, ...) \
  namespace gatefold::detail {     \
  struct name __VA_ARGS__;         \
  }
#else
typedef long Index;
#define ARGUMENT_STRUCT(name, fields) typedef struct fields name;
#endif

// Where a stack of matrices lies in its buffer, in elements.
ARGUMENT_STRUCT(Layout, {
  Index offset;
  Index matrix_stride;
  Index row_stride;
})

// The constants of clamped_swiglu.
ARGUMENT_STRUCT(Clamp, {
  float limit;
  float slope;
})
