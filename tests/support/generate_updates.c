/* A loop whose steps read and change small parts of arrays that have one long axis, through the
 * public ops. No choice depends on that axis's length, so nor should the cost of a step. */
#include "support/generator.h"

#include <frit/frit.h>

enum { STEPS = 5, MOST_ARRAYS = 2, LONGEST_RANGE = 3, DEEPEST = 2 };

typedef struct Updater {
    Generator g;
    int count; /* of the arrays, which have one type */
    int long_axis;
    Node *position;
    NodeVec reads; /* scalars from this version of an array or an earlier one */
} Updater;

static Node *traced_index(Updater *u, int64_t extent) {
    Graph *graph = u->g.graph;
    Node *index = frit_add(u->position, frit_int(graph, roll(u->g.dice, 0, 3)));
    index = frit_remainder(index, frit_int(graph, min64(extent, STEPS + 1)));
    return chance(u->g.dice, 15) ? frit_subtract(frit_int(graph, -1), index) : index;
}

static frit_subscript random_subscript(Updater *u, int64_t extent, bool is_long, bool *may_list) {
    Dice *dice = u->g.dice;
    int64_t start = roll(dice, 0, min64(extent, STEPS) - 1);
    int64_t step = roll(dice, 1, 2);
    int64_t stop = start + step * roll(dice, 1, LONGEST_RANGE);
    switch (roll(dice, 0, is_long ? 5 : 9)) {
    case 0:
        return (frit_subscript){FRIT_SUBSCRIPT_POSITION, .position = step > 1 ? -1 - start : start};
    case 1:
        return (frit_subscript){FRIT_SUBSCRIPT_RANGE, .range = {start, stop, step}};
    case 2:
        if (*may_list) {
            *may_list = false;
            Node *list[] = {traced_index(u, extent), NULL};
            list[1] = traced_index(u, extent);
            return (frit_subscript){FRIT_SUBSCRIPT_ARRAY, .array = frit_stack(list, 2, 0)};
        }
        return (frit_subscript){FRIT_SUBSCRIPT_RANGE, .range = {stop, start, -step}};
    case 3:
    case 4:
    case 5:
        return (frit_subscript){FRIT_SUBSCRIPT_ARRAY, .array = traced_index(u, extent)};
    default:
        return (frit_subscript){FRIT_SUBSCRIPT_RANGE, .range = {0, INT64_MAX, 1}};
    }
}

static void choose_part(Updater *u, const Node *x, bool may_list, frit_subscript *subscripts) {
    for (int axis = 0; axis < node_rank(x); axis++)
        subscripts[axis] =
            random_subscript(u, x->type.shape.dims[axis], axis == u->long_axis, &may_list);
}

static Node *any_read(Updater *u) {
    return chance(u->g.dice, 50) ? u->reads.items[u->reads.count - 1]
                                 : u->reads.items[roll(u->g.dice, 0, u->reads.count - 1)];
}

static void read_part(Updater *u, Node *x) {
    frit_subscript subscripts[FRIT_MAX_RANK];
    choose_part(u, x, true, subscripts);
    Node *total = frit_sum(frit_index(x, subscripts, node_rank(x)), FRIT_ALL_AXES, false);
    if (chance(u->g.dice, 50))
        total = frit_subtract(total, any_read(u));
    (void)VEC_PUSH(test_arena(), u->reads, total);
}

/* The new values come from earlier reads, and often from the same part of `source`. */
static Node *change_part(Updater *u, Node *x, Node *source) {
    frit_change change = (frit_change)roll(u->g.dice, FRIT_CHANGE_SET, FRIT_CHANGE_ADD);
    if (chance(u->g.dice, 20))
        change = FRIT_CHANGE_MAX;
    frit_subscript subscripts[FRIT_MAX_RANK];
    choose_part(u, x, change != FRIT_CHANGE_MAX, subscripts);
    Node *values = any_read(u);
    if (chance(u->g.dice, 60))
        values = frit_subtract(frit_index(source, subscripts, node_rank(x)), values);
    return frit_index_change(x, subscripts, node_rank(x), change, values);
}

static void add_actions(Updater *u, Node **arrays, int count, int depth);

/* Either branch, or both, may leave the arrays alone. */
static void add_cond(Updater *u, Node **arrays, int depth) {
    Dice *dice = u->g.dice;
    Node *tested = chance(dice, 50) ? any_read(u) : traced_index(u, 3);
    frit_region *cond = frit_cond_begin(frit_less(tested, frit_int(u->g.graph, 1)));
    int read_count = u->reads.count;
    Node *first[MOST_ARRAYS] = {arrays[0], arrays[1]};
    add_actions(u, first, chance(dice, 40) ? 0 : roll(dice, 1, 3), depth + 1);
    u->reads.count = read_count;
    frit_cond_else(cond, first, u->count);
    add_actions(u, arrays, chance(dice, 40) ? 0 : roll(dice, 1, 3), depth + 1);
    u->reads.count = read_count;
    frit_cond_end(cond, arrays, u->count);
}

static void add_inner_loop(Updater *u, Node **arrays, int depth) {
    Updater inner = *u;
    frit_region *scan = frit_scan_begin(u->g.graph, 2, false, arrays, u->count);
    inner.position = frit_add(u->position, frit_loop_position(scan));
    add_actions(&inner, arrays, roll(u->g.dice, 1, 3), depth + 1);
    frit_scan_end(scan, arrays, NULL, 0);
}

static void add_actions(Updater *u, Node **arrays, int count, int depth) {
    for (int i = 0; i < count; i++) {
        Node **x = &arrays[roll(u->g.dice, 0, u->count - 1)];
        Node *before = *x;
        int kind = roll(u->g.dice, 0, depth < DEEPEST ? 10 : 7);
        if (kind < 3)
            read_part(u, *x);
        else if (kind < 8)
            *x = change_part(u, *x, arrays[roll(u->g.dice, 0, u->count - 1)]);
        else if (kind < 10)
            add_cond(u, arrays, depth);
        else
            add_inner_loop(u, arrays, depth);
        require_sound_graph(&u->g);
        if (chance(u->g.dice, 20))
            read_part(u, before);
    }
}

static Type choose_type(Updater *u, frit_dtype dtype, int64_t length) {
    static const int extents[] = {1, 2, 3, 5, 8};
    Type type = {dtype, {roll(u->g.dice, 1, 3), {0}}};
    u->long_axis = roll(u->g.dice, 0, type.shape.rank - 1);
    for (int axis = 0; axis < type.shape.rank; axis++)
        type.shape.dims[axis] = axis == u->long_axis ? length : ONE_OF(u->g.dice, extents);
    return type;
}

Reference generate_updates(uint64_t seed, int64_t length) {
    Reference reference = {.graph = frit_graph_new()};
    Graph *graph = reference.graph;
    Dice dice = {hash_mix(FAMILY_COUNT, seed)};
    Dice contents = {roll_bits(&dice)};
    Updater u = {{&dice, &reference, graph, .seed = seed}, .count = roll(&dice, 1, MOST_ARRAYS)};
    bool has_gradient = chance(&dice, 40);
    Type type = choose_type(&u, has_gradient ? FRIT_FLOAT64 : FRIT_INT32, length);
    Generator filler = {.dice = &contents, .whole_numbers = true};

    /* The arrays, and then a total of what is read. */
    Node *first[MOST_ARRAYS + 1] = {0};
    Node *carry[MOST_ARRAYS + 1] = {0};
    for (int i = 0; i <= u.count; i++) {
        Array array = random_array(&filler, i < u.count ? type : (Type){.dtype = type.dtype});
        first[i] = carry[i] = reference_input(&reference, array);
    }
    frit_region *scan = frit_scan_begin(graph, STEPS, false, carry, u.count + 1);
    u.position = frit_loop_position(scan);
    (void)VEC_PUSH(test_arena(), u.reads, carry[u.count]);
    add_actions(&u, carry, roll(&dice, 1, 7), 0);
    Node *total = any_read(&u);
    carry[u.count] = frit_astype(frit_add(total, any_read(&u)), type.dtype);
    frit_scan_end(scan, carry, NULL, 0);
    for (int i = 0; i <= u.count; i++)
        frit_output(graph, carry[i]);

    if (has_gradient) {
        Node *loss = frit_add(frit_sum(carry[0], FRIT_ALL_AXES, false), carry[u.count]);
        frit_grad(loss, first, u.count, carry);
        for (int i = 0; i < u.count; i++)
            frit_output(graph, carry[i]);
    }
    require_sound_graph(&u.g);
    return reference;
}
