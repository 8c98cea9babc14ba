/* Activations and losses, against JAX, PyTorch and their limits. */
#include "evaluate.h"

TestSuite(nn, .init = open_graph, .fini = close_graph);

Test(nn, relu) {
    frit_value *x = FLOATS(-1, 0, 2, NAN);
    frit_value *y = frit_relu(x);
    EXPECT(y, 0, 0, 2, NAN);
    EXPECT(gradient(y, x), 0, 0, 1, 0);
    EXPECT(frit_relu(INTS(-3, 3)), 0, 3);

    const bool *needed = nodes_needed_by(gradient(y, x));
    VEC_EACH (node, graph->nodes)
        if (needed[(*node)->id] && (*node)->op == OP_LT)
            cr_expect_eq((*node)->operands[1], y, "the mask must test the result");
}

Test(nn, sigmoid_and_softplus_at_the_extremes) {
    frit_value *x = FLOATS(-INFINITY, -200, -50, 0, 100, INFINITY);
    EXPECT_NEAR(frit_sigmoid(x), 1e-6, 0, 0, exp(-50), 0.5, 1, 1);
    EXPECT_NEAR(gradient(frit_sigmoid(x), x), 1e-6, 0, 0, exp(-50), 0.25, 0, 0);
    EXPECT_NEAR(frit_softplus(x), 1e-6, 0, 0, exp(-50), M_LN2, 100, INFINITY);
    frit_value *slope = gradient(frit_softplus(x), x);
    EXPECT_NEAR(slope, 1e-6, 0, 0, exp(-50), 0.5, 1, 1);
    EXPECT_NEAR(gradient(slope, x), 1e-6, 0, 0, exp(-50), 0.25, 0, 0);
    cr_expect_eq(count_needed(gradient(frit_sigmoid(x), x), OP_EXP, 1), 1);
    cr_expect_eq(count_needed(gradient(frit_sigmoid(x), x), OP_DIV, 1), 1);
}

Test(nn, silu_and_gelu_match_jax) {
    frit_value *x = DOUBLES(-3, -0.5, 0, 2);
    EXPECT_NEAR(frit_silu(x), 1e-12, -0.14227761953270035, -0.1887703343990727, 0,
                1.7615941559557646);
    EXPECT_NEAR(frit_gelu(x, false), 1e-12, -0.0040496940948902792, -0.15426876936299344, 0,
                1.9544997361036416);
    EXPECT_NEAR(frit_gelu(x, true), 1e-12, -0.0036373920817731609, -0.15428599017485609, 0,
                1.954597694087775);
    EXPECT_NEAR(gradient(frit_gelu(x, true), x), 1e-12, -0.011584166630970047, 0.1326300964653577,
                0.5, 1.0860992566236183);
}

Test(nn, softmax_at_the_extremes) {
    EXPECT(frit_softmax(FLOATS(1e10, 2e10, 3e10), FRIT_ALL_AXES), 0, 0, 1);
    frit_value *x = DOUBLES(-1000, -INFINITY, -1000);
    frit_value *y = frit_softmax(x, FRIT_AXES(-1));
    EXPECT(y, 0.5, 0, 0.5);
    EXPECT_NEAR(gradient(frit_multiply(y, DOUBLES(1, 0, 0)), x), 1e-15, 0.25, 0, -0.25);
    EXPECT_NEAR(frit_log_softmax(x, FRIT_AXES(0)), 1e-15, -M_LN2, -INFINITY, -M_LN2);
}

Test(nn, logsumexp_at_the_extremes) {
    frit_value *x = DOUBLES(1000, 1000, 2, -INFINITY, -INFINITY, -INFINITY, INFINITY, 1000, NAN, 1);
    frit_value *y = frit_logsumexp(frit_reshape(x, FRIT_SHAPE(-1, 2)), FRIT_AXES(1), false);
    EXPECT_NEAR(y, 1e-15, 1000 + M_LN2, 2, -INFINITY, INFINITY, NAN);
    EXPECT_NEAR(gradient(y, x), 1e-15, 0.5, 0.5, 1, 0, 0.5, 0.5, 1, 0, NAN, NAN);
    EXPECT(frit_logsumexp(counting(FRIT_SHAPE(0)), FRIT_ALL_AXES, true), -INFINITY);
}

Test(nn, cross_entropy_matches_pytorch_with_one_exponential) {
    frit_value *logits = frit_reshape(DOUBLES(1, 2, 3, 0.5, -1, 0), FRIT_SHAPE(2, 3));
    frit_value *loss = frit_cross_entropy(logits, VECTOR(FRIT_UINT8, 2, 1));
    frit_value *slopes = gradient(loss, logits);
    EXPECT_NEAR(loss, 1e-14, 1.2558682848905545);
    EXPECT_NEAR(slopes, 1e-14, 0.045015286585190217, 0.12236423552739882, -0.16737952211258911,
                0.27327469363308982, -0.43902417384513559, 0.16574948021204575);
    cr_expect_eq(count_needed(frit_add(loss, slopes), OP_EXP, 2), 1);
    EXPECT(frit_cross_entropy(FLOATS(-INFINITY, 1e30), frit_int(graph, 1)), 0);
}

Test(nn, labels_are_checked) {
    frit_value *logits = counting(FRIT_SHAPE(1, 3));
    EXPECT(frit_one_hot(INTS(2, 0), 3, FRIT_FLOAT32), 0, 0, 1, 1, 0, 0);
    EXPECT_FAILED_CALL(frit_one_hot(INTS(3), 3, FRIT_BOOL), FRIT_ERROR_INDEX, "one_hot");
    EXPECT_FAILED_CALL(frit_cross_entropy(logits, INTS(-1)), FRIT_ERROR_INDEX,
                       "cross_entropy: a label is out of range for 3 classes");
    EXPECT_FAILED_CALL(frit_cross_entropy(logits, VECTOR(FRIT_INT64, 0x1p32)), FRIT_ERROR_INDEX,
                       "label");
    EXPECT_REFUSED(frit_cross_entropy(logits, FLOATS(1)), FRIT_ERROR_TYPE, "must be integers");
    EXPECT_REFUSED(frit_cross_entropy(logits, INTS(1, 1)), FRIT_ERROR_VALUE, "must have shape [1]");
}

Test(nn, mean_squared_error_does_not_broadcast) {
    EXPECT(frit_mean_squared_error(VECTOR(FRIT_UINT8, 1, 2), VECTOR(FRIT_UINT8, 4, 1)), 5);
    EXPECT_REFUSED(frit_mean_squared_error(counting(FRIT_SHAPE(2, 1)), DOUBLES(1, 2)),
                   FRIT_ERROR_VALUE, "the shapes differ");
}
