#include "support/tracing.h"

#include "codegen/cpu/cpu.h"
#include "passes/fuse/fuse.h"
#include "passes/simplify/simplify.h"
#include "support/array.h"

#include <criterion/criterion.h>

frit_graph *traced(void) {
    static frit_graph *graph;
    if (!graph)
        graph = frit_graph_new();
    return graph;
}

void returns(frit_value *value) {
    frit_output(traced(), value);
}

void trace_training(int64_t batch, const int64_t *widths, int layers) {
    int count = 2 * layers;
    frit_value **parameters = NEW_ARRAY(test_arena(), frit_value *, count);
    frit_value **state = NEW_ARRAY(test_arena(), frit_value *, FRIT_ADAM_STATE_COUNT(count));
    frit_value *x = FLOATS(batch, widths[0]);
    for (int layer = 0, i = 0; layer < layers; layer++, i += 2) {
        parameters[i] = FLOATS(widths[layer], widths[layer + 1]);
        parameters[i + 1] = FLOATS(widths[layer + 1]);
        x = frit_add(frit_matmul(layer ? frit_relu(x) : x, parameters[i]), parameters[i + 1]);
    }
    state[0] = frit_input(traced(), FRIT_INT64, FRIT_SCALAR);
    for (int i = 0; i < 2 * count; i++)
        state[1 + i] = frit_input(traced(), FRIT_FLOAT32, frit_value_shape(parameters[i % count]));
    frit_value *loss = frit_mean_squared_error(x, FLOATS(batch, widths[layers]));
    frit_minimize(frit_adam(frit_float(traced(), 1e-3), NULL, NULL, NULL), loss, parameters, count,
                  state, FRIT_ADAM_STATE_COUNT(count));
    frit_value *total = frit_input(traced(), FRIT_FLOAT32, FRIT_SCALAR);
    frit_update(total, frit_add(total, loss));
}

Graph *traced_simplified(void) {
    cr_assert_eq(frit_graph_status(traced()), FRIT_OK, "%s", frit_last_error());
    static Graph *simple;
    frit_graph_free(simple);
    simple = frit_graph_new();
    simplify(test_arena(), traced(), true, simple);
    return simple;
}

KernelList *traced_kernels(void) {
    KernelList *list = fuse(test_arena(), traced_simplified());
    order_kernels(list);
    cr_assert_eq(kernels_verify(list), FRIT_OK, "%s", frit_last_error());
    return list;
}

Schedule *traced_schedule(int threads) {
    Target *target = NEW(test_arena(), Target);
    cr_assert_eq(cpu_target("cpu:x86-64-v3", target), FRIT_OK);
    KernelList *list = traced_kernels();
    coalesce_batches(list, target);
    Schedule *schedule = schedule_kernels(list, target, threads);
    split_steps(schedule);
    lower_steps(schedule);
    plan_memory(schedule);
    build_driver(schedule);
    cr_assert_eq(module_verify(schedule->module), FRIT_OK, "%s", frit_last_error());
    return schedule;
}
