// CPUs: the generic architecture, with faster gate arithmetic.

#define HAS_OWN_SIGMOIDS
#include "arch/generic.cl"
#include "arch/series_sigmoids.cl"
