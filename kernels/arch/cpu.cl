// CPUs: the generic architecture, with faster gate arithmetic and a prefetch.

#define HAS_OWN_SIGMOIDS
#include "arch/generic.cl"
#include "arch/series_sigmoids.cl"

#define CACHE_LINE 64

// The built-in takes any address. Runtimes that compile by way of SPIR do not have it.
INLINE void prefetch_line(global const void* line) {
#if defined(__x86_64__) || defined(__aarch64__)
  __builtin_prefetch(line);
#endif
}
