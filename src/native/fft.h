/* What the Fourier transform's loops and the maker of their table agree on.
 *
 * The table is of complex numbers, in the type of the elements. With w(k, n) = exp(-2 pi i k / n),
 * or its conjugate for a backward transform, it has these parts in order, each only if it is used.
 *
 *   a halved transform of n reals  w(k, n) w(1, 4), for k below fft_fold_count(n)
 *   Bluestein's, of n points       w(k * k, 2 n) for k < n; then the conjugate of the transform of
 *                                  the filter, over the padded length
 *   each pass, with n = r m left   w(k, r) for k < r; then w(k p, n) for 0 < k < r and p < m */
#ifndef FRIT_NATIVE_FFT_H
#define FRIT_NATIVE_FFT_H

#include "base/integer.h"
#include "native/native.h"

enum {
    FFT_MOST_RADIX = 61, /* a pass costs about so much for each point, and Bluestein's no more */
    FFT_STRIP = 8,       /* columns, which are one or two cache lines of each row */
    FFT_MOST_LANES = 4,  /* the complex numbers in a vector */
};

/* Whether n reals are transformed as n / 2 complex numbers. */
static inline bool fft_is_halved(const NativeJob *job) {
    return job->mode & FFT_REAL && job->length % 2 == 0 && job->length >= 4L * FFT_MOST_LANES;
}

/* Of the complex transform that does the job. */
static inline int64_t fft_points(const NativeJob *job) {
    return fft_is_halved(job) ? job->length / 2 : job->length;
}

static inline int64_t fft_fold_count(int64_t n) {
    return n / 4 + FFT_MOST_LANES;
}

/* Of the next pass over n > 1 points, whose factors are small. A lone 3 or 2 comes last, since the
 * second pass fills its vectors only after a radix of 4 or more. */
static inline int fft_radix(int64_t n) {
    if (n % 4 == 0)
        return n % 8 == 0 && n % 32 != 16 ? 8 : 4;
    if (n % 9 == 0 || n % 5 == 0 || n % 7 == 0)
        return n % 9 == 0 ? 9 : n % 5 == 0 ? 5 : 7;
    for (int radix = 11; n > 6 && radix <= FFT_MOST_RADIX; radix += 2)
        if (n % radix == 0 && radix % 3)
            return radix;
    return n % 3 == 0 ? 3 : 2;
}

/* The complex numbers in each of the two halves of the scratch. A pass may touch one vector more
 * than its points. */
static inline int64_t fft_spare_count(const NativeJob *job) {
    return round_up(job->width * clamp64(job->columns, 1, FFT_STRIP) + FFT_MOST_LANES, FFT_STRIP);
}

NativeFunction fft_float32, fft_float64, fft_float32_avx2, fft_float64_avx2;

#endif
