/* The roots of unity that a Fourier transform multiplies by. */
#include "ir/graph/build.h"
#include "ir/routine/fft.h"

#include <math.h>
#include <string.h>

/* Roots are stepped to in long double, whose 11 further bits outlast so many steps. */
enum { STEPS_FROM_EXACT = 64 };

static const long double TURN = 6.283185307179586476925286766559005768L;

/* Symmetry gives most of them, so quarter turns are exact. */
Phasor *fft_roots(Arena *arena, int64_t n, int64_t mode) {
    Phasor *roots = NEW_ARRAY(arena, Phasor, n);
    int64_t k = 0, share = n % 4 == 0 ? 8 : n % 2 == 0 ? 4 : 2;
    long double step_re = cosl(TURN / n), step_im = sinl(TURN / n), re = 1, im = 0;
    for (; share * k <= n; k++) {
        if (k && k % STEPS_FROM_EXACT == 0)
            re = cosl(TURN * k / n), im = sinl(TURN * k / n);
        roots[k] = (Phasor){(double)re, (double)im};
        long double next = re * step_re - im * step_im;
        im = re * step_im + im * step_re;
        re = next;
    }
    for (; 4 * k <= n; k++)
        roots[k] = (Phasor){roots[n / 4 - k].im, roots[n / 4 - k].re};
    for (; 2 * k <= n; k++)
        roots[k] = (Phasor){-roots[n / 2 - k].re, roots[n / 2 - k].im};
    for (; k < n; k++)
        roots[k] = (Phasor){roots[n - k].re, -roots[n - k].im};
    for (k = 0; k < n && !(mode & FFT_BACKWARD); k++)
        roots[k].im = -roots[k].im;
    return roots;
}

bool has_factors_up_to(int64_t n, int greatest) {
    for (int factor = 2; factor <= greatest && n > 1; factor++)
        while (n % factor == 0)
            n /= factor;
    return n == 1;
}

/* The least that is long enough and has no factor above 5. A factor of 8 fills the vectors. */
int64_t fft_padded_length(int64_t n) {
    int64_t least = 2 * n - 1, best = INT64_MAX;
    for (int64_t fives = 8; fives / 5 < least; fives *= 5)
        for (int64_t threes = fives; threes / 3 < least; threes *= 3) {
            int64_t length = threes;
            while (length < least)
                length *= 2;
            best = length < best ? length : best;
        }
    return best;
}

static int64_t pass_count(int64_t n) {
    int64_t count = n - 1;
    for (; n > 1; n /= fft_radix(n))
        count += fft_radix(n);
    return count;
}

/* `roots` has one for every `stride` of n points. */
static void fill_passes(Phasor *table, const Phasor *roots, int64_t stride, int64_t n) {
    while (n > 1) {
        int radix = fft_radix(n);
        n /= radix;
        for (int k = 0; k < radix; k++)
            *table++ = roots[k * n * stride];
        for (int k = 1; k < radix; k++)
            for (int64_t p = 0; p < n; p++)
                *table++ = roots[k * p * stride];
        stride *= radix;
    }
}

/* With w as the roots, w(j k, n) = chirp[j] * chirp[k] * conj(chirp[k - j]). */
static void fill_bluestein(Arena *arena, Phasor *table, int64_t n, int64_t padded, int64_t mode) {
    Phasor *chirp = table, *spectrum = chirp + n, *passes = spectrum + padded;
    const Phasor *roots = fft_roots(arena, 2 * n, mode);
    Phasor *filter = NEW_ARRAY(arena, Phasor, padded);
    for (int64_t k = 0, square = 0; k < n; k++) {
        chirp[k] = roots[square];
        filter[k] = filter[k ? padded - k : 0] = (Phasor){chirp[k].re, -chirp[k].im};
        square += 2 * k + 1;
        square -= square >= 2 * n ? 2 * n : 0;
    }
    fill_passes(passes, fft_roots(arena, padded, mode), 1, padded);
    NativeJob job = {.dtype = FRIT_FLOAT64, .length = padded, .width = padded};
    native_fft(&job, 0, NULL, spectrum, filter, passes,
               NEW_ARRAY(arena, Phasor, 2 * fft_spare_count(&job)));
    for (Phasor *w = spectrum; w < passes; w++)
        *w = (Phasor){w->re / (double)padded, -w->im / (double)padded};
}

Phasor *fft_chirp_and_filter(Arena *arena, int64_t n, int64_t padded, int64_t mode) {
    Phasor *table = NEW_ARRAY(arena, Phasor, n + padded + pass_count(padded));
    fill_bluestein(arena, table, n, padded, mode);
    return table;
}

int64_t fft_table_count(const NativeJob *job) {
    int64_t n = fft_points(job);
    return (fft_is_halved(job) ? fft_fold_count(job->length) : 0) +
           (job->width > n ? n + job->width : 0) + pass_count(job->width);
}

Phasor *fft_table(Arena *arena, const NativeJob *job) {
    Phasor *table = NEW_ARRAY(arena, Phasor, fft_table_count(job)), *next = table;
    const Phasor *roots = fft_roots(arena, job->length, job->mode);
    double sign = job->mode & FFT_BACKWARD ? 1 : -1;
    for (int64_t k = 0; fft_is_halved(job) && k < fft_fold_count(job->length); k++)
        *next++ = (Phasor){-sign * roots[k].im, sign * roots[k].re};
    int64_t n = fft_points(job);
    if (job->width > n)
        fill_bluestein(arena, next, n, job->width, job->mode);
    else
        fill_passes(next, roots, fft_is_halved(job) ? 2 : 1, n);
    return table;
}

Node *build_phasors(Graph *graph, Type type, Phasor *phasors) {
    bool narrows = dtype_real(type.dtype) == FRIT_FLOAT32;
    for (size_t i = 0, count = type_bytes(&type) / sizeof(float[2]); narrows && i < count; i++) {
        float parts[] = {(float)phasors[i].re, (float)phasors[i].im};
        memcpy((char *)phasors + i * sizeof parts, parts, sizeof parts);
    }
    return build_constant(graph, type, phasors);
}
