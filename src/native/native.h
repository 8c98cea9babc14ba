/* Native functions: the loops that frit has in C, because they are no box of points. Compiled code,
 * the interpreter and exported libraries all call the same ones, so they may need only libc and
 * what lapack.h opens.
 *
 * One call does one part of one row of a batch. Its arrays are dense, and the result overlaps no
 * operand. It allocates nothing, but may ask for scratch memory, which is aligned to a cache line.
 * The bits of a row do not depend on the number of parts.
 *
 * A function may instead take the whole team, as team.h explains. */
#ifndef FRIT_NATIVE_NATIVE_H
#define FRIT_NATIVE_NATIVE_H

#include "base/dtype.h"
#include "base/integer.h"
#include "base/sync_kind.h"

/* The same for every row. Compiled code fills it in as an array of int64. */
typedef struct NativeJob {
    int64_t dtype;  /* of the operands */
    int64_t length; /* of the axis that it works along, unless the function says otherwise */
    int64_t width;  /* these two are the function's to define */
    int64_t mode;
    int64_t parts;
    int64_t polls;   /* whether it may stop for a cancel */
    int64_t threads; /* that LAPACK may use */
    int64_t columns; /* of an fft */
} NativeJob;

/* Returns 0, or the answer of a poll that has stopped it. */
typedef int64_t NativeFunction(const NativeJob *job, int64_t part, CallContext *context,
                               void *result, const void *first, const void *last, void *scratch);

/* Each has the symbol native_NAME, and is in the files of this folder that begin with NAME. */
#define NATIVE_FUNCTIONS(X) \
    X(cholesky)             \
    X(eig)                  \
    X(eigh)                 \
    X(fft)                  \
    X(lu)                   \
    X(qr)                   \
    X(scan)                 \
    X(sort)                 \
    X(substitute)           \
    X(svd)

#define DECLARE_NATIVE(name) NativeFunction native_##name;
NATIVE_FUNCTIONS(DECLARE_NATIVE)
#undef DECLARE_NATIVE

/* sort gives the first `width` of `length` elements of 4 or 8 bytes, in a stable order with NaN
 * above all numbers. Fewer than all can be had only as positions, in one part, and up to
 * MOST_SELECTED. Its modes are bits. */
enum { SORT_DESCENDS = 1, SORT_GIVES_POSITIONS = 2, MOST_SELECTED = 1024 };

/* scan runs down a matrix of [length, width], of floats or int64, and its parts are ranges of
 * columns. A linear one, of floats, is y[i] = first[i] * y[i - 1] + last[i], with y[0] = last[0].
 */
typedef enum ScanMode { SCAN_ADD, SCAN_MUL, SCAN_MAX, SCAN_MIN, SCAN_LINEAR } ScanMode;

/* fft transforms a signal of `length` points, by passes over `width`, with the table of fft.h as
 * its last operand. Its modes are bits. A real one takes reals and gives half their spectrum, or
 * the reverse if it is backward. Neither direction divides by the length unless the mode says so. A
 * complex one whose length is its width may have several `columns`; its parts are ranges of them.
 */
enum { FFT_BACKWARD = 1, FFT_REAL = 2, FFT_DIVIDES = 4 };

static inline bool fft_takes_reals(int64_t mode) {
    return mode & FFT_REAL && !(mode & FFT_BACKWARD);
}

static inline bool fft_gives_reals(int64_t mode) {
    return mode & FFT_REAL && mode & FFT_BACKWARD;
}

/* The functions of matrices call LAPACK only if a side is longer than this. */
enum { SMALL_SIDE = 8 };

/* A matrix is cut into blocks of columns for a team, of this width. A short side is one block,
 * since a barrier and four calls for each would cost more than a second thread saves. */
static inline int64_t block_width(int64_t side) {
    enum { LEAST_CUT_SIDE = 192, BLOCKS = 12, UNIT = 16, NARROWEST = 48, WIDEST = 192 };
    return side < LEAST_CUT_SIDE ? side : clamp64(side / BLOCKS / UNIT * UNIT, NARROWEST, WIDEST);
}

/* The same for the columns of a substitution, of which there are a power of two strips, so that
 * most teams share them evenly. BLAS packs the triangle again for each. */
static inline int64_t strip_width(int64_t columns) {
    enum { LEAST_CUT_COLUMNS = 96, WIDEST = 256, UNIT = 16 };
    int64_t strips = max64(2, ceil_power_of_two(ceil_div(columns, WIDEST)));
    return columns < LEAST_CUT_COLUMNS ? max64(columns, 1)
                                       : round_up(ceil_div(columns, strips), UNIT);
}

enum { TEAM_SCRATCH_BYTES = 64 };

/* Finds LAPACK, or fails with a message that names it. This must succeed before such a call. */
frit_status lapack_open(void);

/* cholesky reads the lower triangle of a matrix of side `length`, and gives the lower factor. That
 * triangle is NaN unless the matrix is finite and positive definite.
 *
 * lu takes the transpose of a matrix of side `length`. It gives the transpose of L and U in one
 * matrix; then the row that each step swapped with its own; then the source of each row.
 *
 * Beyond SMALL_SIDE these two have TEAM_SCRATCH_BYTES of scratch, and lu 8 more for each row.
 *
 * substitute solves for `width` columns with a triangle of `first`, whose side is `length`. A zero
 * on the diagonal makes all of the result NaN. Its modes are bits. */
enum { TRIANGLE_UPPER = 1, TRIANGLE_UNIT = 2, TRIANGLE_TRANSPOSED = 4 };

/* These call LAPACK at any size. Each takes the transpose of a matrix of `width` rows and `length`
 * columns, and gives what is listed here end to end, or NaN if the matrix is not finite:
 *
 *     qr      the transposes of R and Q
 *     eigh    the values of the lower triangle's Hermitian matrix, and the transpose of the vectors
 *     eig     the complex values, and the transpose of the vectors; it has no mode
 *     svd     the values of a tall matrix, and the transposes of U and V^H
 *
 * Without vectors, each gives only the first. */
typedef enum SpectralMode { NO_VECTORS, WITH_VECTORS } SpectralMode;

/* The parts of their scratch memory, as offsets in bytes. A copy of the matrix comes first. */
typedef struct SpectralScratch {
    int64_t work_length; /* in elements */
    int64_t work, values, real_work, integers, bytes;
} SpectralScratch;

/* LAPACK cannot be asked when a program is compiled. So this is what its manual asks for, which is
 * `squares` matrices of columns by columns, with room besides for the panels of any block size. */
SpectralScratch spectral_scratch(frit_dtype dtype, int64_t rows, int64_t columns, int squares);

/* The `squares` of each function, when it gives vectors. */
enum { EIG_SQUARES = 1, EIGH_SQUARES = 2, SVD_SQUARES = 4 };

enum { POLLED_ELEMENTS = 1 << 16 }; /* about how many a function takes between polls */

static inline int64_t native_poll(const NativeJob *job, CallContext *context) {
    return job->polls ? context->sync(context, SYNC_POLL) : 0;
}

/* For a function that is written once, and specialised by its constant arguments. */
#define SPECIALISED static inline __attribute__((always_inline))

#endif
