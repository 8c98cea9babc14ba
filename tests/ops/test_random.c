/* Random numbers, against Threefry's known answers, jax.random and their distributions. */
#include "evaluate.h"

TestSuite(random, .init = open_graph, .fini = close_graph);

static frit_value *key_of(int64_t seed) {
    return frit_random_key(frit_int(graph, seed));
}

/* Folding in enciphers one block. */
static frit_value *encipher(uint64_t key, uint64_t block) {
    return frit_random_fold_in(key_of((int64_t)key), frit_int(graph, (int64_t)block));
}

Test(random, threefry_known_answers) {
    EXPECT(encipher(0, 0), 0x6b200159, 0x99ba4efe);
    EXPECT(encipher(UINT64_MAX, UINT64_MAX), 0x1cb996fc, 0xbb002be7);
    EXPECT(encipher(0x13198a2e03707344, 0x243f6a8885a308d3), 0xc4923a9c, 0x483df7a0);
}

Test(random, keys_match_jax) {
    frit_value *keys[3];
    frit_random_split(key_of(42), 3, keys);
    EXPECT(key_of(-2), 4294967295, 4294967294);
    EXPECT(frit_concat(keys, 3, 0), 1832780943, 270669613, 64467757, 2916123636, 2465931498,
           255383827);
    EXPECT(frit_random_fold_in(key_of(42), frit_int(graph, 7)), 2547012911, 1371500959);
}

Test(random, draws_match_jax) {
    frit_value *key = key_of(42);
    frit_value *wide = frit_constant(graph, FRIT_UINT64, FRIT_SHAPE(2),
                                     (uint64_t[]){0x6d3e048f1022172d, 0x3d7b32dadd083f4});
    EXPECT(frit_random_bits(key, FRIT_UINT32, FRIT_SHAPE(2, 3)), 2098992034, 2919706841, 2646866425,
           2409546199, 1935504149, 2516274904);
    EXPECT(frit_random_bits(key, FRIT_UINT8, FRIT_SHAPE(3)), 162, 217, 249);
    EXPECT(frit_equal(frit_random_bits(key, FRIT_UINT64, FRIT_SHAPE(2)), wide), 1, 1);
    EXPECT(frit_random_uniform(key, FRIT_FLOAT32, FRIT_SHAPE(3), NULL, NULL), 0.48870956897735596,
           0.67979717254638672, 0.6162714958190918);
    EXPECT_NEAR(frit_random_uniform(key, FRIT_FLOAT64, FRIT_SHAPE(3), frit_int(graph, -2),
                                    frit_int(graph, 3)),
                1e-14, 0.13363783324954537, -1.9249496524234271, 0.87072208949767593);
    EXPECT_NEAR(frit_random_normal(key, FRIT_FLOAT32, FRIT_SHAPE(3)), 1e-6, -0.028304615989327431,
                0.4671318531036377, 0.29570296406745911);
    EXPECT_NEAR(frit_random_normal(key, FRIT_FLOAT64, FRIT_SHAPE(3)), 1e-8, -0.18471174528191162,
                -2.1698245603977542, 0.18693555179382582);
    EXPECT(frit_random_bernoulli(key, FRIT_SHAPE(8), frit_float(graph, 0.6)), 1, 0, 0, 1, 1, 1, 1,
           0);
}

Test(random, normal_draws_are_the_quantiles_of_uniform_ones) {
    enum { COUNT = 20000 };
    static double normal[COUNT];
    static double uniform[COUNT];
    cr_assert_eq(evaluate(frit_random_normal(key_of(1), FRIT_FLOAT64, FRIT_SHAPE(COUNT)), normal),
                 FRIT_OK);
    cr_assert_eq(
        evaluate(frit_random_uniform(key_of(1), FRIT_FLOAT64, FRIT_SHAPE(COUNT), NULL, NULL),
                 uniform),
        FRIT_OK);
    for (int i = 0; i < COUNT; i++)
        cr_assert(
            is_close(erfc(fabs(normal[i]) * M_SQRT1_2) / 2, fmin(uniform[i], 1 - uniform[i]), 2e-7),
            "%g at %g", normal[i], uniform[i]);
}

static frit_value *randint(frit_dtype dtype, int64_t count, int64_t low, int64_t high) {
    return frit_random_randint(key_of(3), dtype, FRIT_SHAPE(count), frit_int(graph, low),
                               frit_int(graph, high));
}

Test(random, randint_is_even_over_its_range) {
    frit_value *draws = frit_add(randint(FRIT_INT8, 9000, -1, 2), frit_int(graph, 1));
    EXPECT_NEAR(frit_sum(frit_one_hot(draws, 3, FRIT_INT32), FRIT_AXES(0), false), 0.06, 3000, 3000,
                3000);
    graph->effects.count = 0;
    EXPECT(frit_max(randint(FRIT_UINT8, 4000, 0, 256), FRIT_ALL_AXES, false), 255);
    EXPECT(randint(FRIT_INT32, 2, 5, -5), 5, 5);
    EXPECT_FAILED_CALL(randint(FRIT_UINT8, 1, 0, 257), FRIT_ERROR_OVERFLOW, "does not fit");
}

Test(random, dropout) {
    frit_value *x = FLOATS(1, 2, 3, 4, 5, 6, 7, 8);
    frit_value *y = frit_dropout(key_of(42), x, frit_float(graph, 0.4));
    EXPECT_NEAR(y, 1e-6, 1 / 0.6, 0, 0, 4 / 0.6, 5 / 0.6, 6 / 0.6, 7 / 0.6, 0);
    EXPECT(frit_dropout(key_of(42), x, frit_int(graph, 0)), 1, 2, 3, 4, 5, 6, 7, 8);
    EXPECT(gradient(frit_dropout(key_of(42), x, frit_int(graph, 1)), x), 0, 0, 0, 0, 0, 0, 0, 0);
    EXPECT_FAILED_CALL(frit_dropout(key_of(42), x, frit_float(graph, 1.5)), FRIT_ERROR_VALUE,
                       "rate");
}

Test(random, bad_arguments) {
    EXPECT_REFUSED(frit_random_key(frit_float(graph, 1)), FRIT_ERROR_TYPE, "integer scalar");
    EXPECT_REFUSED(frit_random_normal(INTS(1, 2), FRIT_FLOAT32, FRIT_SCALAR), FRIT_ERROR_TYPE,
                   "a key is uint32[2]");
    EXPECT_REFUSED(frit_random_normal(key_of(0), FRIT_INT32, FRIT_SCALAR), FRIT_ERROR_TYPE,
                   "int32");
    EXPECT_REFUSED(frit_random_split(key_of(0), -1, NULL), FRIT_ERROR_VALUE, "negative");
    EXPECT_REFUSED(frit_random_bernoulli(key_of(0), FRIT_SHAPE(3), FLOATS(0, 1)), FRIT_ERROR_VALUE,
                   "does not broadcast");
}
