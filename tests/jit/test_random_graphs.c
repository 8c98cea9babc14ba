/* Compiled code against the interpreter, on random graphs.
 *
 * A seed fixes both the graph and the configuration. FRIT_TEST_SEED gives the first seed and
 * FRIT_TEST_COUNT the number for each family, so that a failure is repeated by
 *
 *     FRIT_TEST_SEED=123 FRIT_TEST_COUNT=1 jit_random_graphs --filter 'random_graphs/dots'
 */
#include "base/integer.h"
#include "passes/fuse/fuse.h"
#include "passes/simplify/simplify.h"
#include "support/device.h"
#include "support/generate.h"
#include "support/harness.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { QUICK_COUNT = 56, MOST_FAILURES = 5, SECONDS_FOR_A_SEED = 300 };

/* What to print if generated code crashes or hangs. */
static const char *volatile last_words;

static void say_last_words(int signal_number) {
    const char *text = last_words;
    if (text && write(STDERR_FILENO, text, strlen(text)) < 0)
        _exit(EXIT_FAILURE);
    (void)raise(signal_number);
}

static void catch_crashes(void) {
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT, SIGALRM};
    struct sigaction action = {.sa_handler = say_last_words, .sa_flags = SA_RESETHAND};
    for (int i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &action, NULL);
}

static const char *describe(const Reference *reference, const char *heading) {
    Text text = {.arena = test_arena()};
    graph_print(&text, reference->graph);
    return test_format("%s\n%s", heading, text.chars);
}

/* Cuts the graph down to the first of its values that is wrong when it is the only result. */
static void print_smallest_fault(Reference *reference, const Configuration *configuration) {
    Graph *graph = reference->graph;
    const int *uses = graph_count_uses(test_arena(), graph);
    graph->effects.count = 0;
    VEC_EACH (input, graph->inputs)
        *input = (GraphInput){.node = input->node};
    VEC_EACH (node, graph->nodes) {
        if (!uses[(*node)->id] || !(*node)->operand_count || (*node)->op == OP_CHECK ||
            (*node)->op == OP_LOOP)
            continue;
        graph->outputs.count = 1;
        graph->outputs.items[0] = *node;
        last_words = describe(reference, "Cut down to:");
        const char *fault = find_fault(reference, configuration);
        if (fault) {
            (void)fprintf(stderr, "%s%s\n", last_words, fault);
            return;
        }
    }
    (void)fprintf(stderr, "No value is wrong when it is the only result.\n");
}

/* Two more kinds of graph than there are families: each family in turn with loops, and updates. */
enum { WITH_LOOPS = FAMILY_COUNT, UPDATES, KIND_COUNT };

static Reference graph_of_kind(int kind, uint64_t seed) {
    if (kind == UPDATES)
        return generate_updates(seed, seed % 3 ? 130 : 400);
    return kind == WITH_LOOPS ? generate_graph_with_loops((Family)(seed / 4 % FAMILY_COUNT), seed)
                              : generate_graph((Family)kind, seed);
}

/* `threads` is 0 for those of the seed's own configuration. */
static bool seed_passes(int kind, uint64_t seed, int threads, bool cut_down) {
    Reference reference = graph_of_kind(kind, seed);
    Configuration configuration = configuration_numbered(seed);
    if (threads) {
        configuration.threads = threads;
        configuration.free_barriers = seed % 5 != 0;
    }
    const char *heading = test_format(
        "%s, seed %" PRIu64 " (%s, subnormals %s)", criterion_current_test->name, seed,
        configuration_text(&configuration), reference.flush_subnormals ? "flushed" : "kept");
    last_words = describe(&reference, heading);
    alarm(SECONDS_FOR_A_SEED);
    const char *fault = find_fault(&reference, &configuration);
    if (fault) {
        (void)fprintf(stderr, "%s%s\n", last_words, fault);
        cr_expect_fail("%s: %.*s", heading, (int)strcspn(fault, "\n"), fault);
        if (cut_down)
            print_smallest_fault(&reference, &configuration);
    }
    alarm(0);
    last_words = NULL;
    frit_graph_free(reference.graph);
    arena_free(test_arena());
    return !fault;
}

static void run_seeds(int kind) {
    uint64_t first = test_setting("FRIT_TEST_SEED", 0);
    uint64_t count = test_setting("FRIT_TEST_COUNT", QUICK_COUNT);
    int failures = 0;
    catch_crashes();
    for (uint64_t i = 0; i < count && failures < MOST_FAILURES; i++)
        failures += !seed_passes(kind, first + i, 0, !failures);
    cr_assert_eq(failures, 0);
}

Test(random_graphs, mixed) {
    run_seeds(FAMILY_MIXED);
}

Test(random_graphs, views) {
    run_seeds(FAMILY_VIEWS);
}

Test(random_graphs, indexing) {
    run_seeds(FAMILY_INDEXING);
}

Test(random_graphs, reductions) {
    run_seeds(FAMILY_REDUCTIONS);
}

Test(random_graphs, dots) {
    run_seeds(FAMILY_DOTS);
}

Test(random_graphs, training) {
    run_seeds(FAMILY_TRAINING);
}

Test(random_graphs, loops) {
    run_seeds(WITH_LOOPS);
}

Test(random_graphs, updates) {
    run_seeds(UPDATES);
}

/* The kinds take turns. A team that outnumbers the cores is slow, so the seeds are few. */
static void run_team(int threads) {
    uint64_t first = test_setting("FRIT_TEST_SEED", 0);
    uint64_t count = test_setting("FRIT_TEST_COUNT", (uint64_t)2 * KIND_COUNT);
    catch_crashes();
    for (uint64_t seed = first; seed < first + count && !test_device_is_gpu(); seed++)
        cr_assert(seed_passes((int)(seed % KIND_COUNT), seed, threads, true));
}

Test(random_graphs, sixteen_threads) {
    run_team(16);
}

Test(random_graphs, sixty_four_threads) {
    run_team(64);
}

/* The most that the kernels inside loops read and write. */
static double bytes_in_steps(const KernelList *list) {
    double bytes = 0;
    VEC_EACH (entry, list->kernels) {
        const Kernel *kernel = *entry;
        if (kernel->kind == KERNEL_LOOP)
            bytes += (double)kernel->loop->most_steps * bytes_in_steps(kernel->loop->body);
        else if (list->is_body)
            bytes += kernel_bytes(kernel);
    }
    return bytes;
}

static double bytes_of_updates(uint64_t seed, int64_t length) {
    Graph *graph = generate_updates(seed, length).graph;
    Graph *simple = frit_graph_new();
    simplify(test_arena(), graph, false, simple);
    KernelList *list = fuse(test_arena(), simple);
    order_kernels(list);
    cr_assert_eq(kernels_verify(list), FRIT_OK, "seed %" PRIu64 ": %s", seed, frit_last_error());
    double bytes = bytes_in_steps(list);
    frit_graph_free(simple);
    frit_graph_free(graph);
    arena_free(test_arena());
    return bytes;
}

/* If a step cost more for a longer array, a loop along that array would be quadratic. */
Test(random_graphs, updates_cost_what_they_write) {
    enum { LENGTH = 1000 };
    uint64_t first = test_setting("FRIT_TEST_SEED", 0);
    uint64_t count = test_setting("FRIT_TEST_COUNT", (uint64_t)4 * QUICK_COUNT);
    for (uint64_t seed = first; seed < first + count; seed++) {
        double shorter = bytes_of_updates(seed, LENGTH);
        double longer = bytes_of_updates(seed, (int64_t)10 * LENGTH);
        cr_expect_leq(longer, shorter, "seed %" PRIu64 ": the steps move %.0f bytes, and then %.0f",
                      seed, shorter, longer);
    }
}

/* The reference follows loops in its own way, so it checks the interpreter's too. */
Test(random_graphs, interpreted_loops) {
    uint64_t first = test_setting("FRIT_TEST_SEED", 0);
    for (uint64_t seed = first; seed < first + test_setting("FRIT_TEST_COUNT", QUICK_COUNT);
         seed++) {
        Reference reference = graph_of_kind(WITH_LOOPS, seed);
        const char *fault = find_interpreter_fault(&reference);
        cr_expect_null(fault, "seed %" PRIu64 ": %s", seed, fault);
        frit_graph_free(reference.graph);
        arena_free(test_arena());
    }
}

typedef struct Coverage {
    bool ops[OP_COUNT];
    bool dtypes[DTYPE_COUNT];
    bool ranks[FRIT_MAX_RANK + 1];
} Coverage;

/* Returns the share of result elements that are closely bounded, with each result counting alike.
 */
static double survey(Reference *reference, Coverage *coverage) {
    const Graph *graph = reference->graph;
    const int *uses = graph_count_uses(test_arena(), graph);
    VEC_EACH (node, graph->nodes) {
        coverage->ops[(*node)->op] |= uses[(*node)->id] > 0;
        coverage->dtypes[(*node)->type.dtype] |= uses[(*node)->id] > 0;
        coverage->ranks[node_rank(*node)] |= uses[(*node)->id] > 0;
    }
    NodeVec results = results_of(graph);
    double sharp = 0;
    VEC_EACH (result, results) {
        int64_t count = node_elements(*result);
        const Expected *expected = reference_value(reference, *result);
        sharp += count ? (double)expected_sharp_elements(expected) / (double)count : 1;
    }
    return sharp / results.count;
}

/* The tests above pass all too easily if the generator stops reaching something, or if the error
 * bounds swell. */
Test(generator, reaches_everything_with_sharp_bounds) {
    enum { SEEDS = 150 };
    Coverage coverage = {0};
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        double sharp = 0;
        for (uint64_t seed = 0; seed < SEEDS; seed++) {
            Reference reference = graph_of_kind(kind, seed);
            sharp += survey(&reference, &coverage) / SEEDS;
            frit_graph_free(reference.graph);
            arena_free(test_arena());
        }
        cr_expect_gt(sharp, 0.85, "kind %d: only %.2f of results are sharp", kind, sharp);
    }
    for (Op op = 0; op < OP_COUNT; op++)
        cr_expect_eq(coverage.ops[op], has_reference(op), "%s", op_table[op].name);
    for (frit_dtype dtype = 0; dtype_is_valid(dtype); dtype++)
        cr_expect(coverage.dtypes[dtype], "no graph has %s", frit_dtype_name(dtype));
    for (int rank = 0; rank <= FRIT_MAX_RANK; rank++)
        cr_expect(coverage.ranks[rank], "no graph has rank %d", rank);
}
