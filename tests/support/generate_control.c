/* The generator's loops, conditionals and checkpoints. Their bodies are made of its other steps,
 * which see the values of a loop's first step. */
#include "support/generator.h"

#include <frit/frit.h>

enum {
    MOST_VALUES = 5, /* in a list of carries, outputs or results */
    DEEPEST = 4,
    MOST_WORK = 40000, /* elements of a value, over all the steps of the loops around it */
};

/* A region being traced, and what to restore after it. */
typedef struct Body {
    Generator *g;
    int pool_count;
    int64_t repeats;
    frit_region *region;
    Node *position;
    int count;
    Node *initial[MOST_VALUES];
    Node *current[MOST_VALUES];
    Node *carry[MOST_VALUES + 1]; /* a while loop counts its steps in one more */
} Body;

static Node *integer(Generator *g, int64_t value) {
    return build_scalar(g->graph, FRIT_INT64, (Scalar)value);
}

/* A scalar that the compiler may or may not know. */
static Node *scalar(Generator *g, frit_dtype dtype, int64_t value, int percent_known) {
    if (chance(g->dice, percent_known))
        return build_scalar(g->graph, dtype, scalar_from_int(dtype, value));
    Array array = array_new((Type){.dtype = dtype});
    array_set(&array, 0, scalar_from_int(dtype, value));
    return reference_input(g->reference, array);
}

static Node *random_condition(Generator *g, int percent_true) {
    Node *x = real_part(pick_value(g));
    if (!node_elements(x) || chance(g->dice, 50))
        return scalar(g, FRIT_BOOL, chance(g->dice, percent_true), 20);
    Type type = {.dtype = x->type.dtype};
    Node *first = fit_value(x, type);
    Node *other = value_of_type(g, type);
    return build_binary(chance(g->dice, 100 - percent_true) ? OP_LE : OP_NE, first, other);
}

static int random_trips(Generator *g) {
    static const int trips[] = {0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 7, 16, 33};
    int wanted = ONE_OF(g->dice, trips);
    return (int)min64(wanted, max64(2, MOST_WORK / g->max_elements / g->repeats));
}

/* Carries are often of one type, or even one value, so that they can change places. */
static Body new_body(Generator *g, Node *x, int count) {
    Body body = {.g = g, .pool_count = g->pool.count, .repeats = g->repeats, .count = count};
    for (int i = 0; i < count; i++) {
        int kind = i ? roll(g->dice, 0, 19) : 0;
        Node *value = x;
        if (kind == 19)
            value = value_of_type(g, (Type){g->dtype, FRIT_SHAPE(2, 0)});
        else if (kind > 2)
            value = kind < 12 ? value_of_type(g, x->type) : pick_value(g);
        body.carry[i] = body.initial[i] = without_weakness(value);
    }
    return body;
}

static void enter_loop(Body *body, frit_region *region, int trips) {
    Generator *g = body->g;
    body->region = region;
    body->position = frit_loop_position(region);
    g->repeats *= max64(1, trips);
    if (chance(g->dice, 30))
        (void)VEC_PUSH(test_arena(), g->pool, body->position);
    for (int i = body->count - 1; i >= 0; i--) {
        body->current[i] = body->carry[i];
        reference_assume(g->reference, body->current[i],
                         reference_value(g->reference, body->initial[i]));
        (void)VEC_PUSH(test_arena(), g->pool, body->current[i]);
    }
}

/* `x`, changed by the latest value, so that the work of the body is needed. */
static Node *mixed_with_latest(Generator *g, Node *x) {
    Node *latest = g->pool.items[g->pool.count - 1];
    if (!node_elements(latest))
        return x;
    Op op = x->type.dtype == FRIT_BOOL ? OP_XOR : chance(g->dice, 70) ? OP_ADD : OP_MUL;
    return build_binary(op, x, fit_value(latest, x->type));
}

/* Changes the entry at the step's position, from itself or from the one before it. */
static Node *with_entry_changed(const Body *body, Node *x) {
    Generator *g = body->g;
    if (!node_rank(x))
        return x;
    Node *source = build_binary(OP_SUB, body->position, integer(g, roll(g->dice, 0, 1)));
    Node *entry = mixed_with_latest(g, build_gather(x, &source, 1));
    Op combine = x->type.dtype != FRIT_BOOL && chance(g->dice, 40) ? OP_ADD : OP_SELECT;
    return build_scatter(combine, x, entry, &body->position, 1);
}

static Node *next_value(const Body *body, int i) {
    Generator *g = body->g;
    Node *x = body->current[i];
    Node *other = body->current[roll(g->dice, 0, body->count - 1)];
    Node *earlier = i ? body->carry[i - 1] : body->initial[0];
    switch (roll(g->dice, 0, 13)) {
    case 0:
        return chance(g->dice, 50) ? x : step_mark(g, x);
    case 1:
    case 2:
        return type_equal(&other->type, &x->type) ? other : value_of_type(g, x->type);
    case 3:
        return type_equal(&earlier->type, &x->type) ? earlier : body->initial[i];
    case 4:
        return value_of_type(g, x->type);
    case 5:
    case 6:
        return with_entry_changed(body, x);
    case 7:
    case 8:
    case 9:
        return replacement_for(g, x);
    default:
        return mixed_with_latest(g, x);
    }
}

static void fill_body(Body *body) {
    Generator *g = body->g;
    take_steps(g, roll(g->dice, 0, 4));
    for (int i = 0; i < body->count; i++) {
        body->carry[i] = without_weakness(next_value(body, i));
        if (chance(g->dice, 30))
            (void)VEC_PUSH(test_arena(), g->pool, body->carry[i]);
    }
}

static void leave_region(const Body *body) {
    body->g->pool.count = body->pool_count;
    body->g->repeats = body->repeats;
}

/* Some are left out, and so are dead. */
static void offer_results(Generator *g, Node *const *results, int count) {
    require_sound_graph(g);
    for (int i = count - 1; i >= 0; i--)
        if (chance(g->dice, i ? 70 : 95))
            offer_value(g, results[i]);
}

static void add_scanned_element(const Body *body, int length) {
    Generator *g = body->g;
    Type type = pick_value(g)->type;
    if (type.shape.rank == FRIT_MAX_RANK)
        return;
    type.shape = with_axis(type.shape, 0, length);
    int pool_count = g->pool.count;
    g->pool.count = body->pool_count;
    Node *xs = value_of_type(g, type);
    g->pool.count = pool_count;
    offer_value(g, frit_scan_element(body->region, xs));
}

static Node *scanned_output(const Body *body) {
    Generator *g = body->g;
    int kind = roll(g->dice, body->count ? 0 : 2, 5);
    Node *y = NULL;
    if (kind < 2)
        y = (kind ? body->carry : body->current)[roll(g->dice, 0, body->count - 1)];
    else
        y = kind == 2 ? value_of_type(g, pick_value(g)->type) : pick_value(g);
    return node_rank(y) < FRIT_MAX_RANK ? without_weakness(y) : body->position;
}

static void add_scan(Generator *g, Node *x) {
    Body body = new_body(g, x, chance(g->dice, 10) ? 0 : roll(g->dice, 1, MOST_VALUES));
    int length = random_trips(g);
    bool reverse = chance(g->dice, 35);
    enter_loop(&body, frit_scan_begin(g->graph, length, reverse, body.carry, body.count), length);
    while (chance(g->dice, 45))
        add_scanned_element(&body, length);
    fill_body(&body);
    Node *ys[MOST_VALUES];
    int y_count = roll(g->dice, !body.count, 3);
    for (int i = 0; i < y_count; i++)
        ys[i] = scanned_output(&body);
    frit_scan_end(body.region, body.carry, ys, y_count);
    leave_region(&body);
    offer_results(g, body.carry, body.count);
    offer_results(g, ys, y_count);
}

static void add_for(Generator *g, Node *x) {
    Body body = new_body(g, x, roll(g->dice, 1, 3));
    int trips = random_trips(g);
    int first = roll(g->dice, -1, 2);
    int percent_known = g->bounds_loops ? 100 : 40;
    Node *lower = scalar(g, FRIT_INT32, first, percent_known);
    Node *upper = scalar(g, FRIT_INT64, trips ? first + trips : -1, percent_known);
    enter_loop(&body, frit_for_begin(lower, upper, body.carry, body.count), trips);
    fill_body(&body);
    frit_for_end(body.region, body.carry);
    leave_region(&body);
    offer_results(g, body.carry, body.count);
}

/* It stops when its data say so, and at the latest after a number of steps that is an input. */
static void add_while(Generator *g, Node *x) {
    Body body = new_body(g, x, roll(g->dice, 1, MOST_VALUES));
    int trips = random_trips(g);
    int64_t max_steps = max64(0, trips + (chance(g->dice, 6) ? -1 : roll(g->dice, 0, 3)));
    if (!g->bounds_loops && chance(g->dice, 60))
        max_steps = FRIT_UNBOUNDED;
    Node **left = &body.carry[body.count];
    *left = scalar(g, FRIT_INT64, trips, 20);
    Node *running = build_binary(OP_LT, integer(g, 0), *left);
    enter_loop(&body, frit_while_begin(running, max_steps, body.carry, body.count + 1), trips);
    fill_body(&body);
    *left = build_binary(OP_SUB, *left, integer(g, 1));
    running = build_binary(OP_LT, integer(g, 0), *left);
    if (chance(g->dice, 50))
        running = build_binary(OP_AND, running, random_condition(g, 80));
    frit_while_end(body.region, running, body.carry);
    leave_region(&body);
    offer_results(g, body.carry, body.count + 1);
}

/* The body of a region of one step, whose results are like its `initial` values. */
static void fill_branch(Body *body) {
    body->position = integer(body->g, 0);
    for (int i = body->count - 1; i >= 0; i--) {
        body->current[i] = body->initial[i];
        (void)VEC_PUSH(test_arena(), body->g->pool, body->current[i]);
    }
    fill_body(body);
    leave_region(body);
}

static void add_cond(Generator *g, Node *x) {
    Body body = new_body(g, x, chance(g->dice, 5) ? 0 : roll(g->dice, 1, 3));
    frit_region *cond = frit_cond_begin(random_condition(g, 50));
    fill_branch(&body);
    frit_cond_else(cond, body.carry, body.count);
    require_sound_graph(g);
    fill_branch(&body);
    frit_cond_end(cond, body.carry, body.count);
    offer_results(g, body.carry, body.count);
}

static void add_checkpoint(Generator *g, Node *x) {
    Body body = new_body(g, x, roll(g->dice, 1, 3));
    frit_region *checkpoint = frit_checkpoint_begin(g->graph);
    fill_branch(&body);
    frit_checkpoint_end(checkpoint, body.carry, body.count);
    offer_results(g, body.carry, body.count);
}

Node *step_control(Generator *g, Node *x) {
    static void (*const kinds[])(Generator *g, Node *x) = {add_scan, add_scan,  add_scan,
                                                           add_for,  add_while, add_while,
                                                           add_cond, add_cond,  add_checkpoint};
    if (!g->graph->scope || g->graph->scope->depth < DEEPEST)
        ONE_OF(g->dice, kinds)(g, x);
    return NULL;
}
