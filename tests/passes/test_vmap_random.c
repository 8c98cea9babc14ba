/* vmap of whole random graphs, against a copy of the graph for each lane, and compiled against
 * interpreted. FRIT_TEST_SEED and FRIT_TEST_COUNT choose the graphs. */
#include "ir/graph/build.h"
#include "ir/graph/region.h"
#include "support/dice.h"
#include "support/generate.h"
#include "support/harness.h"

#include <criterion/criterion.h>
#include <frit/frit.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LANES = 5 };

/* The elements in another order. A scalar, which may be a bound or a condition, changes a little.
 */
static Array vary(Dice *dice, const Array *array) {
    Array varied = array_new(array->type);
    int64_t count = array_elements(array);
    int64_t shift = roll(dice, 0, 7);
    for (int64_t i = 0; i < count; i++)
        array_set(&varied, i, array_get(array, (i + shift) % count));
    if (!array->type.shape.rank && fabs(array_number(array, 0)) < 100)
        array_set_number(&varied, 0, fabs(array_number(array, 0) - (double)(shift % 2)));
    return varied;
}

static bool passes_checks(Reference *reference, int first) {
    const NodeVec *checks = &reference->graph->effects;
    bool passes = true;
    for (int i = first; i < checks->count; i++)
        passes &= array_get(&reference_value(reference, checks->items[i]->operands[0])->value, 0);
    return passes;
}

static Node **inline_results(Graph *graph, const Graph *source, NodeVec results, Node **inputs) {
    Node **copies = graph_inline(test_arena(), graph, source, inputs);
    Node **values = NEW_ARRAY(test_arena(), Node *, results.count);
    for (int i = 0; i < results.count; i++)
        values[i] = frit_astype(copies[results.items[i]->id], results.items[i]->type.dtype);
    return values;
}

static void expect_lane(uint64_t seed, Reference *reference, Node *all, int lane, Node *one) {
    const Expected *actual = reference_value(reference, all);
    const Expected *expected = reference_value(reference, one);
    for (int64_t i = 0, count = array_elements(&expected->value); i < count; i++) {
        int64_t at = lane * count + i;
        if (!expected_allows(expected, i, array_get(&actual->value, at)) &&
            array_number(&actual->value, at) != array_number(&expected->value, i))
            cr_assert_fail("seed %" PRIu64 ", lane %d, element %d: %.9g, not %.9g", seed, lane,
                           (int)i, array_number(&actual->value, at),
                           array_number(&expected->value, i));
    }
}

/* The gradients by every float input, where the loops have the bounds that they need. */
static void output_gradients(Graph *graph, Node *y) {
    NodeVec xs = {0};
    VEC_EACH (input, graph->inputs)
        if (node_is_inexact(input->node))
            (void)VEC_PUSH(test_arena(), xs, input->node);
    if (!node_is_inexact(y) || !xs.count)
        return;
    frit_vjp(&y, &y, 1, xs.items, xs.count, xs.items);
    if (graph->status &&
        (strstr(graph->error, "needs a bound") || strstr(graph->error, "closes over")))
        cr_assert(frit_graph_take_error(graph));
    else
        VEC_EACH (gradient, xs)
            frit_output(graph, *gradient);
}

/* With free barriers, every loop whose lanes are independent is compiled for blocks of them. */
static void expect_compiled(uint64_t seed, Reference *reference, Node **mapped, int count) {
    for (int i = 0; i < count; i++)
        frit_output(reference->graph, mapped[i]);
    if (count && seed % 2)
        output_gradients(reference->graph, mapped[seed / 2 % (uint64_t)count]);
    Configuration configuration = {.threads = 1 + (int)(seed % 3), .free_barriers = true};
    const char *fault = find_fault(reference, &configuration);
    cr_assert_null(fault, "seed %" PRIu64 ": %s", seed, fault);
}

/* False if there is no room for an axis of lanes. */
static bool compare(uint64_t seed, const Reference *source, Reference *reference, bool compiles) {
    Dice dice = {hash_mix(1, seed)};
    int lanes = roll(&dice, 2, MOST_LANES);
    int count = source->inputs.count;
    Node **inputs[MOST_LANES + 1]; /* of each lane, and then of them all */
    for (int lane = 0; lane <= lanes; lane++)
        inputs[lane] = NEW_ARRAY(test_arena(), Node *, count);
    int *axes = NEW_ARRAY(test_arena(), int, count);
    for (int i = 0; i < count; i++) {
        const Array *given = &source->inputs.items[i];
        bool is_mapped = given->type.shape.rank < FRIT_MAX_RANK && chance(&dice, 50);
        Node *parts[MOST_LANES] = {reference_input(reference, *given)};
        for (int lane = 1; lane < lanes; lane++)
            parts[lane] = is_mapped ? reference_input(reference, vary(&dice, given)) : parts[0];
        for (int lane = 0; lane < lanes; lane++)
            inputs[lane][i] = parts[lane];
        axes[i] = is_mapped ? roll(&dice, 0, given->type.shape.rank) : FRIT_UNMAPPED;
        inputs[lanes][i] = is_mapped ? frit_stack(parts, lanes, axes[i]) : parts[0];
    }

    Graph *graph = reference->graph;
    NodeVec results = results_of(source->graph);
    Node **values[MOST_LANES];
    for (int lane = 0; lane < lanes; lane++)
        values[lane] = inline_results(graph, source->graph, results, inputs[lane]);
    bool passes = passes_checks(reference, 0);
    int first_check = graph->effects.count;
    frit_region *map = frit_vmap_begin(graph, lanes, inputs[lanes], axes, count);
    Node **mapped = inline_results(graph, source->graph, results, inputs[lanes]);
    frit_vmap_end(map, mapped, NULL, results.count);
    if (graph->status && strstr(graph->error, "an axis for the lanes"))
        return false;
    cr_assert(!graph->status && !graph_verify(graph), "seed %" PRIu64 ": %s", seed,
              frit_last_error());
    cr_assert_eq(passes_checks(reference, first_check), passes, "seed %" PRIu64, seed);
    for (int i = 0; passes && i < results.count; i++)
        for (int lane = 0; lane < lanes; lane++)
            expect_lane(seed, reference, mapped[i], lane, values[lane][i]);
    if (compiles)
        expect_compiled(seed, reference, mapped, results.count);
    return true;
}

static void run_seeds(uint64_t quick_count, bool compiles) {
    uint64_t first = test_setting("FRIT_TEST_SEED", 0);
    uint64_t count = test_setting("FRIT_TEST_COUNT", quick_count);
    uint64_t compared = 0;
    for (uint64_t seed = first; seed < first + count; seed++) {
        Reference source = generate_graph_with_loops((Family)(seed % FAMILY_COUNT), seed);
        Reference reference = {.graph = frit_graph_new(),
                               .flush_subnormals = source.flush_subnormals};
        compared += compare(seed, &source, &reference, compiles);
        frit_graph_free(reference.graph);
        frit_graph_free(source.graph);
        arena_free(test_arena());
    }
    cr_expect_geq(compared, count / 2);
}

Test(vmap_random, matches_a_copy_for_each_lane) {
    run_seeds(100, false);
}

Test(vmap_random, compiles_in_blocks_of_lanes) {
    run_seeds(30, true);
}
