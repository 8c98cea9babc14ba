/* Activations, layers and losses, against JAX, PyTorch and their limits. */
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
    EXPECT_NEAR(gradient(frit_sigmoid(x), x), 1e-6, 0, 0, exp(-50), 0.25, (float)exp(-100), 0);
    EXPECT_NEAR(frit_softplus(x), 1e-6, 0, 0, exp(-50), M_LN2, 100, INFINITY);
    frit_value *slope = gradient(frit_softplus(x), x);
    EXPECT_NEAR(slope, 1e-6, 0, 0, exp(-50), 0.5, 1, 1);
    EXPECT_NEAR(gradient(slope, x), 1e-6, 0, 0, exp(-50), 0.25, (float)exp(-100), 0);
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

Test(nn, activations_at_the_extremes) {
    frit_value *x = FLOATS(-INFINITY, -200, 0, 200, NAN);
    frit_value *half = frit_float(graph, 0.5);
    EXPECT_NEAR(frit_log_sigmoid(x), 1e-6, -INFINITY, -200, -M_LN2, 0, NAN);
    EXPECT(frit_leaky_relu(x, half), -INFINITY, -100, 0, 200, NAN);
    EXPECT(frit_elu(x, half), -0.5, -0.5, 0, 200, NAN);
    EXPECT(gradient(frit_elu(x, half), x), 0, 0, 0.5, 1, NAN);
}

Test(nn, a_class_of_no_weight_may_be_impossible) {
    frit_value *logits = DOUBLES(0, -INFINITY, 0);
    frit_value *loss = frit_cross_entropy(logits, DOUBLES(0.25, 0, 0.75));
    EXPECT_NEAR(loss, 1e-15, M_LN2);
    EXPECT_NEAR(gradient(loss, logits), 1e-15, 0.25, 0, -0.25);
    EXPECT(frit_cross_entropy(logits, DOUBLES(0, 1, 0)), INFINITY);

    logits = DOUBLES(INFINITY, -INFINITY, 1000, -1000);
    loss = frit_binary_cross_entropy(logits, INTS(1, 0, 0, 1));
    EXPECT(loss, 500);
    EXPECT_NEAR(gradient(loss, logits), 1e-15, 0, 0, 0.25, -0.25);
}

Test(nn, huber_loss_is_linear_beyond_delta) {
    frit_value *x = FLOATS(-0x1p100, -2, 1, 3);
    frit_value *loss = frit_huber_loss(x, frit_int(graph, 0), 2);
    EXPECT(loss, 0x1p99);
    EXPECT(gradient(loss, x), -0.5, -0.5, 0.25, 0.5);
    EXPECT_REFUSED(frit_huber_loss(x, x, NAN), FRIT_ERROR_VALUE, "delta");
}

Test(nn, embedding_adds_its_gradient_into_rows) {
    frit_value *table = frit_variable(counting(FRIT_SHAPE(3, 2)));
    frit_value *rows = frit_embedding(table, INTS(2, 0, 2));
    EXPECT(rows, 4, 5, 0, 1, 4, 5);
    EXPECT(gradient(rows, table), 1, 1, 0, 0, 2, 2);
    cr_expect_eq(count_needed(gradient(rows, table), OP_SCATTER, 2), 1);
    EXPECT_FAILED_CALL(frit_embedding(table, INTS(-1)), FRIT_ERROR_INDEX, "range for 3 rows");
    EXPECT_FAILED_CALL(frit_embedding(table, INTS(3)), FRIT_ERROR_INDEX, "embedding");
    EXPECT_REFUSED(frit_embedding(table, FLOATS(1)), FRIT_ERROR_TYPE, "must be integers");
}

Test(nn, normalisation_does_not_cancel_far_from_zero) {
    frit_value *x = FLOATS(1e6 - 2, 1e6 + 2);
    EXPECT(frit_layer_norm(x, NULL, FLOATS(0, 1), FRIT_AXES(0), 0), -1, 2);
    EXPECT(frit_layer_norm(FLOATS(7, 7), NULL, NULL, FRIT_AXES(0), 1e-5), 0, 0);
    frit_value *mean = FLOATS(0);
    frit_value *variance = FLOATS(2);
    x = frit_reshape(x, FRIT_SHAPE(2, 1));
    EXPECT(frit_batch_norm_train(x, FLOATS(3), NULL, &mean, &variance, 1, 0, 0.75), -3, 3);
    EXPECT(mean, 2.5e5);
    EXPECT(variance, 2.5);
}

Test(nn, normalisation_refuses_what_does_not_fit) {
    frit_value *x = counting(FRIT_SHAPE(2, 3));
    frit_value *mean = FLOATS(0, 0, 0);
    frit_value *variance = FLOATS(1, 1, 1);
    EXPECT_REFUSED(frit_layer_norm(x, FLOATS(1, 2), NULL, FRIT_AXES(1), 0), FRIT_ERROR_VALUE,
                   "layer_norm(float64[2, 3], float32[2])");
    EXPECT_REFUSED(frit_rms_norm(x, NULL, FRIT_AXES(2), 0), FRIT_ERROR_VALUE, "axis 2");
    EXPECT_REFUSED(frit_rms_norm(x, NULL, FRIT_AXES(1), -1), FRIT_ERROR_VALUE, "epsilon");
    EXPECT_REFUSED(frit_batch_norm(x, NULL, NULL, mean, variance, 0, 0), FRIT_ERROR_VALUE,
                   "must have shape [2], not [3]");
    EXPECT_REFUSED(frit_batch_norm_train(x, NULL, NULL, NULL, &(frit_value *){variance}, 1, 0, 1),
                   FRIT_ERROR_VALUE, "NULL");
    EXPECT_REFUSED(frit_batch_norm_train(counting(FRIT_SHAPE(0, 3)), NULL, NULL,
                                         &(frit_value *){mean}, &(frit_value *){variance}, 1, 0, 1),
                   FRIT_ERROR_VALUE, "the batch is empty");
    EXPECT_REFUSED(frit_batch_norm_train(x, NULL, NULL, &mean, &variance, 1, 0, 2),
                   FRIT_ERROR_VALUE, "momentum");
    cr_expect(!mean && !variance);
}

static frit_value *sequence(frit_value *x) {
    return frit_reshape(x, FRIT_SHAPE(-1, 1, 1));
}

Test(nn, a_query_that_sees_no_key_gives_zeros) {
    frit_value *queries = DOUBLES(0, 0, 0);
    frit_value *values = DOUBLES(2, 4);
    frit_attention_options options = {
        .mask = frit_reshape(VECTOR(FRIT_BOOL, 1, 1, 0, 0, 1, 0), FRIT_SHAPE(3, 2)),
        .bias = frit_reshape(DOUBLES(0, 0, -INFINITY), FRIT_SHAPE(3, 1))};
    frit_value *y =
        frit_dot_product_attention(sequence(queries), sequence(values), sequence(values), &options);
    EXPECT(y, 3, 0, 0);
    EXPECT_NEAR(gradient(y, queries), 1e-15, 1, 0, 0);
    frit_value *nothing = counting(FRIT_SHAPE(0, 1, 1));
    EXPECT(frit_dot_product_attention(sequence(queries), nothing, nothing, NULL), 0, 0, 0);
}

Test(nn, attention_refuses_what_does_not_fit) {
    frit_value *x = counting(FRIT_SHAPE(2, 5, 3, 4));
    frit_value *paired = counting(FRIT_SHAPE(2, 5, 2, 4));
    EXPECT_TYPE(frit_dot_product_attention(x, x, counting(FRIT_SHAPE(2, 5, 3, 7)), NULL),
                "float64[2, 5, 3, 7]");
    EXPECT_REFUSED(frit_dot_product_attention(x, x, DOUBLES(1), NULL), FRIT_ERROR_VALUE,
                   "[batch, length, heads, depth]");
    EXPECT_REFUSED(frit_dot_product_attention(x, paired, paired, NULL), FRIT_ERROR_VALUE, "divide");
    EXPECT_REFUSED(frit_dot_product_attention(x, x, paired, NULL), FRIT_ERROR_VALUE,
                   "only in depth");
    const struct {
        frit_attention_options options;
        frit_status status;
        const char *text;
    } mistakes[] = {
        {{.scale = DOUBLES(1)}, FRIT_ERROR_VALUE, "scalar"},
        {{.mask = DOUBLES(1)}, FRIT_ERROR_TYPE, "must be bools"},
        {{.bias = VECTOR(FRIT_BOOL, 1)}, FRIT_ERROR_TYPE, "as the mask"},
        {{.bias = DOUBLES(1, 2)}, FRIT_ERROR_VALUE, "[2, 3, 5, 5]"},
        {{.key_lengths = INTS(1)}, FRIT_ERROR_VALUE, "lengths"},
        {{.is_local = true, .before = -1}, FRIT_ERROR_VALUE, "local window"},
    };
    for (int i = 0; i < COUNT_OF(mistakes); i++)
        EXPECT_REFUSED(frit_dot_product_attention(x, x, x, &mistakes[i].options),
                       mistakes[i].status, mistakes[i].text);
}

static frit_value *weights(frit_shape shape, double scale, const frit_fan_axes *axes) {
    return frit_variance_scaling(frit_random_key(frit_int(graph, 0)), FRIT_FLOAT64, shape, scale,
                                 FRIT_FAN_IN, FRIT_DISTRIBUTION_TRUNCATED_NORMAL, axes);
}

Test(nn, variance_scaling_counts_taps) {
    EXPECT_NEAR(frit_var(weights(FRIT_SHAPE(3, 3, 20, 50), 2, NULL), FRIT_ALL_AXES, false, 0), 0.05,
                2.0 / 180);
    frit_fan_axes same = {.in = FRIT_AXES(1), .out = FRIT_AXES(-1)};
    EXPECT_REFUSED(weights(FRIT_SHAPE(2, 3), 1, &same), FRIT_ERROR_VALUE, "must differ");
    EXPECT_REFUSED(weights(FRIT_SHAPE(2), 1, NULL), FRIT_ERROR_VALUE, "axis -2");
    EXPECT_REFUSED(weights(FRIT_SHAPE(2, 3), -1, NULL), FRIT_ERROR_VALUE, "scale");
}
