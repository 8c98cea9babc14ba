/* Optimisers, against ten steps of PyTorch's or optax's on sum((w^2 + b)^2). */
#include "evaluate.h"

TestSuite(optim, .init = open_graph, .fini = close_graph);

enum { MAX_STATE = FRIT_ADAM_STATE_COUNT(2), MAX_CHAIN_STATE = 16 };

static frit_value *loss_of(frit_value *const *parameters) {
    frit_value *residual = frit_add(frit_square(parameters[0]), parameters[1]);
    return frit_sum(frit_square(residual), FRIT_ALL_AXES, false);
}

/* w and then b, after ten steps of the functional core. */
static frit_value *train(const frit_optimizer *optimizer) {
    frit_value *parameters[] = {DOUBLES(1, -2, 0.5), DOUBLES(0.25)};
    frit_value *state[MAX_CHAIN_STATE];
    int state_count = frit_optimizer_state_count(optimizer, 2);
    frit_optimizer_init(optimizer, parameters, 2, state, state_count);
    for (int step = 0; step < 10; step++) {
        frit_value *changes[2];
        frit_grad(loss_of(parameters), parameters, 2, changes);
        frit_optimizer_update(optimizer, changes, parameters, 2, changes, state, state_count);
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

Test(optim, the_defaults_are_those_of_optax) {
    frit_value *rate = frit_float(graph, 0.01);
    EXPECT_NEAR(train(frit_nesterov(rate, frit_float(graph, 0.5))), 1e-12, 0.6833720635538844,
                -0.7188954047179014, 0.4801912982290443, -0.37652690070702033);
    EXPECT_NEAR(train(frit_adamw(rate, NULL, NULL, NULL, NULL)), 1e-12, 0.9013294889326395,
                -1.900576680199907, 0.4027166639450554, 0.15059816277280072);
    EXPECT_NEAR(train(frit_rmsprop(rate, NULL, NULL, NULL)), 1e-12, 0.8450070024733423,
                -1.835368452907912, 0.36094196751122354, 0.08538685340425142);
}

static frit_value *falling(frit_value *step, void *last) {
    return frit_linear_schedule(step, 1, *(double *)last, 8, 0);
}

static frit_optimizer *scheduled_chain(double *last) {
    frit_value *half = frit_float(graph, 0.5);
    frit_optimizer *inner[] = {frit_clip_by_global_norm(frit_float(graph, 30)),
                               frit_add_decayed_weights(half)};
    frit_optimizer *parts[] = {frit_chain(inner, 2),
                               frit_adam(frit_float(graph, -0.1), NULL, NULL, NULL),
                               frit_sgd(half, half)};
    return frit_with_schedule(frit_chain(parts, 3), falling, last);
}

Test(optim, a_schedule_scales_every_rate_of_a_chain) {
    EXPECT_NEAR(train(scheduled_chain(&(double){0.25})), 1e-12, 0.6548424163052545,
                -1.6460699750496088, 0.17189741015637655, -0.10335295081086691);
}

Test(optim, each_entry_of_the_state_names_its_parameter) {
    static const int parameters[] = {-1, -1, 0, 1, 0, 1, -1, 0, 1};
    frit_optimizer *chain = scheduled_chain(NULL);
    for (int i = 0; i < COUNT_OF(parameters); i++)
        cr_expect_eq(frit_optimizer_state_parameter(chain, 2, i), parameters[i], "entry %d", i);
    cr_expect_eq(frit_optimizer_state_parameter(chain, 2, COUNT_OF(parameters)), -1);
    cr_expect_eq(frit_optimizer_state_parameter(chain, 2, -3), -1);
    cr_expect_eq(frit_optimizer_state_parameter(chain, 0, 2), -1);
    cr_expect_eq(frit_optimizer_state_parameter(NULL, 2, 0), -1);
}

Test(optim, counting_steps_leaves_the_gradients) {
    frit_optimizer *counter = frit_count_steps(graph);
    frit_value *change = FLOATS(1, 2);
    frit_value *taken = NULL;
    frit_optimizer_init(counter, &change, 1, &taken, 1);
    for (int step = 0; step < 3; step++)
        frit_optimizer_update(counter, &change, NULL, 1, &change, &taken, 1);
    EXPECT_TYPE(taken, "int64[]");
    EXPECT_NEAR(taken, 0, 3);
    EXPECT_NEAR(change, 0, 1, 2);
    cr_expect_null(frit_count_steps(NULL));
}

Test(optim, the_state_of_a_chain_as_buffers) {
    static const int64_t bytes[] = {8, 8, 12, 40, 12, 40, 8, 12, 40};
    frit_buffer *parameters[] = {frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(3), NULL),
                                 frit_buffer_new(FRIT_FLOAT64, FRIT_SHAPE(5), NULL)};
    frit_buffer *state[COUNT_OF(bytes)];
    frit_optimizer *chain = scheduled_chain(NULL);
    cr_expect_eq(frit_optimizer_state(NULL, parameters, 2, state, 9), FRIT_ERROR_VALUE);
    cr_expect_eq(frit_optimizer_state(chain, parameters, 2, state, 8), FRIT_ERROR_VALUE);
    cr_expect(strstr(frit_last_error(), "take 9 arrays of state, not 8") && !state[7]);
    cr_assert_eq(frit_optimizer_state(chain, parameters, 2, state, 9), FRIT_OK);
    for (int i = 0; i < COUNT_OF(bytes); i++) {
        cr_expect_eq((int64_t)frit_buffer_bytes(state[i]), bytes[i], "entry %d", i);
        frit_buffer_free(state[i]);
    }
    frit_buffer_free(parameters[0]);
    frit_buffer_free(parameters[1]);
}

Test(optim, clipping_passes_zeros_and_nan_on) {
    frit_optimizer *clip = frit_clip_by_global_norm(frit_float(graph, 10));
    frit_value *changes[] = {FLOATS(12), DOUBLES(-16), FLOATS(0), FLOATS(1, NAN)};
    frit_optimizer_update(clip, changes, NULL, 2, changes, NULL, 0);
    for (int i = 2; i < 4; i++)
        frit_optimizer_update(clip, &changes[i], NULL, 1, &changes[i], NULL, 0);
    EXPECT(frit_concat(changes, 4, 0), 6, -8, 0, NAN, NAN);
    EXPECT_TYPE(changes[0], "float32[1]");
}

Test(optim, adam_may_count_steps_for_each_parameter) {
    frit_value *half = frit_float(graph, 0.5);
    frit_optimizer *adam = frit_adam(frit_float(graph, 1), half, half, frit_float(graph, 0));
    frit_value *changes[] = {DOUBLES(4), DOUBLES(4)};
    frit_value *state[5];
    frit_optimizer_init(adam, changes, 2, state, 5);
    state[0] = frit_astype(INTS(0, 1), FRIT_INT64);
    frit_optimizer_update(adam, changes, NULL, 2, changes, state, 5);
    EXPECT(state[0], 1, 2);
    EXPECT_NEAR(frit_concat(changes, 2, 0), 1e-15, -1, -(2 / 0.75) / sqrt(8 / 0.75));
}

Test(optim, rmsprop_may_add_epsilon_outside_the_root) {
    frit_optimizer *rmsprop = frit_rmsprop_epsilon_outside(
        frit_float(graph, 0.5), frit_float(graph, 0.75), frit_float(graph, 1));
    frit_value *change = DOUBLES(2, -6);
    frit_value *squares = NULL;
    frit_optimizer_init(rmsprop, &change, 1, &squares, 1);
    frit_optimizer_update(rmsprop, &change, NULL, 1, &change, &squares, 1);
    EXPECT(squares, 1, 9);
    EXPECT(change, -0.5, 0.75);
}

Test(optim, schedules) {
    frit_value *steps = INTS(0, 2, 4, 6, 9);
    EXPECT(frit_linear_schedule(steps, 1, 3, 4, 2), 1, 1, 2, 3, 3);
    EXPECT(frit_exponential_schedule(steps, 8, 0.5, 4, 0, true), 8, 8, 4, 4, 2);
    EXPECT(frit_cosine_schedule(steps, 3, 1, 4), 3, 2, 1, 1, 1);
    EXPECT(frit_warmup_cosine_schedule(steps, 1, 4, 0, 2, 6), 1, 4, 2, 0, 0);
    EXPECT(frit_piecewise_schedule(steps, 1, (int64_t[]){6, 2}, (double[]){3, 2}, 2), 1, 2, 2, 6,
           6);
    EXPECT_TYPE(frit_cosine_schedule(FLOATS(0, 2), 3, 1, 4), "float32[2]");
    cr_expect(frit_value_is_weak(frit_cosine_schedule(steps, 3, 1, 4)));
    cr_expect(frit_value_is_weak(frit_cosine_schedule(frit_int(graph, 1), 3, 1, 4)));
    EXPECT_REFUSED(frit_linear_schedule(steps, 1, 0, -1, 0), FRIT_ERROR_VALUE, "negative");
    EXPECT_REFUSED(frit_exponential_schedule(steps, 1, 0, 1, 0, false), FRIT_ERROR_VALUE,
                   "above 0");
    EXPECT_REFUSED(frit_cosine_schedule(steps, 1, 0, 0), FRIT_ERROR_VALUE, "at least one step");
    EXPECT_REFUSED(frit_piecewise_schedule(steps, 1, NULL, NULL, 1), FRIT_ERROR_VALUE, "NULL");
    cr_expect_null(frit_warmup_cosine_schedule(NULL, 0, 1, 0, 1, 2));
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

static frit_value *given(frit_value *step, void *value) {
    (void)step;
    return value;
}

Test(optim, bad_chains_and_schedules) {
    frit_value *rate = frit_float(graph, 0.01);
    frit_value *w = FLOATS(1, 2);
    frit_value *update = NULL;
    frit_optimizer *sgd = frit_sgd(rate, NULL);
    frit_optimizer *decay = frit_add_decayed_weights(rate);
    cr_expect_null(frit_chain(&sgd, 0));
    cr_expect_null(frit_chain((frit_optimizer *[]){NULL}, 1));
    EXPECT_REFUSED(frit_chain((frit_optimizer *[]){NULL, sgd}, 2), FRIT_ERROR_VALUE,
                   "part 0 is NULL");
    frit_optimizer *many = sgd;
    for (int i = 0; i < 7; i++)
        many = frit_chain((frit_optimizer *[]){many, many}, 2);
    EXPECT_REFUSED(many, FRIT_ERROR_LIMIT, "more than 64 parts");
    EXPECT_REFUSED(frit_nesterov(rate, NULL), FRIT_ERROR_VALUE, "NULL");
    EXPECT_REFUSED(frit_with_schedule(decay, given, rate), FRIT_ERROR_VALUE, "no learning rate");
    EXPECT_REFUSED(frit_with_schedule(sgd, NULL, NULL), FRIT_ERROR_VALUE, "schedule is NULL");
    EXPECT_REFUSED(train(frit_with_schedule(sgd, given, NULL)), FRIT_ERROR_VALUE, "give a scalar");
    EXPECT_REFUSED(train(frit_with_schedule(sgd, given, w)), FRIT_ERROR_VALUE, "give a scalar");
    EXPECT_REFUSED(frit_optimizer_update(decay, &w, NULL, 1, &update, NULL, 0), FRIT_ERROR_VALUE,
                   "needs the parameters");
    EXPECT_REFUSED(
        frit_optimizer_update(decay, &w, (frit_value *[]){FLOATS(1)}, 1, &update, NULL, 0),
        FRIT_ERROR_VALUE, "parameter 0 is float32[1], but its gradient is float32[2]");
    cr_expect_null(update);
    EXPECT_REFUSED(frit_global_norm((frit_value *[]){w, INTS(1)}, 2), FRIT_ERROR_TYPE, "entry 1");
}
