/* The generator's driver: sets a graph's character, takes steps, and chooses the results. */
#include "support/device.h"
#include "support/generator.h"

#include <criterion/criterion.h>

/* How often each family takes each step, in the order of Family. */
static const struct {
    Step step;
    int weights[FAMILY_COUNT];
} steps[] = {
    {step_unary, {14, 4, 4, 6, 4, 10}},   {step_binary, {26, 14, 16, 20, 14, 30}},
    {step_convert, {8, 3, 4, 4, 2, 3}},   {step_mark, {3, 2, 2, 2, 2, 2}},
    {step_view, {16, 45, 14, 16, 14, 8}}, {step_pad, {4, 14, 4, 3, 3, 2}},
    {step_concat, {4, 12, 4, 3, 3, 2}},   {step_gather, {4, 2, 20, 2, 2, 4}},
    {step_scatter, {4, 1, 20, 1, 1, 2}},  {step_reduce, {9, 4, 5, 42, 8, 25}},
    {step_dot, {6, 2, 2, 3, 45, 10}},     {step_check, {2, 1, 6, 1, 1, 4}},
    {step_window, {3, 10, 2, 6, 3, 2}},   {step_convolve, {2, 1, 1, 1, 22, 2}},
    {step_sweep, {4, 2, 2, 24, 3, 8}},    {step_sort, {2, 1, 5, 2, 1, 2}},
    {step_scan, {2, 1, 2, 6, 1, 2}},      {step_solve, {1, 0, 1, 1, 5, 1}},
    {step_factor, {2, 1, 1, 1, 4, 2}},    {step_fft, {2, 2, 1, 3, 1, 1}},
};

static Step random_step(Generator *g) {
    if (g->has_loops && chance(g->dice, 35))
        return chance(g->dice, 60) ? step_control : step_transform;
    if (g->graph->scope && chance(g->dice, 5))
        return step_check;
    for (;;) {
        int i = roll(g->dice, 0, COUNT_OF(steps) - 1);
        if (chance(g->dice, steps[i].weights[g->family]))
            return steps[i].step;
    }
}

static void choose_character(Generator *g) {
    static const int small[] = {1, 2, 3, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 16, 17};
    static const int medium[] = {19, 23, 24, 31, 32, 33, 37, 48, 50, 63, 64, 65, 67, 97};
    static const int large[] = {100, 127, 128, 129, 200, 257, 384, 509, 1000, 1024, 2053, 4099};
    static const frit_dtype floats[] = {FRIT_FLOAT32, FRIT_FLOAT32, FRIT_FLOAT64};
    Family family = g->family;
    int scale = roll(g->dice, family == FAMILY_DOTS ? 2 : 0, family == FAMILY_DOTS ? 14 : 9);
    g->max_elements = scale < 3 ? 600 : scale < 7 ? 6000 : 40000;
    g->extents[0] = ONE_OF(g->dice, small);
    g->extents[1] = scale < 5 ? ONE_OF(g->dice, small) : ONE_OF(g->dice, medium);
    g->extents[2] = scale < 2 ? ONE_OF(g->dice, small) : ONE_OF(g->dice, medium);
    g->extents[3] = scale < 7 ? roll(g->dice, 1, 40) : ONE_OF(g->dice, large);
    if (scale > 11) {
        g->extents[2] = ONE_OF(g->dice, large);
        g->max_elements = 150000;
    }
    g->dtype = chance(g->dice, 70) ? ONE_OF(g->dice, floats)
                                   : (frit_dtype)roll(g->dice, 0, DTYPE_COUNT - 1);
    g->whole_numbers = chance(g->dice, 55);
    g->extremes = chance(g->dice, 25);
    g->reference->flush_subnormals = !chance(g->dice, 75) && !test_device_is_gpu();
    if (g->has_loops) {
        g->max_elements /= 10;
        g->bounds_loops = chance(g->dice, 60);
    }
}

static void add_source(Generator *g) {
    static const int ranks[] = {0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 6, 7, 8};
    Type type = {.dtype = random_dtype(g, KIND_ANY)};
    int rank = g->family == FAMILY_DOTS && chance(g->dice, 60) ? 2 : ONE_OF(g->dice, ranks);
    type.shape = random_shape(g, rank, g->max_elements);
    (void)VEC_PUSH(test_arena(), g->pool, reference_input(g->reference, random_array(g, type)));
}

static void add_output(Generator *g, Node *value) {
    (void)VEC_PUSH(&g->graph->arena, g->graph->outputs, value);
}

/* Makes outputs of most values that nothing needs yet, and of a few others of any kind. */
static void choose_outputs(Generator *g) {
    for (int i = g->pool.count - 1; i >= 0; i--) {
        Node *value = g->pool.items[i];
        if (!graph_count_uses(test_arena(), g->graph)[value->id] && chance(g->dice, 90))
            add_output(g, value);
    }
    while (!g->graph->outputs.count || chance(g->dice, 25))
        add_output(g, pick_value(g));
    if (chance(g->dice, 10))
        add_output(g, value_of_type(g, pick_value(g)->type));
}

/* Moves each element along an axis, or to the mirror position. */
static Node *displace(Generator *g, Node *x) {
    if (!node_rank(x) || !node_elements(x))
        return x;
    int axis = roll(g->dice, 0, node_rank(x) - 1);
    Spacing from = {{0}, {1, 1, 1, 1, 1, 1, 1, 1}};
    Spacing to = from;
    Shape shape = x->type.shape;
    if (chance(g->dice, 40)) {
        from.start[axis] = shape.dims[axis] - 1;
        from.step[axis] = -1;
        return build_slice(x, &from, shape);
    }
    shape.dims[axis]--;
    (chance(g->dice, 50) ? &from : &to)->start[axis] = 1;
    return build_pad(build_slice(x, &from, shape), build_scalar(g->graph, x->type.dtype, 0), &to,
                     x->type.shape);
}

Node *replacement_for(Generator *g, Node *x) {
    Node *value = NULL;
    switch (roll(g->dice, 0, g->has_loops && !g->graph->scope ? 7 : 5)) {
    case 0:
        value = displace(g, x);
        break;
    case 1:
        value = step_binary(g, displace(g, x));
        break;
    case 2:
        value = step_binary(g, x);
        break;
    case 3:
        value = step_scatter(g, x);
        break;
    case 4:
        value = chance(g->dice, 50) ? step_dot(g, x) : step_view(g, x);
        break;
    case 5:
        value = chance(g->dice, 50) ? step_sweep(g, x) : NULL;
        break;
    case 6:
    case 7:
        step_control(g, x);
        value = g->pool.items[g->pool.count - 1];
        break;
    default:
        break;
    }
    if (value && node_elements(value) == node_elements(x))
        return build_reshape(cast_value(value, x->type.dtype), x->type.shape);
    return value_of_type(g, x->type);
}

static void replace_input(Generator *g, Node *x, Node *value) {
    if (chance(g->dice, 50)) {
        g->graph->inputs.items[x->input.position].update = value;
    } else {
        frit_donate(x);
        add_output(g, value);
    }
}

static void replace_inputs(Generator *g, int percent) {
    int count = g->graph->inputs.count;
    for (int i = 0; i < count && i < 12; i++) {
        GraphInput input = g->graph->inputs.items[i];
        if (input.donated || input.update || !chance(g->dice, percent))
            continue;
        if (chance(g->dice, 10)) {
            frit_donate(input.node);
        } else if (chance(g->dice, 15)) {
            Node *twin = reference_input(g->reference, random_array(g, input.node->type));
            replace_input(g, input.node, twin);
            replace_input(g, twin, input.node);
        } else {
            Node *value = replacement_for(g, input.node);
            replace_input(g, input.node, value);
            /* The old contents are read once the new ones are known. */
            if (chance(g->dice, 25))
                add_output(
                    g, build_binary(OP_MAX, real_part(displace(g, value)), real_part(input.node)));
        }
    }
}

void require_sound_graph(const Generator *g) {
    if (frit_graph_status(g->graph))
        cr_assert_fail("seed %llu gave a bad graph: %s", (unsigned long long)g->seed,
                       frit_last_error());
}

void take_steps(Generator *g, int count) {
    for (int i = 0; i < count; i++) {
        if (!g->pool.count || chance(g->dice, 6))
            add_source(g);
        Step step = random_step(g);
        offer_value(g, step(g, pick_value(g)));
        require_sound_graph(g);
    }
}

/* At least one construct, and often a gradient through it. */
static void take_steps_with_loops(Generator *g) {
    take_steps(g, roll(g->dice, 1, 3));
    step_control(g, pick_value(g));
    take_steps(g, roll(g->dice, 0, 2));
    if (g->bounds_loops)
        offer_value(g, step_gradient(g, pick_value(g)));
}

static Reference generate(Family family, uint64_t seed, bool has_loops, bool is_for_gpu) {
    Reference reference = {.graph = frit_graph_new()};
    Dice dice = {hash_mix(hash_mix(has_loops, family), seed)};
    Generator g = {.dice = &dice,
                   .reference = &reference,
                   .graph = reference.graph,
                   .family = family,
                   .seed = seed,
                   .has_loops = has_loops,
                   .is_for_gpu = is_for_gpu,
                   .repeats = 1};
    choose_character(&g);
    if (has_loops) {
        take_steps_with_loops(&g);
        if (chance(&dice, 40))
            replace_inputs(&g, 50);
    } else if (family == FAMILY_TRAINING) {
        generate_training_step(&g);
        take_steps(&g, chance(&dice, 35) ? roll(&dice, 1, 4) : 0);
    } else {
        take_steps(&g, chance(&dice, 10) ? roll(&dice, 15, 50) : roll(&dice, 1, 12));
        if (chance(&dice, family == FAMILY_INDEXING ? 70 : 40))
            replace_inputs(&g, 50);
    }
    choose_outputs(&g);
    if (!g.graph->status && graph_verify(g.graph))
        graph_adopt_failure(g.graph);
    require_sound_graph(&g);
    return reference;
}

Reference generate_graph(Family family, uint64_t seed) {
    return generate(family, seed, false, test_device_is_gpu());
}

Reference generate_graph_for_gpu(Family family, uint64_t seed) {
    return generate(family, seed, false, true);
}

Reference generate_graph_with_loops(Family family, uint64_t seed) {
    return generate(family, seed, true, test_device_is_gpu());
}
