/* What loops cost on a GPU, in each of the ways that they can run, and how they fail. The values of
 * all kinds of loop are checked by the op cases and the random graphs. */
#include "base/cuda_plan.h"
#include "base/integer.h"
#include "jit/options.h"
#include "runtime/program.h"
#include "standin/standin.h"
#include "support/calls.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

TestSuite(loops, .fini = release_test_objects);

typedef enum Way { IN_A_BLOCK, IN_A_GRID, FROM_THE_HOST, WAY_COUNT } Way;

enum { LENGTH = 700, STEPS = 9 };
enum { READ = 2 }; /* the stand-in counts a copy to the host and the wait for it as two waits */

typedef struct Cost {
    int64_t graph_launches, kernels, waits, bytes_copied;
} Cost;

static Options options_for(Way way) {
    Options options = {.keep_source = true};
    cr_assert_eq(frit_options_set_target(&options, "cuda"), FRIT_OK, "%s", frit_last_error());
    if (way == IN_A_GRID)
        options.gpu.block_points = 0;
    if (way == FROM_THE_HOST)
        options.gpu.loop_kernels = 0;
    return options;
}

static frit_program *compile(const frit_graph *graph, Options options) {
    frit_program *program = frit_compile(graph, &options);
    cr_assert(program, "%s", frit_last_error());
    return program;
}

static frit_buffer *filled(Shape shape, double value) {
    Array array = array_new((Type){FRIT_FLOAT32, shape});
    for (int64_t i = 0; i < array_elements(&array); i++)
        array_set_number(&array, i, value);
    return test_adopt(frit_buffer_new_on("cuda", FRIT_FLOAT32, shape, array.data));
}

static frit_buffer *integer(int64_t value) {
    return test_adopt(frit_buffer_from_int(value));
}

static void expect_filled(const frit_buffer *buffer, double value) {
    Array array = buffer_contents(buffer);
    for (int64_t i = 0; i < array_elements(&array); i++)
        cr_assert_eq(array_number(&array, i), value, "element %d is %g, not %g", (int)i,
                     array_number(&array, i), value);
    cr_expect_str_empty(standin_fault());
}

static Cost costs_so_far(void) {
    standin_finish();
    return (Cost){standin_count("graph_launches") + standin_count("launches"),
                  standin_count("kernels"), standin_count("waits"),
                  standin_count("bytes_to_host") + standin_count("bytes_to_device") +
                      standin_count("bytes_on_device")};
}

/* Of a call in steady state, whose first result must be filled with `value`. */
static Cost cost_of(const frit_program *program, frit_buffer *const *arguments, double value) {
    test_run(program, arguments);
    int64_t instantiations = standin_count("instantiations");
    Cost before = costs_so_far();
    frit_buffer *result = test_run(program, arguments)[0];
    Cost after = costs_so_far();
    expect_filled(result, value);
    cr_expect_eq(standin_count("instantiations"), instantiations);
    return (Cost){after.graph_launches - before.graph_launches, after.kernels - before.kernels,
                  after.waits - before.waits, after.bytes_copied - before.bytes_copied};
}

static void expect_cost(Cost actual, Cost wanted) {
    cr_expect_eq(actual.graph_launches, wanted.graph_launches, "%d", (int)actual.graph_launches);
    cr_expect_eq(actual.kernels, wanted.kernels, "%d", (int)actual.kernels);
    cr_expect_eq(actual.waits, wanted.waits, "%d", (int)actual.waits);
    cr_expect_eq(actual.bytes_copied, wanted.bytes_copied, "%d", (int)actual.bytes_copied);
}

/* The runtime's first kernel, the copy of the first values, and the loop. */
static const Cost resident = {.graph_launches = 1, .kernels = 3};

/* Doubles a vector of equal elements, in two kernels of which each needs all of the other's. The
 * slice keeps them from fusing. */
static frit_value *doubled(frit_value *x) {
    frit_value *rest = frit_slice(x, &(frit_range){1, INT64_MAX, 1}, 1);
    frit_value *greatest = frit_max(rest, FRIT_ALL_AXES, false);
    return frit_add(x, greatest);
}

static frit_graph *scan_graph(const frit_buffer *first, int64_t length) {
    frit_graph *graph = test_graph();
    frit_value *x = input_like(graph, first);
    frit_region *scan = frit_scan_begin(graph, length, false, &x, 1);
    x = doubled(x);
    frit_scan_end(scan, &x, NULL, 0);
    frit_output(graph, x);
    return graph;
}

/* Doubles x until it is over 300. */
static frit_value *grown(frit_value *x) {
    frit_value *limit = frit_float(frit_value_graph(x), 300);
    frit_value *going = frit_less(frit_min(x, FRIT_ALL_AXES, false), limit);
    frit_region *loop = frit_while_begin(going, FRIT_UNBOUNDED, &x, 1);
    x = doubled(x);
    frit_while_end(loop, frit_less(frit_min(x, FRIT_ALL_AXES, false), limit), &x);
    return x;
}

Test(loops, a_scan_never_waits) {
    frit_buffer *ones = filled(FRIT_SHAPE(LENGTH), 1);
    const Cost costs[] = {resident, resident, {1 + STEPS, 3 + 3 * STEPS, 0, 0}};
    for (Way way = 0; way < WAY_COUNT; way++) {
        frit_program *program = compile(scan_graph(ones, STEPS), options_for(way));
        expect_cost(cost_of(program, &ones, 1 << STEPS), costs[way]);
        cr_expect_eq(strstr(program->source, "sync_grid") != NULL, way == IN_A_GRID);
        frit_program_free(program);
    }
}

Test(loops, a_while_reads_at_most_its_condition) {
    frit_buffer *ones = filled(FRIT_SHAPE(LENGTH), 1);
    frit_buffer *large = filled(FRIT_SHAPE(LENGTH), 400);
    frit_graph *graph = test_graph();
    frit_output(graph, grown(input_like(graph, ones)));
    for (Way way = 0; way < WAY_COUNT; way++) {
        frit_program *program = compile(graph, options_for(way));
        Cost some = cost_of(program, &ones, 1 << STEPS);
        Cost none = cost_of(program, &large, 400);
        if (way == FROM_THE_HOST) {
            expect_cost(none, (Cost){1, none.kernels, READ, 8});
            expect_cost(some, (Cost){1 + STEPS, some.kernels, (int64_t)READ * (1 + STEPS),
                                     (int64_t)8 * (1 + STEPS)});
        } else {
            expect_cost(some, (Cost){1, none.kernels, 0, 0});
        }
        frit_program_free(program);
    }
}

Test(loops, a_bound_is_read_once) {
    frit_buffer *arguments[] = {filled(FRIT_SHAPE(LENGTH), 1), integer(STEPS)};
    frit_graph *graph = test_graph();
    frit_value *x = input_like(graph, arguments[0]);
    frit_region *loop = frit_for_begin(frit_int(graph, 0), input_like(graph, arguments[1]), &x, 1);
    x = doubled(x);
    frit_for_end(loop, &x);
    frit_output(graph, x);
    frit_program *program = compile(graph, options_for(FROM_THE_HOST));
    Cost cost = cost_of(program, arguments, 1 << STEPS);
    expect_cost(cost, (Cost){1 + STEPS, cost.kernels, READ, 8});
    arguments[1] = integer(-3);
    cr_expect_eq(cost_of(program, arguments, 1).graph_launches, 1);
    frit_program_free(program);
}

Test(loops, a_grid_takes_the_blocks_that_the_device_holds) {
    standin_set("multiprocessors", 3);
    frit_buffer *ones = filled(FRIT_SHAPE(5000), 1);
    frit_graph *graph = scan_graph(ones, 3);
    for (int cooperative = 1; cooperative >= 0; cooperative--) {
        standin_set("cooperative", cooperative);
        frit_program *program = compile(graph, options_for(IN_A_BLOCK));
        cr_expect(strstr(frit_program_report(program), "on up to 20 blocks"));
        expect_cost(cost_of(program, &ones, 8), resident);
        frit_program_free(program);
    }
}

Test(loops, the_code_does_not_grow_with_the_steps) {
    frit_buffer *ones = filled(FRIT_SHAPE(LENGTH), 1);
    for (Way way = 0; way < WAY_COUNT; way++) {
        frit_program *few = compile(scan_graph(ones, 10), options_for(way));
        frit_program *many = compile(scan_graph(ones, 10000), options_for(way));
        cr_expect_lt(strlen(many->source), strlen(few->source) + 20);
        cr_expect_eq(many->executable.cuda->steps.count, few->executable.cuda->steps.count);
        frit_program_free(few);
        frit_program_free(many);
    }
}

/* (x, weights): minus what the layers of all the steps make of x. */
static frit_graph *layers_graph(frit_buffer *const *arguments, int layers) {
    frit_graph *graph = test_graph();
    frit_value *x = input_like(graph, arguments[0]);
    frit_value *weights = input_like(graph, arguments[1]);
    frit_region *scan = frit_scan_begin(graph, STEPS, false, &x, 1);
    for (int layer = 0; layer < layers; layer++)
        x = frit_matmul(x, weights);
    frit_scan_end(scan, &x, NULL, 0);
    frit_output(graph, frit_negative(x));
    return graph;
}

Test(loops, equal_kernels_of_a_body_share_their_code) {
    enum { SIDE = 32, LAYERS = 8 };
    frit_buffer *arguments[] = {filled(FRIT_SHAPE(SIDE, SIDE), 1),
                                filled(FRIT_SHAPE(SIDE, SIDE), 2.0 / SIDE)};
    frit_graph *graphs[] = {layers_graph(arguments, 2), layers_graph(arguments, LAYERS)};
    for (Way way = IN_A_BLOCK; way <= IN_A_GRID; way++) {
        frit_program *shallow = compile(graphs[0], options_for(way));
        frit_program *deep = compile(graphs[1], options_for(way));
        cr_expect_lt(deep->executable.cuda->cubin_size,
                     shallow->executable.cuda->cubin_size * 3 / 2);
        expect_filled(test_run(deep, arguments)[0], -ldexp(1, LAYERS * STEPS));
        frit_program_free(shallow);
        frit_program_free(deep);
    }
}

/* The weights are an argument, which moves from call to call. They are copied once, not each step.
 */
Test(loops, a_large_matmul_goes_to_the_library) {
    enum { SIDE = 16 };
    frit_buffer *arguments[] = {filled(FRIT_SHAPE(SIDE, SIDE), 1),
                                filled(FRIT_SHAPE(SIDE, SIDE), 2.0 / SIDE)};
    frit_graph *graph = layers_graph(arguments, 1);
    Options options = options_for(IN_A_BLOCK);
    options.gpu.library_side = SIDE;
    options.gpu.library_flops = 2.0 * SIDE * SIDE * SIDE;
    frit_program *program = compile(graph, options);
    Cost cost = cost_of(program, arguments, -(1 << STEPS));
    cr_expect_eq(standin_count("matmuls"), (int64_t)2 * STEPS);
    expect_cost(cost, (Cost){2 + STEPS, 4 + 2 * STEPS, 0, 0});
    frit_program_free(program);
}

/* (total, x): adds to the total what x grows to. It fails if x is negative, and never ends at 0. */
static frit_graph *total_graph(const frit_buffer *like) {
    frit_graph *graph = test_graph();
    frit_value *total = input_like(graph, like);
    frit_value *x = input_like(graph, like);
    frit_value *least = frit_min(x, FRIT_ALL_AXES, false);
    frit_check(frit_greater_equal(least, frit_float(graph, 0)), FRIT_ERROR_VALUE, "negative");
    frit_update(total, frit_add(total, grown(x)));
    frit_output(graph, frit_multiply(x, frit_float(graph, 0)));
    return graph;
}

Test(loops, none_starts_on_what_a_failed_call_left) {
    standin_set("watchdog", 50000000);
    for (Way way = 0; way < WAY_COUNT; way++) {
        frit_buffer *total = filled(FRIT_SHAPE(LENGTH), 5);
        frit_buffer *other = filled(FRIT_SHAPE(LENGTH), 7);
        frit_program *program = compile(total_graph(total), options_for(way));
        frit_buffer *zeros =
            test_run(program, (frit_buffer *[]){total, filled(FRIT_SHAPE(LENGTH), -1)})[0];
        test_run(program, (frit_buffer *[]){other, zeros});
        cr_expect_eq(frit_synchronize("cuda"), FRIT_ERROR_VALUE, "%s", frit_last_error());
        expect_filled(total, 5);
        expect_filled(other, 7);
        frit_program_free(program);
    }
}

Test(loops, a_failure_of_the_driver_changes_no_argument_and_leaks_no_graph) {
    frit_buffer *arguments[] = {filled(FRIT_SHAPE(LENGTH), 5), filled(FRIT_SHAPE(LENGTH), 1)};
    frit_program *program = compile(total_graph(arguments[0]), options_for(FROM_THE_HOST));
    frit_buffer *result = NULL;
    int failures = 0;
    for (int call = 1; call < 20 && !result; call++) {
        expect_filled(arguments[0], 5);
        standin_set("fail_call", call);
        failures += frit_program_run(program, arguments, 2, &result, 1) != FRIT_OK;
        standin_set("fail_call", 0);
    }
    cr_expect_geq(failures, 4);
    cr_assert(test_adopt(result));
    expect_filled(arguments[0], 5 + (1 << STEPS));
    frit_program_free(program);
    cr_expect_eq(standin_count("graphs"), 0);
}
