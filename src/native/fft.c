/* Chooses the loops of a Fourier transform, which are in fft_loops.h. */
#include "native/fft.h"

int64_t native_fft(const NativeJob *job, int64_t part, CallContext *context, void *result,
                   const void *first, const void *last, void *scratch) {
    bool is_single = job->dtype == FRIT_FLOAT32 || job->dtype == FRIT_COMPLEX64;
    NativeFunction *loops = is_single ? fft_float32 : fft_float64;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        loops = is_single ? fft_float32_avx2 : fft_float64_avx2;
#endif
    return loops(job, part, context, result, first, last, scratch);
}
