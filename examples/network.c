/* Making, applying and training a multi-layer perceptron. */
#include "network.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void check(bool succeeded) {
    if (succeeded)
        return;
    fprintf(stderr, "error: %s\n", frit_last_error());
    exit(EXIT_FAILURE);
}

double seconds_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

double random_fraction(void) {
    static unsigned short state[3] = {1, 2, 3};
    return erand48(state);
}

static void *allocate(int64_t count, size_t size) {
    void *memory = calloc((size_t)count, size);
    if (!memory) {
        perror("error");
        exit(EXIT_FAILURE);
    }
    return memory;
}

/* Glorot's uniform initialisation. */
static frit_buffer *random_weights(int64_t inputs, int64_t outputs) {
    double bound = sqrt(6.0 / (double)(inputs + outputs));
    float *weights = allocate(inputs * outputs, sizeof *weights);
    for (int64_t i = 0; i < inputs * outputs; i++)
        weights[i] = (float)(bound * (2 * random_fraction() - 1));
    frit_buffer *buffer = frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(inputs, outputs), weights);
    free(weights);
    return buffer;
}

void network_new(const int64_t *widths, int layers, frit_buffer **model) {
    for (int layer = 0; layer < layers; layer++) {
        model[2 * layer] = random_weights(widths[layer], widths[layer + 1]);
        model[2 * layer + 1] = frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(widths[layer + 1]), NULL);
        check(model[2 * layer] && model[2 * layer + 1]);
    }
    check(!frit_adam_state(model, PARAMETER_COUNT(layers), model + PARAMETER_COUNT(layers)));
}

frit_value *network_apply(frit_value *const *model, int layers, frit_value *x) {
    for (int layer = 0; layer < layers; layer++)
        x = frit_add(frit_matmul(layer ? frit_relu(x) : x, model[2 * layer]), model[2 * layer + 1]);
    return x;
}

void network_learn(const frit_trace *trace, int layers, frit_value *loss) {
    frit_value *const *in = trace->arguments;
    int count = PARAMETER_COUNT(layers);
    frit_minimize(frit_adam(in[RATE], NULL, NULL, NULL), loss, in + MODEL, count,
                  in + MODEL + count, FRIT_ADAM_STATE_COUNT(count));
    frit_value *rows = frit_int(trace->graph, frit_value_shape(in[ROWS]).dims[0]);
    frit_update(in[TOTAL], frit_add(in[TOTAL], frit_multiply(loss, rows)));
}

static int32_t *shuffled_rows(int64_t count) {
    int32_t *rows = allocate(count, sizeof *rows);
    for (int32_t i = 0; i < count; i++) {
        int32_t other = (int32_t)(random_fraction() * (i + 1));
        rows[i] = rows[other];
        rows[other] = i;
    }
    return rows;
}

double train_epoch(frit_function *step, frit_buffer **arguments, int argument_count, int batch,
                   double rate) {
    int64_t count = frit_buffer_shape(arguments[INPUTS]).dims[0];
    int32_t *rows = shuffled_rows(count);
    /* The rate is a run-time number, so a new one compiles nothing. */
    arguments[RATE] = frit_buffer_from_float(rate);
    arguments[TOTAL] = frit_buffer_new(FRIT_FLOAT32, FRIT_SCALAR, NULL);
    for (int64_t first = 0; first < count; first += batch) {
        /* A short last batch is another shape, and so compiles one more program. */
        frit_shape shape = FRIT_SHAPE(count - first < batch ? count - first : batch);
        arguments[ROWS] = frit_buffer_borrow(FRIT_INT32, shape, rows + first, NULL, NULL, NULL);
        check(arguments[RATE] && arguments[TOTAL] && arguments[ROWS] &&
              !frit_function_call(step, arguments, argument_count, NULL, 0));
        frit_buffer_free(arguments[ROWS]);
    }
    double total = 0;
    check(!frit_buffer_item(arguments[TOTAL], &total));
    frit_buffer_free(arguments[RATE]);
    frit_buffer_free(arguments[TOTAL]);
    arguments[ROWS] = arguments[RATE] = arguments[TOTAL] = NULL;
    free(rows);
    return total / (double)count;
}
