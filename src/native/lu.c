/* LU with partial pivoting, on a matrix that is held by columns. */
#include "native/lapack.h"
#include "native/matrix.h"
#include "native/team.h"

#include <string.h>

typedef struct LuWork {
    const NativeJob *job;
    Matrix a, columns;
    int64_t *pivots; /* LAPACK's, from the start of each block, and counted from its first row */
} LuWork;

static void swap_in_column(Matrix columns, int64_t column, int64_t row, int64_t other) {
    Number held = matrix_get(columns, column, row);
    matrix_set(columns, column, row, matrix_get(columns, column, other));
    matrix_set(columns, column, other, held);
}

static double pivot_size(Number x) {
    return fabs(creal(x)) + fabs(cimag(x));
}

/* Takes one step, and returns the row of its pivot. */
static int64_t eliminate(Matrix columns, int64_t k) {
    int64_t side = columns.columns;
    int64_t best = k;
    for (int64_t i = k + 1; i < side; i++)
        if (pivot_size(matrix_get(columns, k, i)) > pivot_size(matrix_get(columns, k, best)))
            best = i;
    for (int64_t j = 0; j < side; j++)
        swap_in_column(columns, j, k, best);
    for (int64_t i = k + 1; i < side; i++) {
        if (matrix_get(columns, k, k) != 0)
            matrix_divide(columns, k, i, matrix_get(columns, k, k));
        for (int64_t j = k + 1; j < side; j++)
            matrix_subtract(columns, j, i, matrix_get(columns, k, i), matrix_get(columns, j, k));
    }
    return best;
}

static void load(const void *work, BlockRange block) {
    const LuWork *w = work;
    memcpy(matrix_row(w->columns, block.start), matrix_row(w->a, block.start),
           matrix_bytes(w->a, block.width * w->a.columns));
}

static void swap_rows(const LuWork *w, BlockRange block, BlockRange factored) {
    const int64_t one = 1;
    LAPACK(w->job, laswp, &block.width, matrix_entry(w->columns, block.start, factored.start),
           &w->columns.columns, &one, &factored.width, w->pivots + factored.start, &one);
}

static void update(const void *work, BlockRange block, BlockRange factored) {
    const LuWork *w = work;
    Matrix m = w->columns;
    int64_t end = factored.start + factored.width;
    int64_t below = m.columns - end;
    void *u = matrix_entry(m, block.start, factored.start);
    swap_rows(w, block, factored);
    LAPACK(w->job, trsm, "L", "L", "N", "U", &factored.width, &block.width, matrix_unit(m, false),
           matrix_entry(m, factored.start, factored.start), &m.columns, u, &m.columns);
    LAPACK(w->job, gemm, "N", "N", &below, &block.width, &factored.width, matrix_unit(m, true),
           matrix_entry(m, factored.start, end), &m.columns, u, &m.columns, matrix_unit(m, false),
           matrix_entry(m, block.start, end), &m.columns);
}

static void factor(const void *work, BlockRange block) {
    const LuWork *w = work;
    int64_t rows = w->columns.columns - block.start;
    LAPACK(w->job, getrf, &rows, &block.width, matrix_entry(w->columns, block.start, block.start),
           &w->columns.columns, w->pivots + block.start);
}

static int64_t found_pivot(const LuWork *w, int64_t k) {
    int64_t side = w->a.columns;
    int64_t start = k - k % block_width(side);
    return clamp64(start + lapack_integer(w->pivots + start, k - start) - 1, k, side - 1);
}

int64_t native_lu(const NativeJob *job, int64_t part, CallContext *context, void *result,
                  const void *first, const void *last, void *scratch) {
    (void)last;
    static const BlockSteps steps = {load, update, factor};
    int64_t side = job->length;
    LuWork w = {job, matrix_at(job, first, side), matrix_at(job, result, side), NULL};
    if (side <= SMALL_SIDE) {
        load(&w, block_at(side, 0));
    } else {
        w.pivots = (int64_t *)scratch + TEAM_SCRATCH_BYTES / sizeof(int64_t);
        int64_t answer = factor_by_blocks(job, part, context, scratch, &steps, &w);
        if (answer)
            return answer;
    }
    for (int64_t j = part; j < block_count(side); j += job->parts)
        for (int64_t later = j + 1; later < block_count(side); later++)
            swap_rows(&w, block_at(side, j), block_at(side, later));
    if (part)
        return 0;

    int64_t pivots = side;
    int64_t sources = side + 1;
    for (int64_t i = 0; i < side; i++)
        matrix_set(w.columns, sources, i, (double)i);
    for (int64_t k = 0; k < side; k++) {
        int64_t row = w.pivots ? found_pivot(&w, k) : eliminate(w.columns, k);
        matrix_set(w.columns, pivots, k, (double)row);
        swap_in_column(w.columns, sources, k, row);
    }
    return 0;
}
