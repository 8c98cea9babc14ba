#include "native/fft.h"

#ifdef __x86_64__
#define Real float
#define Bits int32_t
#define REALS 8
#define TARGET __attribute__((target("avx2")))
#define END_VECTORS __builtin_ia32_vzeroupper()
#define LOOPS fft_float32_avx2
#include "native/fft_loops.h"
#endif
