/* The workloads that run from C: their sizes and starting data, as in workloads.py. */
#include "bench.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const Workload workloads[] = {
    {"mlp", MODEL_MLP, 1000, "relu", "mse", .width_count = 5, {4, 100, 100, 100, 1}},
    {"tiny", MODEL_MLP, 32, "tanh", "mse", .width_count = 4, {8, 32, 32, 1}},
    {"mnist", MODEL_MLP, 128, "relu", "cross_entropy", .width_count = 3, {784, 128, 10}},
    {"wide", MODEL_MLP, 512, "relu", "cross_entropy", .width_count = 4, {1024, 1024, 1024, 10}},
    {"chain", MODEL_CHAIN, .batch = 1 << 24},
    {"cnn",
     MODEL_CNN,
     64,
     "relu",
     "cross_entropy",
     .length = 28,
     .width_count = 4,
     {1, 16, 32, 10}},
    {"gpt", MODEL_GPT, 16, "gelu", "cross_entropy", 64, 2, 4, .width_count = 2, {256, 128}},
};

Workload workload_named(const char *name) {
    for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++)
        if (strcmp(workloads[i].name, name) == 0)
            return workloads[i];
    die("there is no workload \"%s\"; try --help", name);
}

static int64_t element_count(frit_shape shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= shape.dims[axis];
    return count;
}

static int64_t side_after_pools(const Workload *workload, int pools) {
    int64_t side = workload->length;
    while (pools--)
        side /= POOL;
    return side;
}

/* Of the predictions. */
static int64_t row_count(const Workload *workload) {
    return workload->batch * (workload->model == MODEL_GPT ? workload->length : 1);
}

int layer_count(const Workload *workload) {
    if (workload->model == MODEL_GPT)
        return BLOCK_LAYERS * workload->depth + 2;
    return workload->model == MODEL_CHAIN ? 0 : workload->width_count - 1;
}

static int table_count(const Workload *workload) {
    return workload->model == MODEL_GPT ? TABLES : 0;
}

int parameter_count(const Workload *workload) {
    return table_count(workload) + 2 * layer_count(workload);
}

/* One axis makes a norm, two a dense layer and four a convolution. */
static frit_shape weight_shape(const Workload *workload, int layer) {
    const int64_t *widths = workload->widths;
    bool is_last = layer + 1 == layer_count(workload);
    if (workload->model == MODEL_GPT) {
        int64_t width = widths[1];
        frit_shape block[BLOCK_LAYERS] = {FRIT_SHAPE(width),
                                          FRIT_SHAPE(width, 3 * width),
                                          FRIT_SHAPE(width, width),
                                          FRIT_SHAPE(width),
                                          FRIT_SHAPE(width, EXPANSION * width),
                                          FRIT_SHAPE(EXPANSION * width, width)};
        return is_last ? FRIT_SHAPE(width, widths[0]) : block[layer % BLOCK_LAYERS];
    }
    if (workload->model == MODEL_CNN && !is_last)
        return FRIT_SHAPE(TAPS, TAPS, widths[layer], widths[layer + 1]);
    int64_t side = workload->model == MODEL_CNN ? side_after_pools(workload, layer) : 1;
    return FRIT_SHAPE(side * side * widths[layer], widths[layer + 1]);
}

bool has_labels(const Workload *workload) {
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

/* Floats within `bound` of `middle`. */
static frit_buffer *uniform(int stream, frit_shape shape, double middle, double bound) {
    size_t count = (size_t)element_count(shape);
    float *data = allocate(count, sizeof *data);
    for (size_t i = 0; i < count; i++)
        data[i] =
            (float)(middle + (random_bits((uint32_t)stream, (uint32_t)i) * 0x1p-23 - 1) * bound);
    frit_buffer *buffer = frit_buffer_new(FRIT_FLOAT32, shape, data);
    check(buffer);
    free(data);
    return buffer;
}

static frit_buffer *labels(int stream, frit_shape shape, int64_t classes) {
    size_t count = (size_t)element_count(shape);
    int32_t *data = allocate(count, sizeof *data);
    for (size_t i = 0; i < count; i++)
        data[i] = (int32_t)(random_bits((uint32_t)stream, (uint32_t)i) % classes);
    frit_buffer *buffer = frit_buffer_new(FRIT_INT32, shape, data);
    check(buffer);
    free(data);
    return buffer;
}

/* Any tables, and then each layer's weights and bias. Streams 0 and 1 are the batch's. */
static void make_parameters(const Workload *workload, frit_buffer **buffers) {
    int i = 0;
    for (; i < table_count(workload); i++) {
        int64_t rows = i ? workload->length : workload->widths[0];
        buffers[i] = uniform(2 + i, FRIT_SHAPE(rows, workload->widths[1]), 0, 1);
    }
    for (int layer = 0; layer < layer_count(workload); layer++, i += 2) {
        frit_shape shape = weight_shape(workload, layer);
        int64_t outputs = shape.dims[shape.rank - 1];
        double bound = sqrt(3.0 * (double)outputs / (double)element_count(shape));
        buffers[i] = shape.rank > 1 ? uniform(2 + i, shape, 0, bound) : uniform(2 + i, shape, 1, 0);
        buffers[i + 1] = uniform(3 + i, FRIT_SHAPE(outputs), 0, 0.1);
    }
}

static frit_buffer *make_examples(const Workload *workload) {
    int64_t batch = workload->batch;
    int64_t length = workload->length;
    int64_t width = workload->widths[0];
    if (workload->model == MODEL_GPT)
        return labels(0, FRIT_SHAPE(batch, length), width);
    return uniform(0, length ? FRIT_SHAPE(batch, length, length, width) : FRIT_SHAPE(batch, width),
                   0, 1);
}

static frit_buffer *make_targets(const Workload *workload) {
    int64_t rows = row_count(workload);
    int64_t outputs = weight_shape(workload, layer_count(workload) - 1).dims[1];
    return has_labels(workload) ? labels(1, FRIT_SHAPE(rows), outputs)
                                : uniform(1, FRIT_SHAPE(rows, outputs), 0, 1);
}

Arguments workload_arguments(const Workload *workload, const char *device) {
    int parameters = parameter_count(workload);
    int count = parameters ? parameters + FRIT_ADAM_STATE_COUNT(parameters) + 3 : 4;
    frit_buffer **buffers = allocate((size_t)count, sizeof(frit_buffer *));
    if (parameters) {
        make_parameters(workload, buffers);
        check(!frit_adam_state(buffers, parameters, buffers + parameters));
        buffers[count - 3] = make_examples(workload);
        buffers[count - 2] = make_targets(workload);
    } else {
        for (int i = 0; i < 3; i++)
            buffers[i] = uniform(i, FRIT_SHAPE(workload->batch), 0, 1);
    }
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

/* A layer has three products, but one whose input is data needs no gradient for it. */
double workload_flops(const Workload *workload) {
    double flops = 0;
    for (int layer = 0; layer < layer_count(workload); layer++) {
        frit_shape shape = weight_shape(workload, layer);
        int64_t side = shape.rank > 2 ? side_after_pools(workload, layer) : 1;
        int products = layer || workload->model == MODEL_GPT ? 3 : 2;
        if (shape.rank > 1)
            flops += 2.0 * products * (double)(row_count(workload) * side * side) *
                     (double)element_count(shape);
    }
    double scores = (double)(workload->depth * row_count(workload) * workload->length);
    return flops + 2.0 * 3 * 2 * scores * (double)workload->widths[1];
}

double workload_bytes(const Workload *workload) {
    return workload->model == MODEL_CHAIN ? 3 * sizeof(float) * (double)workload->batch : 0;
}
