/* The discrete Fourier transform along one axis. It is linear, so it is its own derivative. */
#include "ir/routine/fft.h"
#include "base/integer.h"
#include "ir/graph/formula.h"
#include "ir/graph/layout.h"
#include "ir/routine/routine.h"

enum { LEAST_PART_POINTS = 1 << 12 }; /* which take longer than handing them to a thread does */

/* Of the signal or the spectrum of n points, whose other axes are those of `x`. */
static Type side_type(const Node *x, int axis, int mode, int64_t n, bool is_real) {
    Type type = x->type;
    type.dtype = is_real ? dtype_real(type.dtype) : dtype_complex(type.dtype);
    type.shape.dims[axis] = mode & FFT_REAL && !is_real ? n / 2 + 1 : n;
    return type;
}

/* Whether the routine can work along any axis, and not only the last. */
static bool takes_columns(int mode, int64_t n) {
    return !(mode & FFT_REAL) && has_factors_up_to(n, FFT_MOST_RADIX);
}

Node *build_fft(Node *x, int axis, int mode, int64_t n) {
    if (!x)
        return NULL;
    int last = node_rank(x) - 1;
    if (axis < last && !takes_columns(mode, n))
        return move_axis(build_fft(move_axis(x, axis, last), last, mode, n), last, axis);
    return build_node(&(Node){.op = OP_FFT, .routine = {.axis = axis, .mode = mode}},
                      side_type(x, axis, mode, n, fft_gives_reals(mode)), &x, 1);
}

int64_t fft_length(const Node *fft) {
    const Node *whole = fft_gives_reals(fft->routine.mode) ? fft : fft->operands[0];
    return whole->type.shape.dims[fft->routine.axis];
}

static NativeJob job_of(const Node *fft) {
    NativeJob job = {.length = fft_length(fft),
                     .mode = fft->routine.mode,
                     .columns = axes_elements(&fft->type.shape, ~all_axes(fft->routine.axis + 1))};
    int64_t points = fft_points(&job);
    job.width = has_factors_up_to(points, FFT_MOST_RADIX) ? points : fft_padded_length(points);
    return job;
}

static Type table_type(const Node *fft) {
    NativeJob job = job_of(fft);
    return (Type){dtype_real(fft->type.dtype), FRIT_SHAPE(2 * fft_table_count(&job))};
}

static const char *check(const Node *fft) {
    const Node *x = fft->operands[0];
    int axis = fft->routine.axis;
    int mode = fft->routine.mode;
    frit_dtype real = dtype_real(x->type.dtype);
    if (real != FRIT_FLOAT32 && real != FRIT_FLOAT64)
        return "not defined for this element type";
    if (node_rank(fft) != node_rank(x) || fft_length(fft) < 1 || fft_length(fft) > FFT_MOST_POINTS)
        return "it transforms 1 to 2^40 points";
    int64_t n = fft_length(fft);
    if (axis < node_rank(x) - 1 && !takes_columns(mode, n))
        return "such a transform must be along the last axis";
    if (fft->routine.parts && job_of(fft).columns < 2)
        return "only columns can be cut into parts";
    Type operand = side_type(x, axis, mode, n, fft_takes_reals(mode));
    Type result = side_type(x, axis, mode, n, fft_gives_reals(mode));
    if (!type_equal(&operand, &x->type) || !type_equal(&result, &fft->type))
        return "the types are not those of a signal and its spectrum";
    Type table = table_type(fft);
    bool fits = fft->operand_count == 1 ||
                (fft->operand_count == 2 && type_equal(&table, &fft->operands[1]->type));
    return fits ? NULL : "the only other operand is its table";
}

/* Measured in AVX2: a twentieth of a cycle for each byte and each halving. */
static NativeCall call(const Node *fft) {
    NativeJob job = job_of(fft);
    int64_t size = dtype_size(dtype_complex(fft->type.dtype));
    double transforms = job.width > fft_points(&job) ? 2.5 : 1;
    return (NativeCall){NATIVE(fft), .job = job, .scratch_bytes = 2 * fft_spare_count(&job) * size,
                        .cycles = transforms * (double)(job.width * job.columns * size) *
                                  (1 + log2((double)job.width)) / 20};
}

static Node *derive(Node *fft, Node **tangents) {
    return build_fft(tangents[0], fft->routine.axis, fft->routine.mode, fft_length(fft));
}

/* Half a spectrum, times `factor` at each frequency that also stands for its mirror image. */
static Node *weigh_mirrored(Node *half, int64_t n, double factor) {
    if (!half)
        return NULL;
    Node *k =
        build_iota(half->graph, (Type){position_dtype(n), half->type.shape}, node_rank(half) - 1);
    int64_t end = (n + 1) / 2;
    Node *is_mirrored = both(is_positive(k), less(k, build_like(k, (double)end)));
    return build_select(is_mirrored, scale(half, factor), half);
}

/* Its matrix is symmetric. */
static Node *transpose(const Node *fft, Node *cotangent) {
    int axis = fft->routine.axis;
    int mode = fft->routine.mode;
    int64_t n = fft_length(fft);
    if (fft_takes_reals(mode))
        return build_fft(weigh_mirrored(conjugate(cotangent), n, 0.5), axis, mode ^ FFT_BACKWARD,
                         n);
    if (fft_gives_reals(mode))
        return weigh_mirrored(conjugate(build_fft(cotangent, axis, mode ^ FFT_BACKWARD, n)), n, 2);
    return build_fft(cotangent, axis, mode, n);
}

/* ---- Lowering, which needs memory for the roots of unity ---- */

typedef struct FftWork {
    Arena arena;
    Graph *graph;
    const Node *fft;
    Node *result;
} FftWork;

static Node *work_in_arena(Graph *graph, const Node *fft, void (*work)(void *context)) {
    FftWork w = {.graph = graph, .fft = fft};
    if (arena_run(&w.arena, work, &w))
        graph_adopt_failure(graph);
    arena_free(&w.arena);
    return w.result;
}

static void make_table(void *context) {
    FftWork *w = context;
    NativeJob job = job_of(w->fft);
    w->result = build_phasors(w->graph, table_type(w->fft), fft_table(&w->arena, &job));
}

static Node *table(Graph *graph, const Node *fft) {
    return work_in_arena(graph, fft, make_table);
}

static void expand(void *context) {
    FftWork *w = context;
    w->result = expand_fft(&w->arena, w->fft);
}

static Node *lower(Node *fft, int threads) {
    NativeJob job = job_of(fft);
    if (!threads || job.length <= FFT_LONGEST_UNROLLED)
        return work_in_arena(fft->graph, fft, expand);
    Node *x = fft->operands[0];
    int64_t rows = routine_rows(fft);
    if (node_rank(x) == FRIT_MAX_RANK) { /* which leaves no axis for the real and imaginary parts */
        Shape lines = FRIT_SHAPE(rows, x->type.shape.dims[fft->routine.axis], job.columns);
        lines.rank -= job.columns == 1;
        x = build_fft(build_reshape(x, lines), 1, fft->routine.mode, job.length);
        return x ? build_reshape(lower(x, threads), fft->type.shape) : NULL;
    }
    int64_t parts = min64(job.columns / FFT_STRIP, job.columns * job.length / LEAST_PART_POINTS);
    fft = build_node(fft, fft->type, (Node *[]){x, table(fft->graph, fft)}, 2);
    return fft ? routine_in_parts(fft, min64(parts, threads / rows)) : NULL;
}

const RoutineRules fft_rules = {.check = check,
                                .call = call,
                                .derive = derive,
                                .transpose = transpose,
                                .lower = lower,
                                .table = table,
                                .is_faster_compiled = true};
