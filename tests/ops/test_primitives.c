/* The ops of frit/primitives.h with bodies that JAX never writes, and with bad arguments.
 * tests/jax compares the usual ones with XLA. */
#include "evaluate.h"

TestSuite(primitives, .init = open_graph, .fini = close_graph);

static frit_value *apply(const char *name, frit_value *a, frit_value *b) {
    return frit_xla_elementwise(name, (frit_value *[]){a, b}, 2);
}

static frit_value *integer(int value) {
    return frit_astype(frit_int(graph, value), FRIT_INT32);
}

static void by_name(frit_value *const *x, frit_value **results, void *name) {
    results[0] = apply(name, x[0], x[1]);
}

static frit_xla_body named(const char *name) {
    return (frit_xla_body){by_name, (void *)name};
}

/* Appends the digits of the second to the first, whose powers of ten are beside them. */
static void append_digits(frit_value *const *x, frit_value **results, void *user) {
    (void)user;
    results[0] = apply("add", apply("multiply", x[0], x[3]), x[2]);
    results[1] = apply("multiply", x[1], x[3]);
}

Test(primitives, a_body_need_not_commute) {
    frit_xla_body body = {append_digits, NULL};
    frit_value *initial[] = {integer(0), integer(1)};
    frit_value *digits[] = {INTS(1, 2, 3, 4, 5), INTS(10, 10, 10, 10, 10)};
    frit_value *x[] = {digits[0], digits[1]};
    frit_xla_reduce(x, initial, 2, FRIT_AXES(0), body);
    EXPECT(x[0], 12345);

    const struct {
        frit_xla_window window;
        double expected[5];
    } cases[] = {{{3, 1, 1, 1, 1, 1}, {12, 123, 234, 345, 45}},
                 {{5, 1, 1, 1, 4, 0}, {1, 12, 123, 1234, 12345}},
                 {{5, 1, 1, 1, 0, 4}, {12345, 2345, 345, 45, 5}},
                 {{2, 2, 2, 2, 0, 2}, {12, 23, 34, 45, 5}}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        memcpy((void *)x, (const void *)digits, sizeof x);
        frit_xla_reduce_window(x, initial, 2, &cases[i].window, body);
        expect_items(__LINE__, x[0], 0, cases[i].expected, 5);
    }
}

Test(primitives, padding_holds_an_initial_value_that_is_no_identity) {
    frit_value *x = INTS(1, 2, 3);
    frit_xla_reduce_window(&x, (frit_value *[]){integer(10)}, 1,
                           &(frit_xla_window){3, 1, 1, 1, 2, 0}, named("add"));
    EXPECT(x, 31, 23, 16);
}

/* It compares by the last digit, but with no key for either side. */
static void by_last_digit(frit_value *const *x, frit_value **results, void *user) {
    (void)user;
    frit_value *gap = apply("subtract", apply("remainder", x[0], integer(10)),
                            apply("remainder", x[1], integer(10)));
    results[0] = frit_xla_compare(gap, integer(0), FRIT_XLA_LT, false);
}

static void is_greater(frit_value *const *x, frit_value **results, void *user) {
    (void)user;
    results[0] = frit_xla_compare(x[0], x[1], FRIT_XLA_GT, false);
}

Test(primitives, any_comparator_sorts_stably) {
    frit_value *x[] = {INTS(25, 13, 45, 11, 33, 5, 9), DOUBLES(0, 1, 2, 3, 4, 5, 6)};
    frit_xla_sort(x, 2, 0, (frit_xla_body){by_last_digit, NULL});
    EXPECT(x[0], 11, 13, 33, 25, 45, 5, 9);
    EXPECT(x[1], 3, 1, 4, 0, 2, 5, 6);
    cr_expect_eq(count_needed(x[0], OP_SORT, 1), 0);

    frit_value *y[] = {INTS(1, 3, 1, 2), DOUBLES(0, 1, 2, 3)};
    frit_xla_sort(y, 2, 0, (frit_xla_body){is_greater, NULL});
    EXPECT(y[1], 1, 3, 0, 2);
    cr_expect_eq(count_needed(y[1], OP_SORT, 1), 1);
}

Test(primitives, select_and_scatter_takes_any_bodies) {
    frit_value *x = INTS(19, 21, 35, 47, 10);
    frit_xla_window window = {2, 1, 1, 1, 2, 0}; /* the first has only padding */
    frit_xla_body select = {by_last_digit, NULL};
    frit_value *source = INTS(13, 2, 3, 5, 7, 11);
    EXPECT(frit_xla_select_and_scatter(x, source, integer(1), &window, select, named("multiply")),
           2, 15, 7, 1, 11);
    EXPECT(frit_xla_select_and_scatter(x, source, integer(1), &window, select, named("add")), 3, 9,
           8, 1, 12);
}

static void second(frit_value *const *x, frit_value **results, void *user) {
    (void)user;
    results[0] = x[1];
}

static const frit_xla_indexing elements = {
    .collapsed_axes = {1, {0}}, .indexed_axes = {1, {0}}, .index_vector_axis = 1};

Test(primitives, a_scatter_drops_what_a_gather_clamps) {
    frit_value *indices = INTS(2, -1, 2, 7, 0, 3);
    EXPECT(frit_xla_gather(INTS(4, 5, 6), indices, &elements, FRIT_SHAPE(1)), 6, 4, 6, 6, 4, 6);

    frit_value *x = INTS(4, 5, 6);
    frit_value *updates = INTS(1, 2, 3, 4, 5, 6);
    frit_xla_scatter(&x, &updates, 1, indices, &elements, (frit_xla_body){second, NULL});
    EXPECT(x, 5, 5, 3);
    frit_xla_scatter(&x, &updates, 1, INTS(9, 9, -9, 3, 3, 3), &elements,
                     (frit_xla_body){second, NULL});
    EXPECT(x, 5, 5, 3);

    frit_value *numbers[] = {INTS(4, 5, 6), INTS(10, 10, 10)};
    frit_xla_scatter(numbers, (frit_value *[]){updates, INTS(10, 10, 10, 10, 10, 10)}, 2, indices,
                     &elements, (frit_xla_body){append_digits, NULL});
    EXPECT(numbers[0], 45, 5, 613);

    frit_value *zeros = FLOATS(-0.0, -0.0, 1);
    frit_xla_scatter(&zeros, (frit_value *[]){FLOATS(NAN, 2)}, 1, INTS(-1, 2), &elements,
                     named("add"));
    EXPECT(zeros, -0.0, -0.0, 3);
}

static void below_limit(frit_value *const *x, frit_value **results, void *user) {
    (void)user;
    results[0] = frit_xla_compare(x[0], x[1], FRIT_XLA_LT, false);
}

static void count_to_three(frit_value *const *x, frit_value **results, void *user) {
    (void)user;
    results[0] = apply("add", x[0], integer(1));
    results[1] = integer(3);
}

Test(primitives, a_loop_whose_limit_changes_is_not_counted) {
    frit_value *carry[] = {integer(5), integer(9)};
    frit_xla_while(graph, carry, 2, (frit_xla_body){below_limit, NULL},
                   (frit_xla_body){count_to_three, NULL});
    EXPECT(carry[0], 6);
}

static void constant(frit_value *const *x, frit_value **results, void *value) {
    (void)x;
    results[0] = integer(*(int *)value);
}

Test(primitives, a_case_out_of_range_takes_the_last_branch) {
    enum { BRANCHES = 100 };
    int values[BRANCHES];
    frit_xla_body branches[BRANCHES];
    for (int i = 0; i < BRANCHES; i++)
        branches[i] = (frit_xla_body){constant, (values[i] = 2 * i, &values[i])};
    const int cases[][2] = {{0, 0}, {37, 74}, {99, 198}, {100, 198}, {-1, 198}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        frit_value *result = NULL;
        frit_xla_case(integer(cases[i][0]), branches, BRANCHES, &result, 1);
        EXPECT(result, cases[i][1]);
    }
}

Test(primitives, integer_powers) {
    EXPECT(apply("power", INTS(2, -2, 1, -1, -1, 0, 5), INTS(10, 3, -4, -3, -2, 0, -1)), 1024, -8,
           1, -1, 1, 1, 0);
}

Test(primitives, bad_arguments_are_named) {
    frit_value *x = INTS(1, 2, 3);
    frit_value *list[] = {x};
    EXPECT_REFUSED(apply("plus", x, x), FRIT_ERROR_VALUE, "no such elementwise op");
    EXPECT_REFUSED(apply("add", x, FLOATS(1, 2, 3)), FRIT_ERROR_TYPE, "the types differ");
    EXPECT_REFUSED(frit_xla_gather(x, x, NULL, FRIT_SHAPE(1)), FRIT_ERROR_VALUE, "is NULL");
    EXPECT_REFUSED(frit_xla_gather(x, x, &(frit_xla_indexing){0}, FRIT_SHAPE(1)), FRIT_ERROR_VALUE,
                   "do not agree");
    EXPECT_REFUSED(frit_xla_dynamic_slice(x, (frit_value *[]){integer(0)}, FRIT_SHAPE(4)),
                   FRIT_ERROR_VALUE, "does not fit");
    EXPECT_REFUSED(frit_xla_sort(list, 1, 0, named("add")), FRIT_ERROR_TYPE, "not bool[]");
    cr_expect_null(list[0]);
    list[0] = x;
    EXPECT_REFUSED(frit_xla_reduce_window(list, (frit_value *[]){integer(0)}, 1,
                                          &(frit_xla_window){.size = 2}, named("add")),
                   FRIT_ERROR_VALUE, "out of range");
    cr_expect_null(graph->scope);
    cr_expect_null(frit_xla_elementwise("negate", (frit_value *[]){NULL}, 1));
}
