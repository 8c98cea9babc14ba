#include "native/fft.h"

#ifdef __x86_64__
#define Real double
#define Bits int64_t
#define REALS 4
#define TARGET __attribute__((target("avx2")))
#define END_VECTORS __builtin_ia32_vzeroupper()
#define LOOPS fft_float64_avx2
#include "native/fft_loops.h"
#endif
