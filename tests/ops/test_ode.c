/* The ODE solvers, against closed forms. tests/python/test_ode.py goes further, on compiled code.
 */
#include "evaluate.h"

TestSuite(ode, .init = open_graph, .fini = close_graph);

/* x' = v and v' = -k x, with k as `user`. */
static void spring(frit_value *const *u, frit_value *t, frit_value **rates, int count, void *user) {
    (void)t;
    cr_assert_eq(count, 2);
    rates[0] = u[1];
    rates[1] = frit_negative(frit_multiply(user, u[0]));
}

/* u' = 2 t u^2, so that u = 1 / (1 / u(0) - t^2). */
static void runaway(frit_value *const *u, frit_value *t, frit_value **rates, int count,
                    void *user) {
    (void)user;
    for (int i = 0; i < count; i++)
        rates[i] = frit_multiply(frit_add(t, t), frit_square(u[i]));
}

static void idle(frit_value *const *u, frit_value *t, frit_value **rates, int count, void *user) {
    (void)u;
    (void)t;
    for (int i = 0; i < count; i++)
        rates[i] = user;
}

static frit_value *adaptive(frit_value *u0, frit_value *ts, int64_t max_steps) {
    frit_value *solution = NULL;
    frit_ode_tsit5(runaway, NULL, &u0, 1, ts, NULL, NULL, max_steps, &solution);
    return solution;
}

static frit_value *fixed(frit_value *u0, frit_value *ts, int64_t substeps) {
    frit_value *solution = NULL;
    frit_ode_rk4(runaway, NULL, &u0, 1, ts, substeps, &solution);
    return solution;
}

Test(ode, a_spring_and_its_gradients_backward_in_time) {
    frit_value *k = DOUBLES(4);
    frit_value *u0[] = {DOUBLES(1), DOUBLES(0)};
    frit_value *ts = DOUBLES(0, -0.5, -1);
    frit_value *tight = frit_float(graph, 1e-10);
    frit_value *solutions[2][2];
    frit_ode_tsit5(spring, k, u0, 2, ts, tight, tight, 200, solutions[0]);
    frit_ode_rk4(spring, k, u0, 2, ts, 100, solutions[1]);
    for (int method = 0; method < 2; method++) {
        frit_value *x = solutions[method][0];
        EXPECT_TYPE(x, "float64[3, 1]");
        EXPECT_NEAR(x, 1e-7, 1, cos(1), cos(2));
        EXPECT_NEAR(solutions[method][1], 1e-7, 0, 2 * sin(1), 2 * sin(2));
        EXPECT_NEAR(gradient(x, u0[0]), 1e-7, 1 + cos(1) + cos(2));
        EXPECT_NEAR(gradient(x, k), 1e-7, -sin(1) / 8 - sin(2) / 4);
        EXPECT_NEAR(gradient(x, ts), 1e-6, -2 * sin(1) - 2 * sin(2), 2 * sin(1), 2 * sin(2));
    }
}

Test(ode, repeated_times_and_a_single_one) {
    EXPECT_NEAR(adaptive(FLOATS(-1), FLOATS(0, 0, 1, 1, 2), 100), 1e-4, -1, -1, -0.5, -0.5, -0.2);
    EXPECT_NEAR(fixed(FLOATS(-1), FLOATS(0, 0, 1, 1, 2), 20), 1e-4, -1, -1, -0.5, -0.5, -0.2);
    EXPECT(adaptive(FLOATS(3), FLOATS(7), 0), 3);
    EXPECT(fixed(FLOATS(3), FLOATS(7), 1), 3);
}

Test(ode, a_solve_that_cannot_finish_fails_the_call) {
    EXPECT_FAILED_CALL(adaptive(FLOATS(-1), FLOATS(0, 9), 3), FRIT_ERROR_LIMIT, "max_steps, 3");
    EXPECT_FAILED_CALL(adaptive(FLOATS(1), FLOATS(0, 2), 999), FRIT_ERROR_VALUE, "short enough");
    EXPECT_FAILED_CALL(adaptive(FLOATS(NAN), FLOATS(0, 2), 999), FRIT_ERROR_VALUE, "short enough");
    EXPECT_FAILED_CALL(adaptive(FLOATS(0), FLOATS(0, 2, 1), 9), FRIT_ERROR_VALUE, "out of order");
    EXPECT_FAILED_CALL(fixed(FLOATS(1), FLOATS(0, 2), 50), FRIT_ERROR_VALUE, "not finite");
}

/* u' = a - 5 u, with a as `user`. */
static void relaxation(frit_value *const *u, frit_value *t, frit_value **rates, int count,
                       void *user) {
    (void)t;
    (void)count;
    rates[0] = frit_subtract(user, frit_multiply(frit_float(graph, 5), u[0]));
}

/* u' = 2 before the time `user`, and 0.5 after it. */
static void two_rates(frit_value *const *u, frit_value *t, frit_value **rates, int count,
                      void *user) {
    (void)u;
    (void)count;
    rates[0] = frit_where(frit_less(t, user), frit_float(graph, 2), frit_float(graph, 0.5));
}

Test(ode, gradients_at_an_equilibrium_and_by_a_switch) {
    frit_value *a = FLOATS(5);
    frit_value *u0 = FLOATS(1);
    frit_value *u = NULL;
    frit_ode_tsit5(relaxation, a, &u0, 1, FLOATS(0, 10), NULL, NULL, 4096, &u);
    EXPECT_NEAR(gradient(u, a), 1e-5, 0.2);

    frit_value *when = FLOATS(1);
    frit_ode_options options = {.stops = FLOATS(2.5F, 1),
                                .max_step = frit_float(graph, 0.5),
                                .max_steps = 99,
                                .substeps = 2};
    for (options.method = FRIT_ODE_TSIT5; options.method <= FRIT_ODE_ROSENBROCK; options.method++) {
        frit_ode_solve(two_rates, when, &u0, 1, FLOATS(0, 3), &options, &u);
        EXPECT_NEAR(u, 1e-5, 1, 4);
        EXPECT_NEAR(gradient(u, when), 1e-5, 1.5);
    }
    EXPECT_REFUSED(frit_ode_solve(two_rates, when, &u0, 1, u0, &options, &u), FRIT_ERROR_VALUE,
                   "no method");
}

Test(ode, refuses_bad_input) {
    frit_value *u = FLOATS(1);
    frit_value *ts = FLOATS(0, 1);
    frit_value *solution = u;
    EXPECT_REFUSED(adaptive(INTS(1), ts, 9), FRIT_ERROR_TYPE, "not a float");
    EXPECT_REFUSED(adaptive(u, NULL, 9), FRIT_ERROR_VALUE, "NULL");
    EXPECT_REFUSED(adaptive(NULL, ts, 9), FRIT_ERROR_VALUE, "NULL");
    EXPECT_REFUSED(adaptive(u, ts, -1), FRIT_ERROR_VALUE, "negative");
    EXPECT_REFUSED(fixed(u, ts, 0), FRIT_ERROR_VALUE, "positive");
    EXPECT_REFUSED(frit_ode_rk4(NULL, NULL, &u, 1, ts, 1, &solution), FRIT_ERROR_VALUE, "NULL");
    EXPECT_REFUSED(frit_ode_rk4(idle, NULL, &u, 1, ts, 1, &solution), FRIT_ERROR_VALUE, "rates");
    EXPECT_REFUSED(frit_ode_tsit5(idle, ts, &u, 1, ts, NULL, NULL, 9, &solution), FRIT_ERROR_VALUE,
                   "its rate is float32[2]");
    cr_expect_null(solution);
    EXPECT_NEAR(fixed(FLOATS(-1), ts, 20), 1e-4, -1, -0.5);
}

static frit_value *first_of(frit_value *const *u, frit_value *t, int count, void *user) {
    (void)t;
    (void)count;
    (void)user;
    return u[0];
}

Test(ode, an_event_ends_a_spring_after_a_quarter_period) {
    frit_value *k = DOUBLES(4);
    frit_value *u0[] = {DOUBLES(1), DOUBLES(0)};
    frit_value *solution[2];
    frit_ode_event event = {first_of, .direction = -1};
    frit_ode_options options = {FRIT_ODE_ROSENBROCK, .max_steps = 99, .events = &event,
                                .event_count = 1};
    frit_value *ts = DOUBLES(0, 3);
    frit_ode_report report = frit_ode_integrate(spring, k, u0, 2, ts, &options, solution);
    EXPECT(report.status, FRIT_ODE_EVENT);
    EXPECT_NEAR(report.t_final, 1e-5, M_PI / 4);
    EXPECT_NEAR(gradient(report.t_final, k), 1e-4, -M_PI / 32);

    event.direction = 2;
    EXPECT_REFUSED(frit_ode_integrate(spring, k, u0, 2, ts, &options, solution), FRIT_ERROR_VALUE,
                   "direction");
    event = (frit_ode_event){0};
    EXPECT_REFUSED(frit_ode_solve(spring, k, u0, 2, ts, &options, solution), FRIT_ERROR_VALUE,
                   "needs a condition");
    event = (frit_ode_event){first_of, .affect = idle};
    EXPECT_REFUSED(frit_ode_solve(spring, k, u0, 2, ts, &options, solution), FRIT_ERROR_VALUE,
                   "new values");
    options.events = NULL;
    EXPECT_REFUSED(report = frit_ode_integrate(spring, k, u0, 2, ts, &options, solution),
                   FRIT_ERROR_VALUE, "NULL");
    cr_expect(!report.success && !solution[0]);
}

Test(ode, noise_and_its_bad_input) {
    frit_value *key = frit_random_key(frit_int(graph, 1));
    frit_value *u0 = DOUBLES(0);
    frit_value *ts = DOUBLES(0, 1);
    frit_sde equation = {idle, idle, DOUBLES(1)};
    frit_value *coarse = NULL;
    frit_value *fine = NULL;
    frit_sde_solve(&equation, &u0, 1, ts, key, FRIT_SDE_EULER, 1, &coarse);
    frit_sde_solve(&equation, &u0, 1, ts, key, FRIT_SDE_HEUN, 8, &fine);
    EXPECT_NEAR(frit_exp(frit_subtract(coarse, fine)), 1e-14, 1, 1);
    EXPECT_REFUSED(frit_sde_solve(NULL, &u0, 1, ts, key, FRIT_SDE_HEUN, 1, &fine), FRIT_ERROR_VALUE,
                   "NULL");
    EXPECT_REFUSED(frit_sde_solve(&equation, &u0, 1, ts, NULL, FRIT_SDE_HEUN, 1, &fine),
                   FRIT_ERROR_VALUE, "NULL");
    EXPECT_REFUSED(frit_sde_solve(&equation, NULL, 1, ts, key, FRIT_SDE_HEUN, 1, &fine),
                   FRIT_ERROR_VALUE, "NULL");
    cr_expect_null(fine);
}
