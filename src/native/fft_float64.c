#define Real double
#define Bits int64_t
#define REALS 2
#define TARGET
#define END_VECTORS
#define LOOPS fft_float64
#include "native/fft_loops.h"
