/* Minima and roots, against closed forms. tests/python/test_fitting.py goes further. */
#include "evaluate.h"

TestSuite(fit, .init = open_graph, .fini = close_graph);

/* exp(x) - a x, with a as `user`. */
static frit_value *bowl(frit_value *const *x, int count, void *user) {
    cr_assert_eq(count, 1);
    return user
               ? frit_reshape(frit_subtract(frit_exp(x[0]), frit_multiply(user, x[0])), FRIT_SCALAR)
               : NULL;
}

Test(fit, a_minimum_and_a_root_with_their_slopes) {
    frit_value *a = DOUBLES(2 / log(2));
    frit_value *x = DOUBLES(0);
    EXPECT(frit_optim_minimize(bowl, a, &x, 1, NULL).success, 1);
    EXPECT_NEAR(x, 1e-8, log(2 / log(2)));
    EXPECT_NEAR(gradient(x, a), 1e-8, log(2) / 2);
    x = DOUBLES(0);
    EXPECT(frit_optim_root(bowl, a, &x, 1, NULL).success, 1);
    EXPECT_NEAR(x, 1e-14, log(2));
    EXPECT_NEAR(gradient(x, a), 1e-12, log(2) / (2 - 2 / log(2)));
    x = DOUBLES(0);
    frit_fit_report cut_short =
        frit_optim_root(bowl, a, &x, 1, &(frit_fit_options){.max_steps = 2});
    EXPECT(cut_short.success, 0);
    EXPECT(cut_short.steps, 2);
}

Test(fit, refuses_bad_input) {
    frit_value *a = DOUBLES(3);
    frit_value *x = a;
    EXPECT_REFUSED(frit_optim_root(NULL, a, &x, 1, NULL), FRIT_ERROR_VALUE, "NULL");
    cr_expect_null(x);
    x = a;
    EXPECT_REFUSED(frit_optim_minimize(bowl, NULL, &x, 1, NULL), FRIT_ERROR_VALUE, "NULL");
    x = a;
    EXPECT_REFUSED(frit_optim_minimize(bowl, a, &x, 1, &(frit_fit_options){.tol = a}),
                   FRIT_ERROR_VALUE, "scalar");
    cr_expect_null(frit_optim_root(bowl, a, NULL, 1, NULL).success);
}
