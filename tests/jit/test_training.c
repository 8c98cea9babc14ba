/* A short training run on the device under test, against the same run in the CPU's interpreter. */
#include "base/integer.h"
#include "ir/interpreter/interpret.h"
#include "support/calls.h"
#include "support/dice.h"

#include <criterion/criterion.h>
#include <math.h>

TestSuite(training, .fini = release_test_objects);

enum { STEPS = 30, BATCH = 48, FEATURES = 6, HIDDEN = 20, CLASSES = 3, PARAMETERS = 4 };

/* The arguments, of which those before RATE are updated. */
enum { STATE = PARAMETERS, TOTAL = STATE + FRIT_ADAM_STATE_COUNT(PARAMETERS), RATE, X, Y, COUNT };

typedef struct Run {
    Dice dice;
    Array arrays[COUNT]; /* the interpreter's */
    frit_buffer *buffers[COUNT];
} Run;

static Array random_floats(Run *run, frit_shape shape) {
    Array array = array_new((Type){FRIT_FLOAT32, shape});
    for (int64_t i = 0; i < array_elements(&array); i++)
        array_set_number(&array, i, roll_real(&run->dice, -0.5, 0.5));
    return array;
}

/* A row's class is the greatest of its first three features. */
static void next_batch(Run *run, int step) {
    Array *x = &run->arrays[X];
    *x = random_floats(run, FRIT_SHAPE(BATCH, FEATURES));
    run->arrays[Y] = array_new((Type){FRIT_INT32, FRIT_SHAPE(BATCH)});
    for (int row = 0; row < BATCH; row++) {
        int best = 0;
        for (int i = 1; i < CLASSES; i++)
            if (array_number(x, row * FEATURES + i) > array_number(x, row * FEATURES + best))
                best = i;
        array_set(&run->arrays[Y], row, scalar_from_int(FRIT_INT32, best));
    }
    double rate = 0.05 / (1 + 0.1 * step);
    run->arrays[RATE] = array_parse(test_format("float64[] %a", rate));
    run->buffers[RATE] = test_adopt(frit_buffer_from_float(rate));
    run->buffers[X] = test_upload(x);
    run->buffers[Y] = test_upload(&run->arrays[Y]);
}

static void start_run(Run *run) {
    const frit_shape shapes[PARAMETERS] = {FRIT_SHAPE(FEATURES, HIDDEN), FRIT_SHAPE(HIDDEN),
                                           FRIT_SHAPE(HIDDEN, CLASSES), FRIT_SHAPE(CLASSES)};
    for (int i = 0; i < PARAMETERS; i++) {
        run->arrays[i] = random_floats(run, shapes[i]);
        run->buffers[i] = test_upload(&run->arrays[i]);
    }
    cr_assert_eq(frit_adam_state(run->buffers, PARAMETERS, run->buffers + STATE), FRIT_OK);
    run->buffers[TOTAL] = test_buffer("float32[] 0");
    for (int i = STATE; i < TOTAL; i++)
        run->arrays[i] = buffer_contents(test_adopt(run->buffers[i]));
    run->arrays[TOTAL] = array_parse("float32[] 0");
    next_batch(run, 0);
}

static frit_graph *trace_step(const Run *run) {
    frit_graph *graph = test_graph();
    frit_value *in[COUNT];
    for (int i = 0; i < COUNT; i++)
        in[i] = input_like(graph, run->buffers[i]);
    frit_value *hidden = frit_tanh(frit_add(frit_matmul(in[X], in[0]), in[1]));
    frit_value *loss = frit_cross_entropy(frit_add(frit_matmul(hidden, in[2]), in[3]), in[Y]);
    frit_minimize(frit_adam(frit_astype(in[RATE], FRIT_FLOAT32), NULL, NULL, NULL), loss, in,
                  PARAMETERS, in + STATE, TOTAL - STATE);
    frit_update(in[TOTAL], frit_add(in[TOTAL], loss));
    return graph;
}

/* Returns the step's loss. */
static double interpret_step(const frit_graph *graph, Run *run) {
    double before = array_number(&run->arrays[TOTAL], 0);
    const void *inputs[COUNT];
    void *outputs[RATE];
    for (int i = 0; i < COUNT; i++)
        inputs[i] = run->arrays[i].data;
    for (int i = 0; i < RATE; i++)
        outputs[i] = (run->arrays[i] = array_new(run->arrays[i].type)).data;
    cr_assert_eq(interpret_graph(graph, false, inputs, outputs), FRIT_OK);
    return array_number(&run->arrays[TOTAL], 0) - before;
}

static int64_t standin_count(const char *name) {
    return test_standin() ? test_standin()->count(name) : 0;
}

/* What the stand-in has seen that a step in steady state must not do. */
static int64_t extra_work(void) {
    return standin_count("launches") + standin_count("instantiations") + standin_count("waits") +
           standin_count("allocations") + standin_count("host_allocations") +
           standin_count("bytes_to_host");
}

Test(training, follows_the_interpreter_and_learns) {
    Run run = {.dice.state = 1};
    start_run(&run);
    frit_graph *graph = trace_step(&run);
    frit_program *program = test_compile(graph, 2, false);
    double losses[STEPS];
    int64_t settled = 0;
    for (int step = 0; step < STEPS; next_batch(&run, ++step)) {
        losses[step] = interpret_step(graph, &run);
        test_run(program, run.buffers);
        if (step == 1)
            settled = extra_work();
    }
    cr_expect_eq(extra_work(), settled, "a step did more than launch its graph");
    cr_expect_eq(standin_count("graph_launches"), test_standin() ? STEPS : 0);
    cr_expect_lt(losses[STEPS - 1], losses[0] / 3);
    for (int i = 0; i <= TOTAL; i++) {
        Array actual = buffer_contents(run.buffers[i]);
        for (int64_t j = 0; j < array_elements(&actual); j++)
            cr_assert_lt(fabs(array_number(&actual, j) - array_number(&run.arrays[i], j)), 1e-4,
                         "argument %d differs at element %d", i, (int)j);
    }
}
