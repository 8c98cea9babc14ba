/* A Fourier transform as elementwise work on slices, by the algorithms of native/fft_loops.h. A
 * short one is a single butterfly, which fuses with its neighbours. A long one, for a GPU, is about
 * one kernel for each pass. */
#include "ir/graph/formula.h"
#include "ir/graph/layout.h"
#include "ir/routine/fft.h"

/* The operand's last axis is that of the transform, here and below. */
static Node *points(Node *x, int64_t start, int64_t count) {
    return x ? slice_along(x, node_rank(x) - 1, start, count) : NULL;
}

/* Quarter turns multiply nothing. */
static Node *rotated(Node *z, Phasor w) {
    Node *turned = build_complex(negate(imag_part(z)), real_part(z));
    if (w.im == 0)
        return w.re > 0 ? z : negate(z);
    if (w.re == 0)
        return w.im > 0 ? turned : negate(turned);
    return add(scale(z, w.re), scale(turned, w.im));
}

/* The transform of every `stride`-th of `x`, into `y`. There is a root for each `step`. */
static void butterfly(Node **y, Node *const *x, int radix, int64_t stride, const Phasor *roots,
                      int64_t step) {
    if (radix % 2) {
        for (int k = 0; k < radix; k++) {
            y[k] = x[0];
            for (int j = 1; j < radix; j++)
                y[k] = add(y[k], rotated(x[j * stride], roots[j * k % radix * step]));
        }
        return;
    }
    int half = radix / 2;
    butterfly(y, x, half, 2 * stride, roots, 2 * step);
    butterfly(y + half, x + stride, half, 2 * stride, roots, 2 * step);
    for (int k = 0; k < half; k++) {
        Node *odd = rotated(y[half + k], roots[k * step]);
        y[half + k] = subtract(y[k], odd);
        y[k] = add(y[k], odd);
    }
}

static Node *times_constant(Node *z, Phasor *factors, Shape shape) {
    if (!z)
        return NULL;
    Node *constant = build_phasors(z->graph, (Type){z->type.dtype, shape}, factors);
    return multiply(z, build_broadcast(constant, z->type.shape));
}

/* Each point of a pass works out a whole butterfly and keeps one result, so radices are small. */
static int radix_for(int64_t n) {
    if (n <= FFT_LONGEST_UNROLLED)
        return (int)n;
    return n % 4 == 0 ? 4 : n % 2 == 0 ? 2 : n % 3 == 0 ? 3 : n % 5 == 0 ? 5 : 7;
}

/* Each row is [radix, m, s] before a pass, and [m, radix, s] after it. */
static Node *stockham(Arena *arena, Node *z, int64_t n, int mode) {
    const Phasor *roots = fft_roots(arena, n, mode);
    for (int64_t s = 1; z && s < n;) {
        int radix = radix_for(n / s);
        int64_t m = n / s / radix;
        Shape shape = z->type.shape;
        Node *x[FFT_LONGEST_UNROLLED];
        Node *y[FFT_LONGEST_UNROLLED];
        for (int j = 0; j < radix; j++)
            x[j] = points(z, j * m * s, m * s);
        butterfly(y, x, radix, 1, roots, m * s);
        for (int k = 0; m > 1 && k < radix; k++) {
            Phasor *twiddles = NEW_ARRAY(arena, Phasor, m);
            for (int64_t p = 0; p < m; p++)
                twiddles[p] = roots[k * p * s];
            y[k] = build_reshape(y[k], FRIT_SHAPE(node_elements(z) / n, m, s));
            y[k] = k ? times_constant(y[k], twiddles, FRIT_SHAPE(m, 1)) : y[k];
        }
        z = build_reshape(build_concat(y, radix, m > 1 ? 2 : shape.rank - 1), shape);
        s *= radix;
    }
    return z;
}

static Node *transform(Arena *arena, Node *z, int64_t n, int mode) {
    if (!z || has_factors_up_to(n, FFT_LONGEST_UNROLLED))
        return stockham(arena, z, n, mode);
    int64_t padded = fft_padded_length(n);
    Phasor *table = fft_chirp_and_filter(arena, n, padded, mode);
    Phasor *chirp = arena_copy(arena, table, (size_t)n * sizeof *table);
    int axis = node_rank(z) - 1;
    z = pad_along(times_constant(z, chirp, FRIT_SHAPE(n)), 0, axis, 0, padded);
    z = times_constant(conjugate(stockham(arena, z, padded, mode)), table + n, FRIT_SHAPE(padded));
    z = points(stockham(arena, z, padded, mode), 0, n);
    return times_constant(conjugate(z), table, FRIT_SHAPE(n));
}

/* With no imaginary part at the frequencies that are their own mirror images. */
static Node *with_real_ends(Node *half, int64_t n) {
    if (!half)
        return NULL;
    int axis = node_rank(half) - 1;
    Node *inner = points(imag_part(half), 1, (n - 1) / 2);
    return build_complex(real_part(half), pad_along(inner, 0, axis, 1, n / 2 + 1));
}

Node *expand_fft(Arena *arena, const Node *fft) {
    int mode = fft->routine.mode;
    int axis = node_rank(fft) - 1;
    int64_t n = fft_length(fft);
    Node *z = build_cast(move_axis(fft->operands[0], fft->routine.axis, axis),
                         dtype_complex(fft->type.dtype));
    if (!node_is_complex(fft)) {
        Node *mirrored = conjugate(reverse_along(points(z, 1, (n - 1) / 2), axis));
        z = build_concat((Node *[]){with_real_ends(z, n), mirrored}, 2, axis);
    }
    z = transform(arena, z, n, mode);
    if (mode & FFT_REAL)
        z = node_is_complex(fft) ? with_real_ends(points(z, 0, n / 2 + 1), n) : real_part(z);
    return move_axis(mode & FFT_DIVIDES ? scale(z, 1 / (double)n) : z, axis, fft->routine.axis);
}
