/* Collectives from C, on one rank. tests/python/test_distributed.py runs jobs of several. */
#include "support/round_trip.h"
#include "support/tracing.h"

#include <criterion/criterion.h>
#include <string.h>

enum { LAYERS = 3, WIDTH = 10 };

static int count_exchanges(const KernelList *list) {
    int count = 0;
    VEC_EACH (kernel, list->kernels)
        count += (*kernel)->kind == KERNEL_EXCHANGE;
    return count;
}

Test(distributed, gradients_are_computed_straight_into_one_message) {
    frit_value *weights[LAYERS];
    frit_value *gradients[LAYERS];
    frit_value *x = FLOATS(32, WIDTH);
    for (int i = 0; i < LAYERS; i++)
        x = frit_tanh(frit_matmul(x, weights[i] = FLOATS(WIDTH, WIDTH)));
    frit_grad(frit_sum(x, FRIT_ALL_AXES, false), weights, LAYERS, gradients);
    frit_all_reduce(gradients, LAYERS, FRIT_REDUCE_SUM);
    for (int i = 0; i < LAYERS; i++)
        frit_update(weights[i], frit_subtract(weights[i], gradients[i]));

    const KernelList *list = traced_kernels();
    cr_assert_eq(count_exchanges(list), 1);
    bool is_written[LAYERS] = {0};
    VEC_EACH (kernel, list->kernels) {
        VEC_EACH (access, (*kernel)->accesses) {
            if (!access->is_store || !access->buffer->whole || (*kernel)->kind == KERNEL_EXCHANGE)
                continue;
            cr_expect_eq((*kernel)->kind, KERNEL_DOT);
            cr_assert_eq(access->buffer->offset % 448, 0); /* 400 bytes, in whole cache lines */
            is_written[access->buffer->offset / 448] = true;
        }
    }
    cr_expect(is_written[0] && is_written[1] && is_written[2]);
}

Test(distributed, only_a_dependence_or_another_kind_takes_another_message) {
    frit_value *x = FLOATS(3);
    frit_value *values[] = {x, x, x};
    frit_all_reduce(&values[0], 1, FRIT_REDUCE_SUM);
    frit_broadcast_from(&values[1], 1, 0);
    frit_all_reduce(&values[2], 1, FRIT_REDUCE_MEAN);
    cr_expect_eq(count_exchanges(traced_kernels()), 2);
    frit_all_reduce(values, 3, FRIT_REDUCE_SUM);
    cr_expect_eq(count_exchanges(traced_kernels()), 3);
}

Test(distributed, collectives_and_their_gradients_survive_a_graph_file) {
    frit_value *x = FLOATS(3);
    frit_value *y = x;
    frit_region *scan = frit_scan_begin(traced(), 3, false, &y, 1);
    frit_all_reduce(&y, 1, FRIT_REDUCE_MAX);
    frit_scan_end(scan, &y, NULL, 0);
    frit_broadcast_from(&y, 1, 2);
    frit_all_reduce(&y, 1, FRIT_REDUCE_MEAN);
    frit_grad(frit_sum(y, FRIT_ALL_AXES, false), &x, 1, &y);
    returns(y);
    const char *fault = round_trip_fault(traced());
    cr_expect_null(fault, "%s", fault);
}

static void add_mean_in_a_loop(const frit_trace *trace) {
    frit_value *x = trace->arguments[0];
    frit_region *scan = frit_scan_begin(trace->graph, 3, false, &x, 1);
    frit_value *mean = x;
    frit_all_reduce(&mean, 1, FRIT_REDUCE_MEAN);
    x = frit_add(x, mean);
    frit_scan_end(scan, &x, NULL, 0);
    frit_broadcast_from(&x, 1, 0);
    frit_update(trace->arguments[0], x);
}

Test(distributed, calls_work_between_init_and_finalize) {
    frit_function *step = frit_function_new(add_mean_in_a_loop, NULL, NULL);
    frit_buffer *x = frit_buffer_new(FRIT_FLOAT32, FRIT_SCALAR, &(float){1});
    cr_expect_eq(frit_distributed_rank(), -1);
    cr_expect_eq(frit_function_call(step, &x, 1, NULL, 0), FRIT_ERROR_VALUE);
    cr_expect(strstr(frit_last_error(), "frit_distributed_init"));

    cr_assert_eq(frit_distributed_init(), FRIT_OK);
    cr_expect(frit_distributed_rank() == 0 && frit_distributed_size() == 1);
    cr_expect_eq(frit_function_call(step, &x, 1, NULL, 0), FRIT_OK, "%s", frit_last_error());

    cr_expect_eq(frit_distributed_finalize(), FRIT_OK);
    cr_expect_eq(frit_function_call(step, &x, 1, NULL, 0), FRIT_ERROR_DISTRIBUTED);
    cr_expect_eq(frit_distributed_init(), FRIT_ERROR_DISTRIBUTED);
    double value = 0;
    cr_expect(frit_buffer_item(x, &value) == FRIT_OK && value == 8);
    frit_buffer_free(x);
    frit_function_free(step);
}

Test(distributed, bad_arguments) {
    frit_value *x = FLOATS(3);
    frit_value *values[] = {x, NULL};
    frit_all_reduce(values, 2, FRIT_REDUCE_SUM);
    cr_expect(frit_graph_take_error(traced()) == FRIT_ERROR_VALUE && !values[0]);
    values[0] = x;
    frit_all_reduce(values, 1, (frit_reduce_op)3); // NOLINT(*EnumCastOutOfRange)
    cr_expect(frit_graph_take_error(traced()) == FRIT_ERROR_VALUE && !values[0]);
    frit_all_reduce(NULL, 1, FRIT_REDUCE_SUM);
    frit_broadcast_from(values, -1, 0);
    frit_broadcast_from(values, 0, 0);
    cr_expect_eq(frit_graph_status(traced()), FRIT_OK);
}
