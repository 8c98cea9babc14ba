#define Real float
#define Bits int32_t
#define REALS 4
#define TARGET
#define END_VECTORS
#define LOOPS fft_float32
#include "native/fft_loops.h"
