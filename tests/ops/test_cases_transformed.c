/* Each row of the table of op cases under vmap, against a loop over the lanes, and under jvp,
 * against finite differences. */
#include "cases.h"
#include "ir/graph/formula.h"
#include "passes/vmap/vmap.h"

static frit_dtype widest_dtype(const Case *c) {
    if (c->kinds & KIND_FLOAT)
        return FRIT_FLOAT64;
    return dtype_is(FRIT_INT64, c->kinds) ? FRIT_INT64 : FRIT_BOOL;
}

static void expect_close(const char *label, Reference *reference, Node *actual, Node *expected,
                         double tolerance) {
    cr_assert(actual && expected, "%s: %s", label, frit_last_error());
    cr_assert(type_equal(&actual->type, &expected->type), "%s is %s, not %s", label,
              type_text(&actual->type).chars, type_text(&expected->type).chars);
    const Array *a = &reference_value(reference, actual)->value;
    const Array *b = &reference_value(reference, expected)->value;
    for (int64_t i = 0; i < array_elements(a); i++) {
        double gap = fabs(array_number(a, i) - array_number(b, i));
        if (!scalars_match(a->type.dtype, array_get(a, i), array_get(b, i)) &&
            !(gap <= tolerance * (1 + fabs(array_number(b, i))))) {
            cr_expect_fail("%s: element %d is %.9g, not %.9g", label, (int)i, array_number(a, i),
                           array_number(b, i));
            return;
        }
    }
}

enum { MOST_LANES = 17 };

typedef struct Lanes {
    int count;
    unsigned mapped; /* a bit for each operand */
    int place;       /* of the lanes in a mapped operand: 0 first, 1 last, 2 anywhere */
} Lanes;

/* Stores the case's result from vmap, and then from a loop. */
static void map_and_loop(const Case *c, Reference *reference, Lanes lanes, Node **results) {
    Node *x[MOST_LANES][MOST_OPERANDS];
    Node *ys[MOST_LANES] = {0};
    int count = 0;
    for (int lane = 0; lane < lanes.count; lane++) {
        count = add_operands(c, reference, widest_dtype(c), x[lane]);
        for (int i = 0; i < count; i++)
            x[lane][i] = x[lanes.mapped >> i & 1 ? lane : 0][i];
        ys[lane] = apply(c, x[lane], count);
    }
    results[1] = frit_stack(ys, lanes.count, 0);

    Node *arguments[MOST_OPERANDS];
    int axes[MOST_OPERANDS];
    for (int i = 0; i < count; i++) {
        Node *parts[MOST_LANES];
        for (int lane = 0; lane < lanes.count; lane++)
            parts[lane] = x[lane][i];
        axes[i] = lanes.place < 2 ? -lanes.place : roll(&dice, 0, node_rank(parts[0]));
        arguments[i] = frit_stack(parts, lanes.count, axes[i]);
        if (!(lanes.mapped >> i & 1)) {
            arguments[i] = parts[0];
            axes[i] = FRIT_UNMAPPED;
        }
    }
    frit_region *map = frit_vmap_begin(reference->graph, lanes.count, arguments, axes, count);
    results[0] = apply(c, arguments, count);
    frit_vmap_end(map, results, NULL, 1);
}

static unsigned all_operands(const Case *c) {
    Reference reference = new_reference(c);
    int count = add_operands(c, &reference, widest_dtype(c), (Node *[MOST_OPERANDS]){0});
    frit_graph_free(reference.graph);
    return (1U << count) - 1;
}

/* By the float inputs of the first lane, among which are those that all lanes share. */
static void expect_same_gradients(const char *label, Reference *reference, Node **results) {
    for (int i = 0; i < MOST_OPERANDS && i < reference->graph->inputs.count; i++) {
        Node *x = reference->graph->inputs.items[i].node;
        if (x->type.dtype != FRIT_FLOAT64)
            continue;
        Node *gradients[2];
        for (int k = 0; k < 2; k++)
            frit_vjp(&results[k], &results[1], 1, &x, 1, &gradients[k]);
        expect_close(test_format("%s, gradient %d", label, i), reference, gradients[0],
                     gradients[1], 1e-11);
    }
}

Test(transformed_cases, vmap_matches_a_loop_over_lanes) {
    for (const Case *c = cases; c < cases + COUNT_OF(cases); c++) {
        for (unsigned mapped = 0, all = all_operands(c); mapped <= all; mapped++) {
            for (int place = 0; place < (mapped ? 3 : 1); place++) {
                Reference reference = new_reference(c);
                dice.state += mapped;
                Node *results[2];
                map_and_loop(c, &reference, (Lanes){place == 1 ? MOST_LANES : 3, mapped, place},
                             results);
                const char *label = test_format("%s, operands %u at %d", c->name, mapped, place);
                expect_close(label, &reference, results[0], results[1], 1e-12);
                if (results[0]->type.dtype == FRIT_FLOAT64)
                    expect_same_gradients(label, &reference, results);
                frit_graph_free(reference.graph);
            }
        }
    }
}

Test(transformed_cases, every_op_with_operands_has_a_rule_for_vmap) {
    for (Op op = 0; op < OP_COUNT; op++)
        cr_expect_eq(batching_rule(op) != NULL, op_table[op].operand_count != 0, "%s",
                     op_table[op].name);
}

Test(transformed_cases, compiled_vmap_matches_the_interpreter) {
    for (const Case *c = cases; c < cases + COUNT_OF(cases); c++) {
        if (frit_elementwise_find(c->name) >= 0)
            continue;
        Reference reference = new_reference(c);
        Node *results[2];
        Lanes lanes = {roll(&dice, 2, 5), (unsigned)roll(&dice, 1, all_operands(c)), 2};
        map_and_loop(c, &reference, lanes, results);
        frit_output(reference.graph, results[0]);
        expect_no_fault(c, &reference);
        frit_graph_free(reference.graph);
    }
}

Test(transformed_cases, jvp_matches_finite_differences) {
    const double step = 1e-6;
    for (const Case *c = cases; c < cases + COUNT_OF(cases); c++) {
        if (!(c->kinds & KIND_FLOAT) || c->no_gradient || c->no_tangent)
            continue;
        Reference reference = new_reference(c);
        Node *y = frit_astype(trace(c, &reference, FRIT_FLOAT64), FRIT_FLOAT64);
        Node *x[MOST_OPERANDS];
        int count = reference.graph->inputs.count;
        for (int i = 0; i < count; i++)
            x[i] = reference.graph->inputs.items[i].node;
        for (int i = 0; i < count; i++) {
            if (x[i]->type.dtype != FRIT_FLOAT64)
                continue;
            Node *middle = x[i];
            Node *tangent = random_input(&reference, middle->type, -1, 1);
            Node *change = NULL;
            frit_jvp(&middle, &tangent, 1, &y, 1, &change);
            Node *ends[2];
            for (int k = 0; k < 2; k++) {
                x[i] = add(middle, scale(tangent, k ? step : -step));
                ends[k] = frit_astype(apply(c, x, count), FRIT_FLOAT64);
            }
            x[i] = middle;
            expect_close(test_format("%s, operand %d", c->name, i), &reference, change,
                         scale(subtract(ends[1], ends[0]), 0.5 / step), 1e-6);
        }
        frit_graph_free(reference.graph);
    }
}
