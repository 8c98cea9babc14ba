/* From a plan to a graph. A plan is a term that Frit.Plan describes: an op may trace its bodies
 * several times, and cannot call into Elixir to do so. A term of the wrong form fails the graph. */
#include "nif.h"

#include <limits.h>
#include <stdlib.h>

/* Of expressions and bodies together. A dirty scheduler's stack has 320 KiB. */
enum { MOST_DEPTH = 96, MOST_SLOTS = 1 << 24 };

typedef struct Block {
    struct Block *next;
    max_align_t items[];
} Block;

typedef struct Builder {
    ErlNifEnv *env;
    frit_graph *graph;
    frit_value **slots;
    int slot_count, depth;
    Block *blocks; /* to be freed at the end */
} Builder;

typedef struct Values {
    frit_value **items;
    int count;
} Values;

static bool require(Builder *b, bool condition) {
    if (!condition)
        frit_graph_fail(b->graph, FRIT_ERROR_VALUE, "the plan is malformed");
    return condition;
}

static void *allocate(Builder *b, size_t count, size_t size) {
    Block *block = calloc(1, sizeof *block + count * size);
    if (!block) {
        frit_graph_fail(b->graph, FRIT_ERROR_MEMORY, "out of memory for a plan");
        return NULL;
    }
    block->next = b->blocks;
    b->blocks = block;
    return block->items;
}

static Values new_values(Builder *b, int count) {
    frit_value **items = (frit_value **)allocate(b, (size_t)count, sizeof *items);
    return (Values){items, items ? count : 0};
}

/* ---- Attributes. After a failure they have harmless values. ---- */

static const Term *tuple(Builder *b, Term term, int wanted) {
    const Term *parts = NULL;
    int count = 0;
    return require(b, enif_get_tuple(b->env, term, &count, &parts) && count == wanted) ? parts
                                                                                       : NULL;
}

static int length_of(Builder *b, Term list) {
    unsigned length = 0;
    return require(b, enif_get_list_length(b->env, list, &length)) ? (int)length : 0;
}

static bool next(Builder *b, Term *list, Term *head) {
    return enif_get_list_cell(b->env, *list, head, list);
}

static int integer(Builder *b, Term term) {
    int number = 0;
    require(b, enif_get_int(b->env, term, &number));
    return number;
}

static bool truth(Builder *b, Term term) {
    return term == enif_make_atom(b->env, "true");
}

static const char *text(Builder *b, Term term) {
    const char *chars = get_text(b->env, term);
    return require(b, chars) ? chars : "";
}

static frit_dtype dtype(Builder *b, Term term) {
    frit_dtype result = FRIT_BOOL;
    require(b, get_dtype(term, &result));
    return result;
}

static frit_shape shape(Builder *b, Term term) {
    frit_shape result;
    if (length_of(b, term) > FRIT_MAX_RANK)
        frit_graph_fail(b->graph, FRIT_ERROR_LIMIT, "frit's tensors have at most 8 axes");
    return require(b, get_shape(b->env, term, &result)) ? result : FRIT_SCALAR;
}

static frit_axes axes(Builder *b, Term term) {
    frit_shape list = shape(b, term);
    frit_axes result = {.count = list.rank};
    for (int i = 0; i < list.rank; i++)
        result.axes[i] = require(b, list.dims[i] == (int)list.dims[i]) ? (int)list.dims[i] : 0;
    return result;
}

/* For each axis, [size, stride, dilation, base dilation, low, high]. */
static const frit_xla_window *windows(Builder *b, Term list, frit_xla_window *room) {
    require(b, length_of(b, list) <= FRIT_MAX_RANK);
    Term head = 0;
    for (int axis = 0; axis < FRIT_MAX_RANK; axis++) {
        frit_shape w = next(b, &list, &head) ? shape(b, head) : FRIT_SCALAR;
        room[axis] =
            (frit_xla_window){w.dims[0], w.dims[1], w.dims[2], w.dims[3], w.dims[4], w.dims[5]};
    }
    return room;
}

/* ---- Values and bodies ---- */

static void build(Builder *b, Term expression, Values results);

static frit_value **slot(Builder *b, Term term) {
    int index = integer(b, term);
    return &b->slots[require(b, index >= 0 && index < b->slot_count) ? index : b->slot_count];
}

static frit_value *value(Builder *b, Term expression) {
    frit_value *result = NULL;
    build(b, expression, (Values){&result, 1});
    return result;
}

static Values values(Builder *b, Term list) {
    Values result = new_values(b, length_of(b, list));
    Term head = 0;
    for (int i = 0; i < result.count && next(b, &list, &head); i++)
        result.items[i] = value(b, head);
    return result;
}

static void bind(Builder *b, Term slots, frit_value *const *items, int count) {
    Term head = 0;
    require(b, length_of(b, slots) == count);
    for (int i = 0; i < count && next(b, &slots, &head); i++)
        *slot(b, head) = items[i];
}

static void give(Builder *b, Values results, frit_value *const *items, int count) {
    for (int i = 0; require(b, results.count == count) && i < count; i++)
        results.items[i] = items[i];
}

/* {parameters' slots, [{slots, expression}], results} */
static Values run_body(Builder *b, Term body, frit_value *const *arguments, int count) {
    const Term *parts = tuple(b, body, 3);
    if (!parts)
        return (Values){0};
    bind(b, parts[0], arguments, count);
    length_of(b, parts[1]);
    for (Term steps = parts[1], head = 0; next(b, &steps, &head) && !frit_graph_status(b->graph);) {
        const Term *step = tuple(b, head, 2);
        if (!step)
            break;
        Values results = new_values(b, length_of(b, step[0]));
        build(b, step[1], results);
        bind(b, step[0], results.items, results.count);
    }
    return values(b, parts[2]);
}

typedef struct Body {
    Builder *builder;
    Term term;
    int argument_count, result_count;
} Body;

static void trace_body(frit_value *const *arguments, frit_value **results, void *user) {
    const Body *body = user;
    Values made = run_body(body->builder, body->term, arguments, body->argument_count);
    give(body->builder, (Values){results, body->result_count}, made.items, made.count);
}

/* ---- Ops. `t` has an op's terms. ---- */

#define V(i) value(b, t[i])
#define INT(i) integer(b, t[i])
#define BOOL(i) truth(b, t[i])
#define TYPE(i) dtype(b, t[i])
#define SHAPE(i) shape(b, t[i])
#define AXES(i) axes(b, t[i])
#define WINDOWS(i) windows(b, t[i], (frit_xla_window[FRIT_MAX_RANK]){0})
#define BODY(i, arguments, results) \
    ((frit_xla_body){trace_body, &(Body){b, t[i], arguments, results}})

static frit_value *constant(Builder *b, frit_dtype type, frit_shape extents, Term term) {
    ErlNifBinary data;
    bool fits = enif_inspect_binary(b->env, term, &data) && data.size == array_bytes(type, extents);
    return require(b, fits) ? frit_constant(b->graph, type, extents, data.data) : NULL;
}

static frit_value *elementwise(Builder *b, const char *name, Values operands, bool is_xla) {
    frit_value *result = is_xla ? frit_xla_elementwise(name, operands.items, operands.count)
                                : frit_elementwise_apply(frit_elementwise_find(name),
                                                         operands.items, operands.count);
    return require(b, result) ? result : NULL;
}

static frit_value *checked(frit_value *x, frit_value *condition, frit_status status,
                           const char *why) {
    frit_check(condition, status, why);
    return x;
}

static frit_value *slice(frit_value *x, frit_shape starts, frit_shape stops, frit_shape steps) {
    frit_range ranges[FRIT_MAX_RANK] = {0};
    for (int axis = 0; axis < starts.rank; axis++)
        ranges[axis] = (frit_range){starts.dims[axis], stops.dims[axis], steps.dims[axis]};
    return frit_slice(x, ranges, starts.rank);
}

static frit_value *pad(Builder *b, const Term *t) {
    frit_shape low = SHAPE(2);
    frit_shape high = SHAPE(3);
    frit_shape interior = SHAPE(4);
    return frit_xla_pad(V(0), V(1), low.dims, high.dims, interior.dims);
}

/* Takes a slice of these sizes, or else puts one. */
static frit_value *at_starts(Builder *b, frit_value *x, Values starts, frit_shape sizes,
                             frit_value *update) {
    if (!require(b, starts.count == frit_value_shape(x).rank))
        return NULL;
    return update ? frit_xla_dynamic_update_slice(x, update, starts.items)
                  : frit_xla_dynamic_slice(x, starts.items, sizes);
}

static frit_value *concat(Values pieces, int axis) {
    return frit_concat(pieces.items, pieces.count, axis);
}

static frit_value *gather(frit_value *x, Values indices) {
    return frit_gather(x, indices.items, indices.count);
}

static frit_value *scatter(frit_value *x, Values indices, frit_value *updates, bool adds) {
    return (adds ? frit_scatter_add : frit_scatter_set)(x, indices.items, indices.count, updates);
}

static frit_value *convolution(Builder *b, const Term *t) {
    frit_xla_convolving how = {AXES(2), AXES(3), AXES(4), .feature_groups = INT(6),
                               .batch_groups = INT(7)};
    windows(b, t[5], how.windows);
    return frit_xla_convolution(V(0), V(1), &how, TYPE(8));
}

static frit_value *reduce(Builder *b, const Term *t, bool has_windows) {
    frit_value *x = V(0);
    frit_value *initial = V(1);
    if (has_windows)
        frit_xla_reduce_window(&x, &initial, 1, WINDOWS(2), BODY(3, 2, 1));
    else
        frit_xla_reduce(&x, &initial, 1, AXES(2), BODY(3, 2, 1));
    return x;
}

/* The name, the number of terms, and the value. */
#define OPS(OP)                                                                                   \
    OP(constant, 3, constant(b, TYPE(0), SHAPE(1), t[2]))                                         \
    OP(iota, 3, frit_iota(b->graph, TYPE(0), SHAPE(1), INT(2)))                                   \
    OP(xla, 2, elementwise(b, text(b, t[0]), values(b, t[1]), true))                              \
    OP(frit, 2, elementwise(b, text(b, t[0]), values(b, t[1]), false))                            \
    OP(convert, 2, frit_xla_convert(V(0), TYPE(1)))                                               \
    OP(bitcast, 2, frit_xla_bitcast_convert(V(0), TYPE(1)))                                       \
    OP(checked, 4,                                                                                \
       checked(V(0), V(1), BOOL(2) ? FRIT_ERROR_INDEX : FRIT_ERROR_VALUE, text(b, t[3])))         \
    OP(reshape, 2, frit_reshape(V(0), SHAPE(1)))                                                  \
    OP(broadcast, 3, frit_xla_broadcast_in_dim(V(0), SHAPE(1), AXES(2)))                          \
    OP(transpose, 2, frit_permute_dims(V(0), AXES(1)))                                            \
    OP(reverse, 2, frit_flip(V(0), AXES(1)))                                                      \
    OP(pad, 5, pad(b, t))                                                                         \
    OP(concat, 2, concat(values(b, t[0]), INT(1)))                                                \
    OP(slice, 4, slice(V(0), SHAPE(1), SHAPE(2), SHAPE(3)))                                       \
    OP(dynamic_slice, 3, at_starts(b, V(0), values(b, t[1]), SHAPE(2), NULL))                     \
    OP(put_slice, 3, at_starts(b, V(0), values(b, t[1]), FRIT_SCALAR, V(2)))                      \
    OP(take, 3, frit_take(V(0), V(1), INT(2)))                                                    \
    OP(take_along_axis, 3, frit_take_along_axis(V(0), V(1), INT(2)))                              \
    OP(gather, 2, gather(V(0), values(b, t[1])))                                                  \
    OP(scatter, 4, scatter(V(0), values(b, t[1]), V(2), BOOL(3)))                                 \
    OP(dot, 7,                                                                                    \
       frit_xla_dot_general(                                                                      \
           V(0), V(1), &(frit_xla_contraction){{AXES(2), AXES(3)}, {AXES(4), AXES(5)}}, TYPE(6))) \
    OP(convolution, 9, convolution(b, t))                                                         \
    OP(reduce, 4, reduce(b, t, false))                                                            \
    OP(reduce_window, 4, reduce(b, t, true))                                                      \
    OP(select_and_scatter, 6,                                                                     \
       frit_xla_select_and_scatter(V(0), V(1), V(2), WINDOWS(3), BODY(4, 2, 1), BODY(5, 2, 1)))   \
    OP(argmax, 2, frit_argmax(V(0), AXES(1), false))                                              \
    OP(argmin, 2, frit_argmin(V(0), AXES(1), false))                                              \
    OP(cumulative_sum, 2, frit_cumulative_sum(V(0), INT(1), false))                               \
    OP(cumulative_product, 2, frit_cumulative_prod(V(0), INT(1), false))                          \
    OP(cumulative_max, 2, frit_cummax(V(0), INT(1)))                                              \
    OP(cumulative_min, 2, frit_cummin(V(0), INT(1)))                                              \
    OP(sort, 3, frit_sort(V(0), INT(1), BOOL(2)))                                                 \
    OP(argsort, 3, frit_argsort(V(0), INT(1), BOOL(2)))                                           \
    OP(fft, 3, frit_fft(V(0), SHAPE(1), AXES(2), FRIT_FFT_BACKWARD))                              \
    OP(ifft, 3, frit_ifft(V(0), SHAPE(1), AXES(2), FRIT_FFT_BACKWARD))                            \
    OP(rfft, 3, frit_rfft(V(0), SHAPE(1), AXES(2), FRIT_FFT_BACKWARD))                            \
    OP(irfft, 3, frit_irfft(V(0), SHAPE(1), AXES(2), FRIT_FFT_BACKWARD))                          \
    OP(cholesky, 1, frit_cholesky(V(0), false))                                                   \
    OP(determinant, 1, frit_det(V(0)))                                                            \
    OP(solve, 2, frit_solve(V(0), V(1)))                                                          \
    OP(triangular_solve, 4,                                                                       \
       frit_solve_triangular(V(0), V(1), BOOL(2) ? FRIT_TRANSPOSED : FRIT_AS_GIVEN, BOOL(3),      \
                             false))

#define DEFINE(name, arity, result)                                       \
    static void build_##name(Builder *b, const Term *t, Values results) { \
        give(b, results, (frit_value *[]){result}, 1);                    \
    }
OPS(DEFINE)

static void build_top_k(Builder *b, const Term *t, Values results) {
    frit_value *pair[2] = {0};
    pair[0] = frit_top_k(V(0), INT(1), -1, &pair[1]);
    give(b, results, pair, 2);
}

static void build_lu(Builder *b, const Term *t, Values results) {
    frit_lu_factors f = frit_lu_factor(V(0));
    give(b, results, (frit_value *[]){f.lu, f.permutation}, 2);
}

static void build_qr(Builder *b, const Term *t, Values results) {
    frit_qr_factors f = frit_qr(V(0), BOOL(1) ? FRIT_QR_COMPLETE : FRIT_QR_REDUCED);
    give(b, results, (frit_value *[]){f.q, f.r}, 2);
}

static void build_eigh(Builder *b, const Term *t, Values results) {
    frit_eigenpairs f = frit_eigh(V(0));
    give(b, results, (frit_value *[]){f.values, f.vectors}, 2);
}

static void build_svd(Builder *b, const Term *t, Values results) {
    frit_svd_factors f = frit_svd(V(0), BOOL(1));
    give(b, results, (frit_value *[]){f.u, f.s, f.vh}, 3);
}

/* A body, on these arguments. */
static void build_let(Builder *b, const Term *t, Values results) {
    Values arguments = values(b, t[0]);
    Values made = run_body(b, t[1], arguments.items, arguments.count);
    give(b, results, made.items, made.count);
}

static void build_while(Builder *b, const Term *t, Values results) {
    Values carry = values(b, t[0]);
    frit_xla_while(b->graph, carry.items, carry.count, BODY(1, carry.count, 1),
                   BODY(2, carry.count, carry.count));
    give(b, results, carry.items, carry.count);
}

static void build_cond(Builder *b, const Term *t, Values results) {
    frit_region *region = frit_cond_begin(V(0));
    Values first = run_body(b, t[1], NULL, 0);
    frit_cond_else(region, first.items, first.count);
    Values second = run_body(b, t[2], NULL, 0);
    frit_cond_end(region, second.items, second.count);
    give(b, results, second.items, second.count);
}

/* Its number, its arguments, and the {type, shape} of each result. */
static void build_callback(Builder *b, const Term *t, Values results) {
    void *number = (void *)(intptr_t)INT(0); /* NOLINT: it is only a number */
    Values arguments = values(b, t[1]);
    frit_host_array *like = allocate(b, (size_t)results.count, sizeof *like);
    if (!like || !require(b, length_of(b, t[2]) == results.count))
        return;
    Term list = t[2];
    Term head = 0;
    for (int i = 0; i < results.count && next(b, &list, &head); i++) {
        const Term *type = tuple(b, head, 2);
        if (type)
            like[i] = (frit_host_array){dtype(b, type[0]), shape(b, type[1]), NULL};
    }
    if (results.count)
        frit_pure_callback(b->graph, call_elixir, number, arguments.items, arguments.count, like,
                           results.items, results.count);
    else
        frit_debug_callback(b->graph, call_elixir, number, arguments.items, arguments.count);
}

#define ROW(name, arity, ...) {#name, arity, build_##name, 0},

static struct {
    const char *name;
    int arity;
    void (*build)(Builder *b, const Term *t, Values results);
    Term atom;
} ops[] = {OPS(ROW) ROW(top_k, 2, ) ROW(lu, 1, ) ROW(qr, 2, ) ROW(eigh, 1, ) ROW(svd, 2, )
               ROW(let, 2, ) ROW(while, 3, ) ROW(cond, 3, ) ROW(callback, 3, )};

enum { OP_COUNT = sizeof ops / sizeof *ops };

void plans_start(ErlNifEnv *env) {
    for (int i = 0; i < OP_COUNT; i++)
        ops[i].atom = enif_make_atom(env, ops[i].name);
}

/* An expression is the number of a slot, or {op, terms...}. */
static void build(Builder *b, Term expression, Values results) {
    const Term *parts = NULL;
    int count = 0;
    if (frit_graph_status(b->graph))
        return;
    if (!enif_get_tuple(b->env, expression, &count, &parts)) {
        give(b, results, slot(b, expression), 1);
    } else if (b->depth == MOST_DEPTH) {
        frit_graph_fail(b->graph, FRIT_ERROR_LIMIT, "loops and branches are nested too deeply");
    } else {
        int op = 0;
        while (op < OP_COUNT && (count != ops[op].arity + 1 || parts[0] != ops[op].atom))
            op++;
        b->depth++;
        if (require(b, op < OP_COUNT))
            ops[op].build(b, parts + 1, results);
        b->depth--;
    }
    for (int i = 0; i < results.count; i++)
        require(b, results.items[i]);
}

/* ---- Plans: {number of slots, [{type, shape}], body} ---- */

static const Term *begin(Builder *b, Term plan) {
    const Term *parts = tuple(b, plan, 3);
    int count = parts ? integer(b, parts[0]) : -1;
    if (!require(b, count >= 0 && count <= MOST_SLOTS))
        return NULL;
    b->slot_count = count;
    b->slots = new_values(b, count + 1).items; /* the last takes what a bad number would */
    return b->slots ? parts : NULL;
}

static void end(Builder *b) {
    for (Block *block = b->blocks, *following = NULL; block; block = following) {
        following = block->next;
        free(block);
    }
}

frit_graph *plan_to_graph(ErlNifEnv *env, Term plan) {
    Builder b = {env, frit_graph_new(), .depth = 0};
    const Term *parts = b.graph ? begin(&b, plan) : NULL;
    if (parts) {
        Values inputs = new_values(&b, length_of(&b, parts[1]));
        Term list = parts[1];
        Term head = 0;
        for (int i = 0; i < inputs.count && next(&b, &list, &head); i++) {
            const Term *type = tuple(&b, head, 2);
            if (type)
                inputs.items[i] = frit_input(b.graph, dtype(&b, type[0]), shape(&b, type[1]));
        }
        Values outputs = run_body(&b, parts[2], inputs.items, inputs.count);
        for (int i = 0; i < outputs.count; i++)
            frit_output(b.graph, outputs.items[i]);
    }
    end(&b);
    if (b.graph && !frit_graph_status(b.graph))
        return b.graph;
    frit_graph_free(b.graph);
    return NULL;
}

frit_value *plan_apply(ErlNifEnv *env, Term plan, frit_graph *graph, frit_value *const *operands,
                       int count) {
    Builder b = {env, graph, .depth = 0};
    const Term *parts = begin(&b, plan);
    Values outputs = parts ? run_body(&b, parts[2], operands, count) : (Values){0};
    frit_value *result = require(&b, outputs.count == 1) ? outputs.items[0] : NULL;
    end(&b);
    return result;
}
