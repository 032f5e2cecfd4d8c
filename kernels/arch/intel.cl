// Intel's GPUs: the generic architecture, with shorter gate arithmetic.

#define HAS_OWN_SIGMOIDS
#include "arch/generic.cl"
#include "arch/series_sigmoids.cl"
