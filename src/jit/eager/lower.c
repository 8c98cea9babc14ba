/* Lowers an expression to loops over rows and columns whose numbers are parameters. Columns go a
 * vector at a time, and narrower loops take what is left. Terms are expanded as in a compiled
 * program, so they have the same bits. */
#include "base/integer.h"
#include "base/shape.h"
#include "ir/loop/index.h"
#include "jit/eager/expression.h"
#include "passes/expand_math/expand_math.h"

/* Vectors in a step of a loop. One addition a step would wait for the step before, and one short
 * op a step would be outnumbered by the loop's own instructions. Math functions need no help. */
enum { FOLDED_VECTORS = 4, MAPPED_VECTORS = 2 };
/* The totals of a product's tile and a row of its right operand fit in 16 registers. */
enum { TILE_ROWS = 6, TILE_VECTORS = 2 };

typedef struct ExpressionLowering {
    Function *f;
    const Expression *expression;
    const Target *target;
    frit_dtype dtype; /* of the result */
    int lanes;        /* of the widest term, in a register */
    Inst *addresses, *strides, *rows, *columns, *depth;
    Inst *row;
    Inst *same[MOST_EXPRESSION_TERMS]; /* the elements that are the same all along the row */
} ExpressionLowering;

static Inst *entry_of(const ExpressionLowering *l, Inst *table, int position) {
    return loop_load(l->f, FRIT_INT64, table, index_constant(l->f, position), NULL);
}

static Inst *stride_of(const ExpressionLowering *l, int axis, int stream) {
    return entry_of(l, l->strides, axis * MOST_STREAMS + stream);
}

static Inst *row_offset(const ExpressionLowering *l, int stream) {
    return loop_binary(l->f, OP_MUL, l->row, stride_of(l, AXIS_ROWS, stream));
}

static Inst *row_pointer(const ExpressionLowering *l, int stream) {
    return loop_offset(l->f, loop_slot(l->f, l->addresses, stream), row_offset(l, stream));
}

static Inst *read_stream(const ExpressionLowering *l, const ExpressionTerm *term, Inst *column) {
    Function *f = l->f;
    int stream = (int)term->stream;
    if (l->expression->spreads[stream] == SPREAD_STRIDED) {
        Inst *size = index_constant(f, term->op == OP_IOTA ? 1 : dtype_size(term->dtype));
        Inst *stride = loop_binary(f, OP_DIV, stride_of(l, AXIS_COLUMNS, stream), size);
        column = loop_binary(f, OP_MUL, column, stride);
    }
    if (term->op == OP_INPUT)
        return loop_load(f, term->dtype, row_pointer(l, stream), column, NULL);
    Inst *first = loop_binary(f, OP_ADD, entry_of(l, l->addresses, stream), row_offset(l, stream));
    Inst *position = loop_binary(f, OP_ADD, first, column);
    return term->dtype == FRIT_INT64 ? position
                                     : expand_op(f, l->target, OP_CAST, term->dtype, &position);
}

static bool is_stream(const ExpressionTerm *term) {
    return term->op == OP_INPUT || term->op == OP_IOTA;
}

/* Opens the loop over the rows. */
static void begin_rows(ExpressionLowering *l) {
    Inst *zero = index_constant(l->f, 0);
    l->row = loop_for(l->f, zero, l->rows, index_constant(l->f, 1));
    for (int i = 0; i < l->expression->term_count; i++) {
        const ExpressionTerm *term = &l->expression->terms[i];
        bool is_same = is_stream(term) && l->expression->spreads[term->stream] == SPREAD_SAME;
        l->same[i] = is_same ? read_stream(l, term, zero) : NULL;
    }
}

static Inst *apply_term(const ExpressionLowering *l, const ExpressionTerm *term, Inst **values) {
    Inst *x[] = {values[term->operands[0]], values[term->operands[1]], values[term->operands[2]]};
    if (term->op == OP_CONSTANT)
        return loop_constant(l->f, term->dtype, term->number);
    return expand_op(l->f, l->target, term->op, term->dtype, x);
}

static Inst *value_at(const ExpressionLowering *l, Inst *column) {
    Inst *values[MOST_EXPRESSION_TERMS] = {0};
    for (int i = 0; i < l->expression->term_count; i++) {
        const ExpressionTerm *term = &l->expression->terms[i];
        if (is_stream(term))
            values[i] = l->same[i] ? l->same[i] : read_stream(l, term, column);
        else
            values[i] = apply_term(l, term, values);
    }
    return values[l->expression->term_count - 1];
}

static Inst *lanes_from(const ExpressionLowering *l, Inst *first, int lanes) {
    return index_add(l->f, first, index_lanes(l->f, lanes));
}

/* The widths that a kernel tries in turn: `lanes`, a register's, a scalar, and then 0. */
static int next_width(const ExpressionLowering *l, int lanes) {
    return lanes > l->lanes ? l->lanes : lanes > 1;
}

/* Opens the code for rows that have room for this many lanes, which ends the kernel. */
static void begin_width(const ExpressionLowering *l, int lanes) {
    loop_if(l->f, loop_binary(l->f, OP_LE, index_constant(l->f, lanes), l->columns));
}

static void end_width(const ExpressionLowering *l) {
    loop_return(l->f, index_constant(l->f, 0));
    loop_end(l->f);
}

/* Opens a loop over a row's vectors, of which the last overlaps the one before. */
static Inst *begin_vectors(const ExpressionLowering *l, int lanes) {
    Function *f = l->f;
    Inst *first = loop_for(f, index_constant(f, 0), l->columns, index_constant(f, lanes));
    return lanes_from(l, index_min(f, first, index_plus(f, l->columns, -lanes)), lanes);
}

/* Rows that are too short for a whole step, as in a table of ten columns, take half a register. */
static void lower_map(ExpressionLowering *l, int lanes) {
    for (; lanes; lanes = lanes > l->lanes ? l->lanes / 2 : next_width(l, lanes)) {
        begin_width(l, lanes);
        begin_rows(l);
        Inst *column = begin_vectors(l, lanes);
        loop_store(l->f, row_pointer(l, 0), column, value_at(l, column));
        loop_end(l->f);
        loop_end(l->f);
        end_width(l);
    }
}

static Inst *new_total(const ExpressionLowering *l, int lanes) {
    Scalar identity = op_identity(l->expression->combine, l->dtype);
    return loop_variable(l->f, loop_constant(l->f, l->dtype, identity), lanes);
}

static void include(const ExpressionLowering *l, Inst *total, Inst *term) {
    loop_set(l->f, total, loop_binary(l->f, l->expression->combine, loop_get(l->f, total), term));
}

static Inst *whole_vectors_end(const ExpressionLowering *l, int lanes) {
    return index_times(l->f, index_quotient(l->f, l->columns, lanes), lanes);
}

static void lower_row_folds(ExpressionLowering *l, int lanes) {
    Function *f = l->f;
    Inst *begin = index_constant(f, 0);
    begin_rows(l);
    Inst *total = new_total(l, 1);
    for (; lanes; lanes = next_width(l, lanes)) {
        Inst *end = whole_vectors_end(l, lanes);
        loop_if(f, loop_binary(f, OP_LT, begin, end));
        Inst *totals = new_total(l, lanes);
        Inst *first = loop_for(f, begin, end, index_constant(f, lanes));
        include(l, totals, value_at(l, lanes_from(l, first, lanes)));
        loop_end(f);
        include(l, total, loop_fold(f, l->expression->combine, loop_get(f, totals)));
        loop_end(f);
        begin = end;
    }
    loop_store(f, row_pointer(l, 0), index_constant(f, 0), loop_get(f, total));
    loop_end(f);
}

static void lower_column_folds(ExpressionLowering *l, int lanes) {
    Function *f = l->f;
    Inst *begin = index_constant(f, 0);
    for (; lanes; lanes = next_width(l, lanes)) {
        Inst *end = whole_vectors_end(l, lanes);
        Inst *column = lanes_from(l, loop_for(f, begin, end, index_constant(f, lanes)), lanes);
        Inst *totals = new_total(l, lanes);
        begin_rows(l);
        include(l, totals, value_at(l, column));
        loop_end(f);
        loop_store(f, loop_slot(f, l->addresses, 0), column, loop_get(f, totals));
        loop_end(f);
        begin = end;
    }
}

/* One register tile of a product. Rows past the end repeat the last. */
static void lower_tile(ExpressionLowering *l, Inst *first_row, Inst *column, int lanes) {
    Function *f = l->f;
    Inst *zero = index_constant(f, 0);
    Inst *totals[TILE_ROWS];
    Inst *left[TILE_ROWS];
    Inst *results[TILE_ROWS];
    for (int i = 0; i < TILE_ROWS; i++) {
        l->row = index_min(f, index_plus(f, first_row, i), index_plus(f, l->rows, -1));
        totals[i] = new_total(l, lanes);
        results[i] = row_pointer(l, 0);
        left[i] = row_pointer(l, 1);
    }
    Inst *k = loop_for(f, zero, l->depth, index_constant(f, 1));
    Inst *left_offset = loop_binary(f, OP_MUL, k, stride_of(l, AXIS_DEPTH, 1));
    Inst *right = loop_offset(f, loop_slot(f, l->addresses, 2),
                              loop_binary(f, OP_MUL, k, stride_of(l, AXIS_DEPTH, 2)));
    Inst *b = loop_load(f, l->dtype, right, column, NULL);
    for (int i = 0; i < TILE_ROWS; i++) {
        Inst *a = loop_load(f, l->dtype, loop_offset(f, left[i], left_offset), zero, NULL);
        loop_set(f, totals[i], loop_fma(f, a, b, loop_get(f, totals[i])));
    }
    loop_end(f);
    for (int i = 0; i < TILE_ROWS; i++)
        loop_store(f, results[i], column, loop_get(f, totals[i]));
}

static void lower_product(ExpressionLowering *l) {
    Function *f = l->f;
    int lanes = (int)min64(MAX_LANES, (int64_t)TILE_VECTORS * l->lanes);
    for (; lanes; lanes = next_width(l, lanes)) {
        begin_width(l, lanes);
        Inst *column = begin_vectors(l, lanes);
        Inst *row = loop_for(f, index_constant(f, 0), l->rows, index_constant(f, TILE_ROWS));
        lower_tile(l, row, column, lanes);
        loop_end(f);
        loop_end(f);
        end_width(l);
    }
}

Function *lower_expression(Arena *arena, const Expression *expression, const Target *target) {
    Function *f = function_new(arena);
    ExpressionLowering l = {.f = f, .expression = expression, .target = target};
    l.addresses = loop_pointer_parameter(f, true);
    l.strides = loop_pointer_parameter(f, true);
    l.rows = loop_index_parameter(f, (Range){1, MAX_ELEMENTS});
    l.columns = loop_index_parameter(f, (Range){1, MAX_ELEMENTS});
    l.depth = loop_index_parameter(f, (Range){1, MAX_ELEMENTS});
    l.dtype = expression->terms[expression->term_count - 1].dtype;

    int64_t widest = dtype_size(l.dtype);
    bool has_math = false;
    bool varies[MOST_EXPRESSION_TERMS] = {0};
    for (int i = 0; i < expression->term_count; i++) {
        const ExpressionTerm *term = &expression->terms[i];
        varies[i] = is_stream(term) && expression->spreads[term->stream] != SPREAD_SAME;
        for (int k = 0; k < op_table[term->op].operand_count; k++)
            varies[i] |= varies[term->operands[k]];
        widest = max64(widest, varies[i] ? dtype_size(term->dtype) : 1);
        has_math |= op_is_in_libm(term->op, term->dtype);
    }
    l.lanes = (int)(target->vector_bytes / widest);
    int vectors = expression->folding == FOLD_NOTHING ? MAPPED_VECTORS : FOLDED_VECTORS;
    int lanes = (int)min64(MAX_LANES, has_math ? l.lanes : l.lanes * vectors);

    if (expression->folding == FOLD_NOTHING)
        lower_map(&l, lanes);
    else if (expression->folding == FOLD_EACH_ROW)
        lower_row_folds(&l, lanes);
    else if (expression->folding == FOLD_EACH_COLUMN)
        lower_column_folds(&l, lanes);
    else
        lower_product(&l);
    return f;
}
