/* The Fourier transform of one row, written once for each type and width of vector. The file that
 * includes this defines Real, Bits (an integer as wide), REALS (in a vector), TARGET, END_VECTORS
 * and LOOPS.
 *
 * Stockham's passes of mixed radix go back and forth between two arrays, and need no reordering. A
 * length with a large prime factor is Bluestein's convolution, by two longer transforms. A vector
 * holds a few neighbouring complex numbers. Each meets the same operations whatever the width, and
 * none is fused, so every processor gives the same bits. */
#include "native/fft.h"

#include <string.h>

#define VECTORISED SPECIALISED TARGET
#define UNROLLED _Pragma("GCC unroll 9")

enum { LANES = REALS / 2 };

typedef struct FftPoint {
    Real re, im;
} FftPoint;

typedef Real FftVector __attribute__((vector_size(REALS * sizeof(Real))));
typedef Bits FftSigns __attribute__((vector_size(REALS * sizeof(Real))));

/* A list of f(i) for each real of a vector. */
#if REALS == 2
#define EACH(f) f(0), f(1)
#elif REALS == 4
#define EACH(f) f(0), f(1), f(2), f(3)
#else
#define EACH(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#endif

#ifdef __clang__
#define SHUFFLED(x, source) __builtin_shufflevector(x, x, EACH(source))
#else
#define SHUFFLED(x, source) __builtin_shuffle(x, (FftSigns){EACH(source)})
#endif

#define OTHER_PART(i) ((i) ^ 1)
#define REAL_PART(i) ((i) & ~1)
#define IMAGINARY_PART(i) ((i) | 1)
#define MIRROR_IMAGE(i) ((i) ^ (REALS - 2))
#define EACH_TWICE(i) ((i) / 2)
#define ALL_IF_REAL(i) ((i) % 2 - 1)
#define NEGATIVE_IF_REAL(i) ((i) % 2 ? (Real)0.0 : (Real)(-0.0))

#define REAL_SIGNS ((FftSigns)(FftVector){EACH(NEGATIVE_IF_REAL)})
#define IMAGINARY_SIGNS SHUFFLED(REAL_SIGNS, OTHER_PART)

VECTORISED FftVector load(const void *at) {
    FftVector x;
    memcpy(&x, at, sizeof x);
    return x;
}

VECTORISED void store(FftPoint *at, FftVector x) {
    memcpy(at, &x, sizeof x);
}

VECTORISED FftVector splat(Real x) {
    return x - (FftVector){0};
}

VECTORISED FftVector flipped(FftVector x, FftSigns signs) {
    return (FftVector)((FftSigns)x ^ signs);
}

/* Times i with REAL_SIGNS, and times -i with the others. */
VECTORISED FftVector turned(FftVector x, FftSigns signs) {
    return flipped(SHUFFLED(x, OTHER_PART), signs);
}

/* The conjugates of the points from `at` downward. */
VECTORISED FftVector mirrored(const FftPoint *at) {
    FftVector x = load(at - (LANES - 1));
    return flipped(SHUFFLED(x, MIRROR_IMAGE), IMAGINARY_SIGNS);
}

/* A factor in the form that multiplies fastest. */
typedef struct FftFactor {
    FftVector re, signed_im;
} FftFactor;

VECTORISED FftFactor one_factor(FftPoint w) {
    return (FftFactor){splat(w.re), flipped(splat(w.im), REAL_SIGNS)};
}

VECTORISED FftFactor factors_at(const FftPoint *at) {
    FftVector w = load(at);
    return (FftFactor){SHUFFLED(w, REAL_PART), flipped(SHUFFLED(w, IMAGINARY_PART), REAL_SIGNS)};
}

VECTORISED FftVector times(FftVector x, FftFactor w) {
    return x * w.re + SHUFFLED(x, OTHER_PART) * w.signed_im;
}

/* ---- Butterflies: the transform of a few vectors, in place ---- */

VECTORISED void butterfly_2(FftVector *a, FftVector *b) {
    FftVector sum = *a + *b;
    *b = *a - *b;
    *a = sum;
}

VECTORISED void butterfly_4(FftVector *x, FftSigns quarter) {
    FftVector a = x[0] + x[2], b = x[0] - x[2], c = x[1] + x[3], d = turned(x[1] - x[3], quarter);
    x[0] = a + c;
    x[1] = b + d;
    x[2] = a - c;
    x[3] = b - d;
}

VECTORISED void butterfly_8(FftVector *x, FftSigns quarter) {
    FftVector even[] = {x[0], x[2], x[4], x[6]}, odd[] = {x[1], x[3], x[5], x[7]};
    butterfly_4(even, quarter);
    butterfly_4(odd, quarter);
    const Real root_of_half = (Real)0.70710678118654752440L;
    odd[1] = (turned(odd[1], quarter) + odd[1]) * root_of_half;
    odd[2] = turned(odd[2], quarter);
    odd[3] = (turned(odd[3], quarter) - odd[3]) * root_of_half;
    UNROLLED for (int k = 0; k < 4; k++) {
        x[k] = even[k] + odd[k];
        x[k + 4] = even[k] - odd[k];
    }
}

/* Points j and radix - j have conjugate roots, so their sum meets only cosines, and their
 * difference only sines. */
VECTORISED void butterfly_odd(int radix, FftVector *x, FftVector *spare, const FftPoint *roots) {
    FftVector first = x[0];
    UNROLLED for (int j = 1; j <= radix / 2; j++) {
        spare[j] = x[j] + x[radix - j];
        spare[radix - j] = x[j] - x[radix - j];
        x[0] += spare[j];
    }
    UNROLLED for (int k = 1; k <= radix / 2; k++) {
        FftVector cosines = first + spare[1] * roots[k].re, sines = spare[radix - 1] * roots[k].im;
        int power = k;
        UNROLLED for (int j = 2; j <= radix / 2; j++) {
            power += power + k < radix ? k : k - radix;
            cosines += spare[j] * roots[power].re;
            sines += spare[radix - j] * roots[power].im;
        }
        x[k] = cosines;
        x[radix - k] = turned(sines, REAL_SIGNS);
        butterfly_2(&x[k], &x[radix - k]);
    }
}

/* ---- Passes ---- */

/* It reads [radix, m, s] and writes [m, radix, s], which is s * radix transforms of m points. */
typedef struct FftPass {
    const FftPoint *from;
    FftPoint *to;
    const FftPoint *roots;
    int64_t m, s;
    int kept;   /* of the radix, which a first pass may cut short if it is odd */
    Real scale; /* of the last pass, which has no twiddles */
} FftPass;

/* Room for 2 * radix vectors and radix factors. With a constant radix, it is in registers. */
typedef struct FftHand {
    FftVector *x, *spare;
    FftFactor *factors;
} FftHand;

VECTORISED void butterfly(int radix, FftPass pass, FftHand hand, int64_t at, FftSigns quarter) {
    UNROLLED for (int j = 0; j < radix; j++) hand.x[j] = load(pass.from + at + j * pass.m * pass.s);
    if (radix % 2)
        butterfly_odd(radix, hand.x, hand.spare, pass.roots);
    else if (radix == 8)
        butterfly_8(hand.x, quarter);
    else if (radix == 4)
        butterfly_4(hand.x, quarter);
    else
        butterfly_2(hand.x, hand.x + 1);
}

/* Vectors run along s, or along m if s is 1. The last overlaps the one before. If not even one can
 * be filled, its other lanes are junk, which the next store covers. */
VECTORISED void run_pass(int radix, FftPass pass, FftHand hand) {
    const FftPoint *twiddles = pass.roots + radix;
    FftSigns quarter = pass.roots[1].im > 0 ? REAL_SIGNS : IMAGINARY_SIGNS;
    int64_t m = pass.m, s = pass.s;
    int kept = radix % 2 ? pass.kept : radix;
    if (s == 1 && m >= FFT_MOST_LANES) {
        for (int64_t next = 0; next < m; next += LANES) {
            int64_t p = min64(next, m - LANES);
            butterfly(radix, pass, hand, p, quarter);
            UNROLLED for (int k = 0; k < radix; k++) {
                if (k == kept)
                    break;
                FftVector y = hand.x[k];
                y = k ? times(y, factors_at(twiddles + (k - 1) * m + p)) : y;
                UNROLLED for (int lane = 0; lane < LANES; lane++) memcpy(
                    pass.to + (p + lane) * kept + k, (FftPoint *)&y + lane, sizeof *twiddles);
            }
        }
        return;
    }
    for (int64_t p = 0, last = max64(s - LANES, 0); p < m; p++) {
        UNROLLED for (int k = 1; k < radix; k++) hand.factors[k] =
            one_factor(twiddles[(k - 1) * m + p]);
        for (int64_t next = 0; next < s; next += LANES) {
            int64_t q = min64(next, last);
            butterfly(radix, pass, hand, p * s + q, quarter);
            UNROLLED for (int k = 0; k < radix; k++)
                store(pass.to + (p * radix + k) * s + q, m == 1 ? hand.x[k] * pass.scale
                                                         : k    ? times(hand.x[k], hand.factors[k])
                                                                : hand.x[k]);
        }
    }
}

#define DEFINE_PASS(name, most, radix)                        \
    static TARGET void name(int any, const FftPass *pass) {   \
        FftVector x[most], spare[most];                       \
        FftFactor factors[most];                              \
        (void)any;                                            \
        run_pass(radix, *pass, (FftHand){x, spare, factors}); \
    }

DEFINE_PASS(pass_2, 2, 2)
DEFINE_PASS(pass_3, 3, 3)
DEFINE_PASS(pass_4, 4, 4)
DEFINE_PASS(pass_5, 5, 5)
DEFINE_PASS(pass_7, 7, 7)
DEFINE_PASS(pass_8, 8, 8)
DEFINE_PASS(pass_9, 9, 9)
DEFINE_PASS(pass_odd, FFT_MOST_RADIX, any | 1)

static void (*const passes[])(int, const FftPass *) = {
    [2] = pass_2, [3] = pass_3, [4] = pass_4, [5] = pass_5,
    [7] = pass_7, [8] = pass_8, [9] = pass_9};

/* ---- A row ---- */

typedef struct FftRow {
    const NativeJob *job;
    CallContext *context;
    const FftPoint *now; /* what the last step left */
    FftPoint *spares[2];
    Real scale;     /* that no pass has applied yet */
    int dropped;    /* by the next pass */
    int64_t answer; /* of a poll that has stopped it */
} FftRow;

/* Where the next step writes, which is `wanted` unless that is NULL. */
static TARGET FftPoint *advance(FftRow *row, FftPoint *wanted) {
    FftPoint *to = wanted ? wanted : row->spares[row->now == row->spares[0]];
    row->now = to;
    return to;
}

static TARGET FftPoint *copy_points(FftRow *row, int64_t count, FftPoint *wanted) {
    const FftPoint *from = row->now;
    return memcpy(advance(row, wanted), from, (size_t)count * sizeof *from);
}

/* Of s transforms side by side. A pass that cannot fill its vectors overruns its arrays, so it gets
 * the spare ones. */
static TARGET void run_passes(FftRow *row, const FftPoint *table, int64_t n, int64_t s,
                              FftPoint *wanted) {
    while (n > 1 && !row->answer) {
        int radix = fft_radix(n);
        n = radix == 8 ? n / 8 : radix == 4 ? n / 4 : n / radix;
        if (s == 1 && n < FFT_MOST_LANES)
            copy_points(row, n * radix, NULL);
        FftPass pass = {row->now, NULL, table, n, s, radix - row->dropped, row->scale};
        pass.to = advance(row, n == 1 && s >= LANES ? wanted : NULL);
        (radix < COUNT_OF(passes) ? passes[radix] : pass_odd)(radix, &pass);
        table += radix + (radix - 1) * n;
        s *= pass.kept;
        row->dropped = 0;
        if (n * s >= POLLED_ELEMENTS)
            row->answer = native_poll(row->job, row->context);
    }
    row->scale = 1;
    if (wanted && row->now != wanted)
        copy_points(row, fft_points(row->job), wanted);
}

static TARGET FftPoint *multiply_points(FftRow *row, bool conjugates, const FftPoint *factors,
                                        int64_t count, FftPoint *wanted) {
    const FftPoint *from = row->now;
    FftPoint *to = advance(row, wanted);
    FftSigns signs = conjugates ? IMAGINARY_SIGNS : (FftSigns){0};
    for (int64_t next = 0; next < count; next += LANES) {
        int64_t k = min64(next, count - LANES);
        store(to + k, times(flipped(load(from + k), signs), factors_at(factors + k)));
    }
    return to;
}

/* In Bluestein's convolution, the inverse transform is the same one between conjugations. */
static TARGET void transform(FftRow *row, const FftPoint *table, FftPoint *wanted) {
    int64_t n = fft_points(row->job), padded = row->job->width;
    if (padded == n) {
        run_passes(row, table, n, 1, wanted);
        return;
    }
    const FftPoint *chirp = table, *filter = chirp + n, *roots = filter + padded;
    memset(multiply_points(row, false, chirp, n, NULL) + n, 0,
           (size_t)(padded - n) * sizeof *table);
    run_passes(row, roots, padded, 1, NULL);
    multiply_points(row, true, filter, padded, NULL);
    run_passes(row, roots, padded, 1, NULL);
    multiply_points(row, true, chirp, n, wanted);
}

/* Between the spectrum of 2 n reals and that of the n complex numbers that have them as parts. It
 * goes either way, by its table, and leaves out the ends. */
static TARGET FftPoint *fold(FftRow *row, const FftPoint *table, Real scale, FftPoint *wanted) {
    int64_t n = fft_points(row->job);
    const FftPoint *from = row->now;
    FftPoint *to = advance(row, wanted);
    for (int64_t k = 1; k <= n / 2; k += LANES) {
        FftVector a = load(from + k), b = mirrored(from + n - k);
        butterfly_2(&a, &b);
        b = times(b, factors_at(table + k));
        butterfly_2(&a, &b);
        store(to + k, a * scale);
        store(to + n - k - (LANES - 1),
              flipped(SHUFFLED(b, MIRROR_IMAGE), IMAGINARY_SIGNS) * scale);
    }
    return to;
}

static TARGET void transform_halved(FftRow *row, const FftPoint *table, FftPoint *result) {
    int64_t n = fft_points(row->job);
    const FftPoint *roots = table + fft_fold_count(2 * n);
    if (row->job->mode & FFT_BACKWARD) {
        Real first = row->now[0].re, last = row->now[n].re;
        fold(row, table, 1, NULL)[0] = (FftPoint){first + last, first - last};
        transform(row, roots, result);
        return;
    }
    transform(row, roots, NULL);
    FftPoint ends = row->now[0];
    fold(row, table, 0.5F, result);
    result[0] = (FftPoint){ends.re + ends.im, 0};
    result[n] = (FftPoint){ends.re - ends.im, 0};
}

/* The half spectrum of reals that are few or odd in number, and so are held as complex numbers. Of
 * the transforms that the first pass leaves, nearly half mirror the others and are dropped. */
static TARGET FftPoint *transform_widened(FftRow *row, const FftPoint *table, FftPoint *wanted) {
    int64_t n = row->job->length;
    int radix = n > 1 && n % 2 && n == row->job->width ? fft_radix(n) : 1;
    radix = n / radix < FFT_MOST_LANES ? 1 : radix;
    int kept = radix / 2 + 1;
    row->dropped = radix - kept;
    transform(row, table, NULL);
    const FftPoint *ahead = row->now, *mirror = ahead + (n / radix - 1) * kept;
    FftPoint *half = advance(row, wanted);
    int64_t k = 0;
    /* What one vector has too many, the next covers. */
    for (; k + radix + LANES <= n / 2; k += radix, ahead += kept, mirror -= kept) {
        for (int q = 0; q < kept; q += LANES)
            store(half + k + q, load(ahead + q));
        for (int q = kept; q < radix; q += LANES)
            store(half + k + q, mirrored(mirror + radix - q));
    }
    for (int q = 0; 2 * k <= n; k++, q++) {
        if (q == radix)
            q = 0, ahead += kept, mirror -= kept;
        half[k] = q < kept ? ahead[q] : (FftPoint){mirror[radix - q].re, -mirror[radix - q].im};
    }
    half[0].im = half[n % 2 ? 0 : n / 2].im = 0;
    return half;
}

static TARGET void from_reals(FftRow *row, const FftPoint *table, FftPoint *result) {
    const Real *x = (const Real *)row->now;
    FftPoint *whole = advance(row, NULL);
    int64_t k = 0, n = row->job->length;
    for (; k + REALS <= n; k += LANES) {
        FftVector reals = load(x + k);
        store(whole + k,
              (FftVector)((FftSigns)SHUFFLED(reals, EACH_TWICE) & (FftSigns){EACH(ALL_IF_REAL)}));
    }
    for (; k < n; k++)
        whole[k] = (FftPoint){x[k], 0};
    transform_widened(row, table, result);
}

/* By way of Hartley's transform: the two parts of a spectrum are even and odd, so their sum is a
 * real signal that holds both. */
static TARGET void to_reals(FftRow *row, const FftPoint *table, Real *result) {
    int64_t n = row->job->length, end = n % 2 ? 0 : n / 2;
    const FftPoint *half = row->now;
    FftPoint *whole = advance(row, NULL);
    for (int64_t k = 1; 2 * k < n; k++) {
        whole[k] = (FftPoint){half[k].re + half[k].im, 0};
        whole[n - k] = (FftPoint){half[k].re - half[k].im, 0};
    }
    whole[0] = (FftPoint){half[0].re, 0};
    whole[end] = (FftPoint){half[end].re, 0};
    half = transform_widened(row, table, NULL);
    result[0] = half[0].re;
    for (int64_t k = 1; 2 * k <= n; k++) {
        result[k] = half[k].re - half[k].im;
        result[n - k] = half[k].re + half[k].im;
    }
}

VECTORISED void copy_strip(FftPoint *to, int64_t to_step, const FftPoint *from, int64_t from_step,
                           int64_t rows, int64_t count) {
    for (int64_t i = 0; i < rows; i++, to += to_step, from += from_step) {
        if (count < FFT_STRIP) {
            memcpy(to, from, (size_t)count * sizeof *to);
            continue;
        }
        UNROLLED for (int j = 0; j < FFT_STRIP; j += LANES) store(to + j, load(from + j));
    }
}

/* A strip of columns is what the first passes of a longer transform would have left. */
static TARGET void transform_columns(FftRow *row, int64_t part, const FftPoint *table,
                                     FftPoint *result) {
    int64_t n = row->job->length, columns = row->job->columns;
    int64_t strips = ceil_div(columns, FFT_STRIP), parts = row->job->parts;
    const FftRow whole = *row;
    for (int64_t i = strips * part / parts; i < strips * (part + 1) / parts && !row->answer; i++) {
        int64_t first = i * FFT_STRIP, s = min64(FFT_STRIP, columns - first);
        *row = whole;
        copy_strip(advance(row, NULL), s, whole.now + first, columns, n, s);
        run_passes(row, table, n, s, NULL);
        copy_strip(result + first, columns, row->now, s, n, s);
        if (!row->answer && (i + 1) % ceil_div(POLLED_ELEMENTS, n * FFT_STRIP) == 0)
            row->answer = native_poll(row->job, row->context);
    }
}

TARGET int64_t LOOPS(const NativeJob *job, int64_t part, CallContext *context, void *result,
                     const void *x, const void *table, void *scratch) {
    FftRow row = {job,
                  context,
                  x,
                  {scratch, (FftPoint *)scratch + fft_spare_count(job)},
                  .scale = job->mode & FFT_DIVIDES ? (Real)(1 / (double)job->length) : 1};
    if (job->columns > 1)
        transform_columns(&row, part, table, result);
    else if (fft_is_halved(job))
        transform_halved(&row, table, result);
    else if (fft_gives_reals(job->mode))
        to_reals(&row, table, result);
    else if (fft_takes_reals(job->mode))
        from_reals(&row, table, result);
    else
        transform(&row, table, result);
    END_VECTORS;
    return row.answer;
}
