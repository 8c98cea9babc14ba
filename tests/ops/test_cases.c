/* Each row of the table of op cases is compiled for every element type that it takes and compared
 * with the interpreter, and its first and second gradients are compared with finite differences. */
#include "cases.h"
#include "support/round_trip.h"

Test(cases, compiled_values_match_the_interpreter) {
    for (const Case *c = cases; c < cases + COUNT_OF(cases); c++) {
        Reference reference = trace_every_dtype(c);
        VEC_EACH (check, reference.graph->effects)
            cr_expect(array_get(&reference_value(&reference, (*check)->operands[0])->value, 0),
                      "%s fails a check, so its values go untested", c->name);
        expect_no_fault(c, &reference);
        frit_graph_free(reference.graph);
    }
}

/* A case in float64, made into two scalar losses. The second is a weighted sum of the gradients of
 * the first, so its own gradients are second derivatives. */
typedef struct Derivatives {
    Reference reference;
    int count;
    Node *xs[MOST_OPERANDS];
    Node *losses[2];
    Node *gradients[2][MOST_OPERANDS];
} Derivatives;

static Node *sum_of_products(Node *a, Node *b) {
    return frit_sum(frit_multiply(a, b), FRIT_ALL_AXES, false);
}

static bool has_gradient(const Case *c) {
    return (c->kinds & KIND_FLOAT) && !c->no_gradient;
}

/* The first loss is quadratic, so that the rules of linear ops are differentiated too. */
static Derivatives differentiate(const Case *c) {
    Derivatives d = {.reference = new_reference(c)};
    Graph *graph = d.reference.graph;
    Node *y = frit_astype(trace(c, &d.reference, FRIT_FLOAT64), FRIT_FLOAT64);
    VEC_EACH (input, graph->inputs)
        if (input->node->type.dtype == FRIT_FLOAT64)
            d.xs[d.count++] = input->node;
    d.losses[0] = sum_of_products(y, frit_add(y, random_input(&d.reference, y->type, -1, 1)));
    frit_grad(d.losses[0], d.xs, d.count, d.gradients[0]);
    d.losses[1] = frit_zeros(graph, FRIT_FLOAT64, FRIT_SCALAR);
    for (int i = 0; i < d.count; i++) {
        Node *weights = random_input(&d.reference, d.xs[i]->type, -1, 1);
        d.losses[1] = frit_add(d.losses[1], sum_of_products(d.gradients[0][i], weights));
    }
    frit_grad(d.losses[1], d.xs, d.count, d.gradients[1]);
    cr_assert_eq(frit_graph_status(graph), FRIT_OK, "%s: %s", c->name, frit_last_error());
    return d;
}

/* The graph's only output. */
static double loss_at(const Reference *reference, double *element, double value) {
    const void *inputs[2 * MOST_OPERANDS + 1];
    for (int i = 0; i < reference->inputs.count; i++)
        inputs[i] = reference->inputs.items[i].data;
    double original = *element;
    double loss = NAN;
    *element = value;
    interpret_graph(reference->graph, false, inputs, (void *[]){&loss});
    *element = original;
    return loss;
}

static void expect_slopes(const char *label, Reference *reference, const Node *x, Node *gradient) {
    const double step = 1e-6;
    cr_assert(type_equal(&gradient->type, &x->type), "%s has the wrong type", label);
    const Array *slopes = &reference_value(reference, gradient)->value;
    double *elements = (void *)reference->inputs.items[x->input.position].data;
    for (int64_t i = 0; i < node_elements(x); i++) {
        double above = loss_at(reference, &elements[i], elements[i] + step);
        double below = loss_at(reference, &elements[i], elements[i] - step);
        double slope = (above - below) / (2 * step);
        double rounding = 1e-15 * fabs(above) / step;
        if (!(fabs(array_number(slopes, i) - slope) <= 1e-6 * (1 + fabs(slope)) + rounding)) {
            cr_expect_fail("%s: element %d is %.9g, but the slope is %.9g", label, (int)i,
                           array_number(slopes, i), slope);
            return;
        }
    }
}

Test(cases, gradients_match_finite_differences) {
    for (const Case *c = cases; c < cases + COUNT_OF(cases); c++) {
        if (!has_gradient(c))
            continue;
        Derivatives d = differentiate(c);
        for (int order = 0; order < 2; order++) {
            d.reference.graph->outputs.count = 0;
            frit_output(d.reference.graph, d.losses[order]);
            for (int i = 0; i < d.count; i++)
                expect_slopes(test_format("%s, derivative %d by operand %d", c->name, order + 1,
                                          d.xs[i]->input.position),
                              &d.reference, d.xs[i], d.gradients[order][i]);
        }
        frit_graph_free(d.reference.graph);
    }
}

Test(cases, compiled_gradients_match_the_interpreter) {
    for (const Case *c = cases; c < cases + COUNT_OF(cases); c++) {
        if (!has_gradient(c))
            continue;
        Derivatives d = differentiate(c);
        for (int order = 0; order < 2; order++)
            for (int i = 0; i < d.count; i++)
                frit_output(d.reference.graph, d.gradients[order][i]);
        expect_no_fault(c, &d.reference);
        frit_graph_free(d.reference.graph);
    }
}

Test(cases, cover_every_primitive) {
    bool seen[OP_COUNT] = {0};
    for (const Case *c = cases; c < cases + COUNT_OF(cases); c++) {
        Graph *graph = trace_every_dtype(c).graph;
        const int *uses = graph_count_uses(test_arena(), graph);
        VEC_EACH (node, graph->nodes)
            seen[(*node)->op] |= uses[(*node)->id] > 0;
        frit_graph_free(graph);
    }
    for (Op op = 0; op < OP_COUNT; op++)
        cr_expect_eq(seen[op], has_reference(op), "the primitive %s", op_table[op].name);
}

Test(cases, cover_every_elementwise_function) {
    for (int function = 0; function < frit_elementwise_count(); function++) {
        const char *name = frit_elementwise_name(function);
        bool seen = false;
        for (int i = 0; i < COUNT_OF(cases); i++)
            seen |= strcmp(cases[i].name, name) == 0;
        cr_expect(seen, "no case for %s", name);
    }
}

static void expect_round_trip(const Case *c, Graph *graph) {
    const char *fault = round_trip_fault(graph);
    cr_expect_null(fault, "%s: %.1000s", c->name, fault);
    frit_graph_free(graph);
}

Test(cases, values_and_gradients_come_back_from_text) {
    for (const Case *c = cases; c < cases + COUNT_OF(cases); c++) {
        expect_round_trip(c, trace_every_dtype(c).graph);
        if (!has_gradient(c))
            continue;
        Derivatives d = differentiate(c);
        for (int i = 0; i < d.count; i++)
            frit_output(d.reference.graph, d.gradients[1][i]);
        expect_round_trip(c, d.reference.graph);
    }
}
