/* Gradients through random loops, against those of the same steps written out one by one.
 *
 * FRIT_TEST_SEED and FRIT_TEST_COUNT choose the graphs. About one in 2,000 differs innocently,
 * because huge terms cancel. */
#include "ir/graph/formula.h"
#include "ir/graph/region.h"
#include "passes/autodiff/autodiff.h"
#include "support/generate.h"

#include <criterion/criterion.h>
#include <frit/frit.h>
#include <string.h>

/* A loop's values, written out: by position, and for each step those of its body by id. */
typedef struct Unrolled {
    Node **state;
    VEC(Node **) steps;
} Unrolled;

static Node **unroll_graph(Reference *reference, const Graph *graph, Node *const *inputs);

static int64_t scalar_of(Reference *reference, const Node *node) {
    return (int64_t)array_get(&reference_value(reference, node)->value, 0);
}

static Unrolled unroll_loop(Reference *reference, const Node *loop, Node **operands) {
    const Graph *body = loop->loop.body;
    int64_t bound = scalar_of(reference, operands[LOOP_COUNTER]);
    Unrolled unrolled = {.state = operands};
    for (int number = 0;; number++) {
        operands[LOOP_COUNTER] = build_scalar(reference->graph, FRIT_INT64, (Scalar)number);
        if (number >= bound || !scalar_of(reference, operands[LOOP_RUNNING]))
            return unrolled;
        Node **copies = unroll_graph(reference, body, operands);
        (void)VEC_PUSH(test_arena(), unrolled.steps, copies);
        for (int k = 0; k < body->inputs.count; k++)
            if (body->inputs.items[k].update)
                operands[k] = copies[body->inputs.items[k].update->id];
    }
}

static Node *unroll_history(Graph *graph, const Node *history, const Unrolled *unrolled) {
    const Node *output = history->operands[0]->loop.body->outputs.items[history->history.output];
    Node *stack = build_filled(graph, history->type, 0);
    for (int number = 0; number < unrolled->steps.count; number++) {
        Node *position = build_scalar(graph, FRIT_INT64, (Scalar)number);
        stack = build_scatter(OP_SELECT, stack, unrolled->steps.items[number][output->id],
                              &position, 1);
    }
    return stack;
}

/* Copies the live nodes into the reference's graph, and returns the copies by id. */
static Node **unroll_graph(Reference *reference, const Graph *graph, Node *const *inputs) {
    int count = graph->nodes.count;
    const int *uses = graph_count_uses(test_arena(), graph);
    Node **copies = NEW_ARRAY(test_arena(), Node *, count);
    Unrolled *loops = NEW_ARRAY(test_arena(), Unrolled, count);
    for (int id = 0; id < count; id++) {
        const Node *node = graph->nodes.items[id];
        if (!uses[id])
            continue;
        Node **operands = NEW_ARRAY(test_arena(), Node *, node->operand_count);
        for (int i = 0; i < node->operand_count; i++)
            operands[i] = copies[node->operands[i]->id];
        if (node->op == OP_INPUT)
            copies[id] = inputs[node->input.position];
        else if (node->op == OP_LOOP)
            loops[id] = unroll_loop(reference, node, operands);
        else if (node->op == OP_RESULT)
            copies[id] = loops[node->operands[0]->id].state[node->result.position];
        else if (node->op == OP_HISTORY)
            copies[id] = unroll_history(reference->graph, node, &loops[node->operands[0]->id]);
        else
            copies[id] = graph_clone(reference->graph, node, operands);
    }
    return copies;
}

/* The gradients, by `xs`, of half the sum of the squares of `ys`. NULL if there are none. */
static Node **gradients_of(NodeVec ys, NodeVec xs) {
    Node **gradients = NEW_ARRAY(test_arena(), Node *, xs.count);
    Graph *graph = xs.items[0]->graph;
    pull_back(
        &(Pullback){graph, ys.items, ys.items, ys.count, xs.items, xs.count, gradients, NULL});
    cr_assert(!graph->status || strstr(graph->error, "needs a bound") ||
                  strstr(graph->error, "closes over"),
              "%s", graph->error);
    return frit_graph_take_error(graph) ? NULL : gradients;
}

/* The two add in different orders, and only a loop multiplies the zeros of an unused carry, so they
 * are compared where both are finite. Returns whether any such element is not zero. */
static bool compare(uint64_t seed, const Array *actual, const Array *expected) {
    double scale = 0;
    double gap = 0;
    for (int64_t i = 0; i < array_elements(actual); i++) {
        double difference = fabs(array_number(actual, i) - array_number(expected, i));
        if (isfinite(difference)) {
            scale = fmax(scale, fabs(array_number(expected, i)));
            gap = fmax(gap, difference);
        }
    }
    double tolerance = fmax(1e-3, 4 * float_epsilon(actual->type.dtype));
    cr_expect_leq(gap, tolerance * (1 + scale), "seed %d: off by %g in %g", (int)seed, gap, scale);
    return scale > 0;
}

static bool compare_gradients(uint64_t seed, Reference *reference) {
    Graph *graph = reference->graph;
    NodeVec inputs = {0};
    NodeVec xs = {0};
    VEC_EACH (input, graph->inputs) {
        (void)VEC_PUSH(test_arena(), inputs, input->node);
        if (node_is_inexact(input->node))
            (void)VEC_PUSH(test_arena(), xs, input->node);
    }
    graph->effects.count = 0;
    Node **copies = unroll_graph(reference, graph, inputs.items);
    NodeVec ys = {0};
    NodeVec unrolled_ys = {0};
    VEC_EACH (output, graph->outputs) {
        if (node_is_inexact(*output)) {
            (void)VEC_PUSH(test_arena(), ys, *output);
            (void)VEC_PUSH(test_arena(), unrolled_ys, copies[(*output)->id]);
        }
    }
    Node **actual = xs.count ? gradients_of(ys, xs) : NULL;
    Node **expected = actual ? gradients_of(unrolled_ys, xs) : NULL;
    bool tells = false;
    for (int i = 0; expected && i < xs.count; i++)
        tells |= compare(seed, &reference_value(reference, actual[i])->value,
                         &reference_value(reference, expected[i])->value);
    return tells;
}

Test(derivative_loop, matches_the_gradient_of_the_unrolled_steps) {
    uint64_t first = test_setting("FRIT_TEST_SEED", 0);
    uint64_t count = test_setting("FRIT_TEST_COUNT", 100);
    uint64_t telling = 0;
    for (uint64_t seed = first; seed < first + count; seed++) {
        Reference reference = generate_graph_with_loops((Family)(seed % FAMILY_COUNT), seed);
        telling += compare_gradients(seed, &reference);
        frit_graph_free(reference.graph);
        arena_free(test_arena());
    }
    cr_expect_geq(telling, count / 3);
}
