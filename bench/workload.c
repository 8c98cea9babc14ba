/* The workloads: their shapes, starting data and steps. runners.py mirrors the last two.
 */
#include "bench.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const Workload workloads[] = {
    {"mlp", 1000, "relu", "mse", 5, {4, 100, 100, 100, 1}},
    {"tiny", 32, "tanh", "mse", 4, {8, 32, 32, 1}},
    {"mnist", 128, "relu", "cross_entropy", 3, {784, 128, 10}},
    {"wide", 512, "relu", "cross_entropy", 4, {1024, 1024, 1024, 10}},
    {"chain", 1 << 24, "", "", 0, {0}},
};

Workload workload_named(const char *name) {
    for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++)
        if (strcmp(workloads[i].name, name) == 0)
            return workloads[i];
    die("there is no workload \"%s\"; try --help", name);
}

static int parameter_count(const Workload *workload) {
    return 2 * (workload->width_count - 1);
}

static bool has_labels(const Workload *workload) {
    if (strcmp(workload->loss, "mse") != 0 && strcmp(workload->loss, "cross_entropy") != 0)
        die("there is no loss \"%s\"; try --help", workload->loss);
    return strcmp(workload->loss, "cross_entropy") == 0;
}

/* 24 random bits, by a rule that NumPy can follow too. */
static uint32_t random_bits(uint32_t stream, uint32_t index) {
    uint32_t bits = index + (stream + 1) * 0x9e3779b9U;
    bits = (bits ^ bits >> 16) * 0x85ebca6bU;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35U;
    return bits >> 8;
}

/* Floats between -bound and bound. */
static frit_buffer *uniform(int stream, frit_shape shape, double bound) {
    size_t count = (size_t)shape.dims[0] * (size_t)(shape.rank > 1 ? shape.dims[1] : 1);
    float *data = allocate(count, sizeof *data);
    for (size_t i = 0; i < count; i++)
        data[i] = (float)((random_bits((uint32_t)stream, (uint32_t)i) * 0x1p-23 - 1) * bound);
    frit_buffer *buffer = frit_buffer_new(FRIT_FLOAT32, shape, data);
    check(buffer);
    free(data);
    return buffer;
}

static frit_buffer *labels(int stream, int64_t count, int64_t classes) {
    int32_t *data = allocate((size_t)count, sizeof *data);
    for (int64_t i = 0; i < count; i++)
        data[i] = (int32_t)(random_bits((uint32_t)stream, (uint32_t)i) % classes);
    frit_buffer *buffer = frit_buffer_new(FRIT_INT32, FRIT_SHAPE(count), data);
    check(buffer);
    free(data);
    return buffer;
}

static void make_training_arguments(const Workload *workload, frit_buffer **buffers) {
    const int64_t *widths = workload->widths;
    int count = parameter_count(workload);
    for (int i = 0; i < count; i += 2) {
        int64_t inputs = widths[i / 2];
        int64_t outputs = widths[i / 2 + 1];
        buffers[i] = uniform(2 + i, FRIT_SHAPE(inputs, outputs), sqrt(3.0 / (double)inputs));
        buffers[i + 1] = uniform(3 + i, FRIT_SHAPE(outputs), 0.1);
    }
    check(!frit_adam_state(buffers, count, buffers + count));
    frit_buffer **batch = buffers + count + FRIT_ADAM_STATE_COUNT(count);
    int64_t outputs = widths[workload->width_count - 1];
    batch[0] = uniform(0, FRIT_SHAPE(workload->batch, widths[0]), 1);
    batch[1] = has_labels(workload) ? labels(1, workload->batch, outputs)
                                    : uniform(1, FRIT_SHAPE(workload->batch, outputs), 1);
}

Arguments workload_arguments(const Workload *workload, const char *device) {
    int parameters = parameter_count(workload);
    int count = workload->width_count ? parameters + FRIT_ADAM_STATE_COUNT(parameters) + 3 : 4;
    frit_buffer **buffers = allocate((size_t)count, sizeof(frit_buffer *));
    if (workload->width_count)
        make_training_arguments(workload, buffers);
    else
        for (int i = 0; i < 3; i++)
            buffers[i] = uniform(i, FRIT_SHAPE(workload->batch), 1);
    buffers[count - 1] = frit_buffer_new(FRIT_FLOAT32, FRIT_SCALAR, NULL);
    check(buffers[count - 1]);
    for (int i = 0; i < count; i++) {
        frit_buffer *moved = frit_buffer_to_device(buffers[i], device);
        check(moved);
        frit_buffer_free(buffers[i]);
        buffers[i] = moved;
    }
    return (Arguments){buffers, count};
}

void arguments_free(Arguments *arguments) {
    for (int i = 0; i < arguments->count; i++)
        frit_buffer_free(arguments->buffers[i]);
    free(arguments->buffers);
}

static frit_value *activate(const char *name, frit_value *x) {
    static const struct {
        const char *name;
        frit_value *(*apply)(frit_value *x);
    } activations[] = {{"relu", frit_relu},
                       {"tanh", frit_tanh},
                       {"sigmoid", frit_sigmoid},
                       {"silu", frit_silu},
                       {"softplus", frit_softplus}};
    for (size_t i = 0; i < sizeof activations / sizeof *activations; i++)
        if (strcmp(activations[i].name, name) == 0)
            return activations[i].apply(x);
    if (strcmp(name, "gelu") == 0)
        return frit_gelu(x, true);
    die("there is no activation \"%s\"; try --help", name);
}

static frit_value *train(const frit_trace *trace, const Workload *workload) {
    int count = parameter_count(workload);
    frit_value *const *parameters = trace->arguments;
    frit_value *x = trace->arguments[trace->argument_count - 3];
    frit_value *y = trace->arguments[trace->argument_count - 2];
    for (int i = 0; i < count; i += 2) {
        x = frit_add(frit_matmul(x, parameters[i]), parameters[i + 1]);
        if (i + 2 < count)
            x = activate(workload->activation, x);
    }
    frit_value *loss =
        has_labels(workload) ? frit_cross_entropy(x, y) : frit_mean_squared_error(x, y);
    frit_minimize(frit_adam(frit_float(trace->graph, 1e-3), NULL, NULL, NULL), loss, parameters,
                  count, parameters + count, FRIT_ADAM_STATE_COUNT(count));
    return loss;
}

static frit_value *chain(const frit_trace *trace) {
    frit_value *a = trace->arguments[0];
    frit_value *b = trace->arguments[1];
    frit_value *y = trace->arguments[2];
    frit_value *wave = frit_tanh(frit_add(frit_multiply(a, b), frit_float(trace->graph, 0.5)));
    frit_value *error = frit_subtract(frit_multiply(wave, frit_sigmoid(b)), y);
    return frit_sum(frit_square(error), FRIT_ALL_AXES, false);
}

static frit_value *step_loss(const frit_trace *trace) {
    const Workload *workload = trace->user;
    return workload->width_count ? train(trace, workload) : chain(trace);
}

void trace_step(const frit_trace *trace) {
    frit_value *total = trace->arguments[trace->argument_count - 1];
    frit_update(total, frit_add(total, step_loss(trace)));
}

void trace_step_without_total(const frit_trace *trace) {
    frit_output(trace->graph, step_loss(trace));
}

/* Each layer has three products, but the first needs no gradient for its input. */
double workload_flops(const Workload *workload) {
    double flops = 0;
    for (int layer = 0; layer + 1 < workload->width_count; layer++)
        flops += (layer ? 3 : 2) * 2 * (double)workload->batch * (double)workload->widths[layer] *
                 (double)workload->widths[layer + 1];
    return flops;
}

double workload_bytes(const Workload *workload) {
    return workload->width_count ? 0 : 3 * sizeof(float) * (double)workload->batch;
}
