// Intel's GPUs: the generic architecture, with shorter gate arithmetic and sub-groups as wide as an EU.
//
// Needs EU_WIDTH, and LARGE_REGISTER_FILE: 1 for half the threads, with 256 registers each.

#if LARGE_REGISTER_FILE
#define REGISTER_FILE __attribute__((annotate("num-thread-per-eu 4")))
#else
#define REGISTER_FILE
#define HAS_FEW_REGISTERS 1
#endif

// The operations' kernels name no vendor, so the attributes come with the keyword.
#define kernel __kernel __attribute__((intel_reqd_sub_group_size(EU_WIDTH))) REGISTER_FILE

#define HAS_OWN_SIGMOIDS
#include "arch/generic.cl"
#include "arch/series_sigmoids.cl"
