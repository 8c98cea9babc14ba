/* Optimisers, against ten steps of PyTorch's on sum((w^2 + b)^2). */
#include "evaluate.h"

TestSuite(optim, .init = open_graph, .fini = close_graph);

enum { MAX_STATE = FRIT_ADAM_STATE_COUNT(2) };

static frit_value *loss_of(frit_value *const *parameters) {
    frit_value *residual = frit_add(frit_square(parameters[0]), parameters[1]);
    return frit_sum(frit_square(residual), FRIT_ALL_AXES, false);
}

/* w and then b, after ten steps of the functional core. */
static frit_value *train(const frit_optimizer *optimizer) {
    frit_value *parameters[] = {DOUBLES(1, -2, 0.5), DOUBLES(0.25)};
    frit_value *state[MAX_STATE];
    int state_count = frit_optimizer_state_count(optimizer, 2);
    frit_optimizer_init(optimizer, parameters, 2, state, state_count);
    for (int step = 0; step < 10; step++) {
        frit_value *changes[2];
        frit_grad(loss_of(parameters), parameters, 2, changes);
        frit_optimizer_update(optimizer, changes, NULL, 2, changes, state, state_count);
        for (int i = 0; i < 2; i++)
            parameters[i] = frit_add(parameters[i], changes[i]);
    }
    return frit_concat(parameters, 2, 0);
}

static const double after_adam[] = {0.90133891619705286, -1.9005961188644642, 0.40272108333481021,
                                    0.15060014080316036};

Test(optim, sgd) {
    frit_value *rate = frit_float(graph, 0.01);
    EXPECT_NEAR(train(frit_sgd(rate, NULL)), 1e-12, 0.75865967110804167, -0.96155079190933967,
                0.46783540390201345, -0.26704858000080894);
    EXPECT_NEAR(train(frit_sgd(rate, frit_float(graph, 0.9))), 1e-12, 0.38761717411404595,
                1.6430028373177779, 0.54117700067935393, -0.94940419545995414);
}

Test(optim, adam) {
    frit_value *rate = frit_float(graph, 0.01);
    expect_items(__LINE__, train(frit_adam(rate, NULL, NULL, NULL)), 1e-12, after_adam, 4);
    EXPECT_NEAR(train(frit_adam(rate, frit_float(graph, 0.5), frit_float(graph, 0.75),
                                frit_float(graph, 0.1))),
                1e-12, 0.90473519182482121, -1.9015353135751285, 0.41491698209948574,
                0.15207862473743583);
}

Test(optim, minimize_updates_its_inputs_at_a_run_time_rate) {
    enum { UPDATED = 2 + MAX_STATE };
    double memory[UPDATED][3] = {{1, -2, 0.5}, {0.25}};
    double next[UPDATED][3] = {0};
    frit_buffer *buffers[UPDATED] = {frit_buffer_new(FRIT_FLOAT64, FRIT_SHAPE(3), memory[0]),
                                     frit_buffer_new(FRIT_FLOAT64, FRIT_SCALAR, memory[1])};
    cr_assert_eq(frit_adam_state(buffers, 2, buffers + 2), FRIT_OK);
    frit_value *values[UPDATED];
    const void *inputs[UPDATED + 1] = {[UPDATED] = &(double){0.01}};
    void *outputs[UPDATED];
    for (int i = 0; i < UPDATED; i++) {
        values[i] = frit_input(graph, frit_buffer_dtype(buffers[i]), frit_buffer_shape(buffers[i]));
        cr_assert_eq(frit_buffer_read(buffers[i], memory[i], frit_buffer_bytes(buffers[i])),
                     FRIT_OK);
        frit_buffer_free(buffers[i]);
        inputs[i] = memory[i];
        outputs[i] = next[i];
    }
    frit_optimizer *adam = frit_adam(frit_number_input(graph, FRIT_FLOAT64), NULL, NULL, NULL);
    frit_minimize(adam, loss_of(values), values, 2, values + 2, MAX_STATE);
    cr_assert_eq(frit_graph_status(graph), FRIT_OK, "%s", frit_last_error());
    for (int step = 0; step < 10; step++) {
        cr_assert_eq(interpret_graph(graph, true, inputs, outputs), FRIT_OK);
        memcpy(memory, next, sizeof memory);
    }
    for (int i = 0; i < 4; i++)
        cr_expect(is_close(memory[i / 3][i % 3], after_adam[i], 1e-12));
}

Test(optim, adam_takes_one_root_and_one_division_an_element) {
    frit_optimizer *adam = frit_adam(frit_float(graph, 0.01), NULL, NULL, NULL);
    frit_value *change = FLOATS(1, 2);
    frit_value *state[3];
    frit_optimizer_init(adam, &change, 1, state, 3);
    frit_optimizer_update(adam, &change, NULL, 1, &change, state, 3);
    EXPECT_TYPE(change, "float32[2]");
    cr_expect_eq(count_needed(change, OP_SQRT, 1), 1);
    cr_expect_eq(count_needed(change, OP_DIV, 1), 1);
    cr_expect_eq(count_needed(change, OP_POW, 1), 0);
}

Test(optim, bad_arguments) {
    frit_value *rate = frit_float(graph, 0.01);
    frit_value *w = frit_input(graph, FRIT_FLOAT32, FRIT_SHAPE(2));
    frit_value *other = frit_input(graph, FRIT_FLOAT32, FRIT_SHAPE(3));
    frit_value *loss = frit_sum(w, FRIT_ALL_AXES, false);
    frit_optimizer *momentum = frit_sgd(rate, rate);
    EXPECT_REFUSED(frit_sgd(w, NULL), FRIT_ERROR_VALUE, "must be scalars");
    EXPECT_REFUSED(frit_minimize(momentum, loss, &w, 1, NULL, 0), FRIT_ERROR_VALUE, "not 0");
    EXPECT_REFUSED(frit_minimize(momentum, loss, &w, 1, &other, 1), FRIT_ERROR_VALUE,
                   "must be float32[2], not float32[3]");
    EXPECT_REFUSED(frit_minimize(momentum, NULL, &w, 1, &other, 1), FRIT_ERROR_VALUE, "NULL");
    EXPECT_REFUSED(frit_minimize(NULL, loss, &w, 1, NULL, 0), FRIT_ERROR_VALUE, "NULL");
    frit_buffer *state[1];
    cr_expect_eq(frit_momentum_state((frit_buffer *[]){NULL}, 1, state), FRIT_ERROR_VALUE);
    cr_expect_null(state[0]);
}
