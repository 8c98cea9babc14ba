/* Fourier transforms along several axes, one after another. */
#include "ir/routine/routine.h"
#include "ops/array/array.h"

#include <frit/fft.h>
#include <inttypes.h>

typedef struct FourierKind {
    const char *name;
    int mode;        /* of the routine, along the last of the axes */
    bool is_inverse; /* if it is not as the mode says, the complex side is conjugated */
} FourierKind;

static bool resolve_lengths(const OpCall *call, int mode, Shape *lengths, frit_axes *axes) {
    const Shape *shape = &call->operands[0]->type.shape;
    bool is_given = lengths->rank != 0;
    if (axes->count == -1 && lengths->rank > 0 && lengths->rank <= shape->rank)
        *axes = axes_from(shape->rank - lengths->rank, lengths->rank);
    if (!call_resolve_axes(call, axes, shape->rank) ||
        !call_require(call, !is_given || lengths->rank == axes->count, FRIT_ERROR_VALUE,
                      "there must be one length for each axis") ||
        !call_require(call, axes->count || !(mode & FFT_REAL), FRIT_ERROR_VALUE,
                      "it needs an axis"))
        return false;
    for (int i = 0; i < axes->count; i++) {
        int64_t extent = shape->dims[axes->axes[i]];
        if (!is_given)
            lengths->dims[i] =
                fft_gives_reals(mode) && i == axes->count - 1 ? 2 * (extent - 1) : extent;
        if (lengths->dims[i] < 1)
            return call_refuse(call, FRIT_ERROR_VALUE, "cannot transform %" PRId64 " points",
                               lengths->dims[i]);
    }
    return true;
}

static Node *transform_along(Node *x, int axis, int mode, int64_t n) {
    return build_fft(frame_along(x, 0, axis, 0, fft_gives_reals(mode) ? n / 2 + 1 : n), axis, mode,
                     n);
}

static Node *transform(FourierKind kind, Node *x, Shape lengths, frit_axes axes,
                       frit_fft_norm norm) {
    OpCall call = CALL(kind.name, x);
    bool takes_reals = fft_takes_reals(kind.mode);
    if (!call_require(&call, (unsigned)norm <= FRIT_FFT_FORWARD, FRIT_ERROR_VALUE,
                      "the norm is of no kind") ||
        !call_require(&call, !takes_reals || !node_is_complex(x), FRIT_ERROR_TYPE,
                      "it takes real numbers") ||
        !resolve_lengths(&call, kind.mode, &lengths, &axes))
        return NULL;
    frit_dtype dtype = working_dtype(common_float_dtype(&x, 1));
    x = build_cast(as_array(x), takes_reals ? dtype : dtype_complex(dtype));

    bool conjugates = kind.is_inverse != ((kind.mode & FFT_BACKWARD) != 0);
    int mode = kind.mode;
    mode |= norm == (kind.is_inverse ? FRIT_FFT_BACKWARD : FRIT_FFT_FORWARD) ? FFT_DIVIDES : 0;
    double points = 1;
    x = conjugates ? conjugate(x) : x;
    for (int step = 0; step < axes.count; step++) { /* with the real signal at its end */
        int i = fft_gives_reals(mode) ? step : axes.count - 1 - step;
        x = transform_along(x, axes.axes[i], i == axes.count - 1 ? mode : mode & ~FFT_REAL,
                            lengths.dims[i]);
        points *= (double)lengths.dims[i];
    }
    x = conjugates ? conjugate(x) : x;
    return as_result(&call, norm == FRIT_FFT_ORTHO ? scale(x, 1 / sqrt(points)) : x);
}

#define DEFINE_TRANSFORM(name, mode, is_inverse)                                          \
    frit_value *frit_##name(frit_value *x, frit_shape lengths, frit_axes axes,            \
                            frit_fft_norm norm) {                                         \
        return transform((FourierKind){#name, mode, is_inverse}, x, lengths, axes, norm); \
    }

DEFINE_TRANSFORM(fft, 0, false)
DEFINE_TRANSFORM(ifft, FFT_BACKWARD, true)
DEFINE_TRANSFORM(rfft, FFT_REAL, false)
DEFINE_TRANSFORM(irfft, FFT_REAL | FFT_BACKWARD, true)
DEFINE_TRANSFORM(hfft, FFT_REAL | FFT_BACKWARD, false)
DEFINE_TRANSFORM(ihfft, FFT_REAL, true)

static Node *frequencies(const char *name, int64_t n, Node *spacing, frit_dtype dtype,
                         bool is_half) {
    OpCall call = CALL(name, spacing);
    Type type = {FRIT_FLOAT64, FRIT_SHAPE(is_half ? n / 2 + 1 : n)};
    if (!call_require(&call, n > 0, FRIT_ERROR_VALUE, "there must be a sample") ||
        !call_check_type(&call, (Type){dtype, type.shape}) ||
        !call_require(&call, dtype_is(dtype, KIND_FLOAT), FRIT_ERROR_TYPE,
                      "frequencies are floats") ||
        !call_require(&call, !node_rank(spacing), FRIT_ERROR_VALUE, "the spacing must be a scalar"))
        return NULL;
    Node *k = build_iota(call.graph, type, 0);
    if (!is_half)
        k = build_select(less(k, build_like(k, (double)n / 2)), k, offset_by(k, -(double)n));
    Node *duration = scale(convert(&call, spacing, FRIT_FLOAT64), (double)n);
    return build_cast(multiply(k, spread_like(divide(ones_like(duration), duration), k)), dtype);
}

frit_value *frit_fftfreq(int64_t n, frit_value *spacing, frit_dtype dtype) {
    return frequencies("fftfreq", n, spacing, dtype, false);
}

frit_value *frit_rfftfreq(int64_t n, frit_value *spacing, frit_dtype dtype) {
    return frequencies("rfftfreq", n, spacing, dtype, true);
}

static Node *roll_by_halves(const char *name, Node *x, frit_axes axes, int direction) {
    OpCall call = CALL(name, x);
    if (!call.graph || !call_resolve_axes(&call, &axes, node_rank(x)))
        return NULL;
    int64_t shifts[FRIT_MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++)
        shifts[i] = direction * (x->type.shape.dims[axes.axes[i]] / 2);
    return frit_roll(x, shifts, axes);
}

frit_value *frit_fftshift(frit_value *x, frit_axes axes) {
    return roll_by_halves("fftshift", x, axes, 1);
}

frit_value *frit_ifftshift(frit_value *x, frit_axes axes) {
    return roll_by_halves("ifftshift", x, axes, -1);
}
