/* Unrolling keeps the values of random graphs. What it gains is tested from Python. */
#include "base/integer.h"
#include "passes/simplify/simplify.h"
#include "passes/small_axes/small_axes.h"
#include "support/generate.h"
#include "support/harness.h"

#include <criterion/criterion.h>
#include <inttypes.h>

enum { QUICK_COUNT = 240 };

/* Whether any axis was unrolled. */
static bool check_unrolling(Reference reference, uint64_t seed) {
    Graph *graphs[] = {frit_graph_new(), frit_graph_new(), frit_graph_new(), reference.graph};
    simplify(test_arena(), reference.graph, reference.flush_subnormals, graphs[0]);
    bool unrolls = unroll_small_axes(test_arena(), graphs[0], UNROLL_EVERYWHERE, graphs[1]);
    if (unrolls) {
        simplify(test_arena(), graphs[1], reference.flush_subnormals, graphs[2]);
        cr_assert_eq(graph_verify(graphs[2]), FRIT_OK, "%s", frit_last_error());
        const char *fault = find_rewriting_fault(&reference, graphs[2]);
        cr_expect_null(fault, "seed %" PRIu64 ": %s", seed, fault);
    }
    for (int i = 0; i < COUNT_OF(graphs); i++)
        frit_graph_free(graphs[i]);
    arena_free(test_arena());
    return unrolls;
}

static void check_seeds(Reference (*generate)(Family, uint64_t)) {
    uint64_t first = test_setting("FRIT_TEST_SEED", 0);
    uint64_t count = test_setting("FRIT_TEST_COUNT", QUICK_COUNT);
    uint64_t unrolled = 0;
    for (uint64_t seed = first; seed < first + count; seed++)
        unrolled += check_unrolling(generate((Family)(seed % FAMILY_COUNT), seed), seed);
    cr_expect_geq(unrolled, count / 2);
}

Test(small_axes, keep_their_values) {
    check_seeds(generate_graph);
}

Test(small_axes, keep_their_values_in_loops) {
    check_seeds(generate_graph_with_loops);
}
