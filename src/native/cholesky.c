/* The Cholesky factor. LAPACK sees the lower triangle as the upper one, so nothing is transposed.
 */
#include "native/lapack.h"
#include "native/matrix.h"
#include "native/team.h"

#include <string.h>

typedef struct CholeskyWork {
    const NativeJob *job;
    Matrix a, l;
} CholeskyWork;

static void factor_small(Matrix l) {
    for (int j = 0; j < l.columns; j++)
        for (int i = j; i < l.columns; i++) {
            for (int k = 0; k < j; k++)
                matrix_subtract(l, i, j, matrix_get(l, i, k), conj(matrix_get(l, j, k)));
            if (i == j)
                matrix_set(l, j, j, sqrt(creal(matrix_get(l, j, j))));
            else
                matrix_divide(l, i, j, matrix_get(l, j, j));
        }
}

/* The block's columns from the diagonal down, and the zeros to the right of its diagonal. */
static void load(const void *work, BlockRange block) {
    const CholeskyWork *w = work;
    int64_t end = block.start + block.width;
    for (int64_t i = block.start; i < w->l.columns; i++) {
        memcpy(matrix_entry(w->l, i, block.start), matrix_entry(w->a, i, block.start),
               matrix_bytes(w->l, min64(i + 1, end) - block.start));
        if (i < end)
            memset(matrix_entry(w->l, i, i + 1), 0, matrix_bytes(w->l, w->l.columns - i - 1));
    }
}

static void update(const void *work, BlockRange block, BlockRange factored) {
    const CholeskyWork *w = work;
    Matrix l = w->l;
    int64_t end = block.start + block.width;
    int64_t below = l.columns - end;
    const void *beside = matrix_entry(l, block.start, factored.start);
    LAPACK(w->job, syrk, "U", "C", &block.width, &factored.width, matrix_unit(l, true), beside,
           &l.columns, matrix_unit(l, false), matrix_entry(l, block.start, block.start),
           &l.columns);
    if (below)
        LAPACK(w->job, gemm, "C", "N", &block.width, &below, &factored.width, matrix_unit(l, true),
               beside, &l.columns, matrix_entry(l, end, factored.start), &l.columns,
               matrix_unit(l, false), matrix_entry(l, end, block.start), &l.columns);
}

/* A failure is left as a NaN on the diagonal. */
static void factor(const void *work, BlockRange block) {
    const CholeskyWork *w = work;
    Matrix l = w->l;
    int64_t end = block.start + block.width;
    int64_t below = l.columns - end;
    void *corner = matrix_entry(l, block.start, block.start);
    if (LAPACK(w->job, potrf, "U", &block.width, corner, &l.columns))
        matrix_set(l, block.start, block.start, NAN);
    if (below)
        LAPACK(w->job, trsm, "L", "U", "C", "N", &block.width, &below, matrix_unit(l, false),
               corner, &l.columns, matrix_entry(l, end, block.start), &l.columns);
}

int64_t native_cholesky(const NativeJob *job, int64_t part, CallContext *context, void *result,
                        const void *first, const void *last, void *scratch) {
    (void)last;
    static const BlockSteps steps = {load, update, factor};
    int64_t side = job->length;
    CholeskyWork w = {job, matrix_at(job, first, side), matrix_at(job, result, side)};
    int64_t answer = 0;
    if (side <= SMALL_SIDE) {
        load(&w, block_at(side, 0));
        factor_small(w.l);
    } else if ((answer = factor_by_blocks(job, part, context, scratch, &steps, &w)) || part) {
        return answer;
    }
    /* An entry that is not finite always reaches the diagonal, where OpenBLAS lets it pass. */
    bool is_definite = true;
    for (int64_t i = 0; i < side; i++)
        is_definite &= creal(matrix_get(w.l, i, i)) > 0 && isfinite(creal(matrix_get(w.l, i, i)));
    for (int64_t i = 0; !is_definite && i < side; i++)
        matrix_set_nan(w.l, i, i + 1);
    return 0;
}
