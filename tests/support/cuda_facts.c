/* The facts as frit declares them. They cannot share a file with NVIDIA's own headers. */
#include "runtime/cuda/api.h"

const long long declared_cuda_facts[] = {
#define FACT(number) (long long)(number),
#include "support/cuda_facts.def"
};
