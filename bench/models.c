/* The step of each workload, as in models.py. */
#include "bench.h"

#include <string.h>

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

/* A layer is its weights and then its bias. */
static frit_value *dense(frit_value *x, frit_value *const *layer) {
    return frit_add(frit_matmul(x, layer[0]), layer[1]);
}

static frit_value *mlp(const Workload *workload, frit_value *const *layers, int count,
                       frit_value *x) {
    for (; count > 1; count--, layers += 2)
        x = activate(workload->activation, dense(x, layers));
    return dense(x, layers);
}

static frit_value *cnn(const Workload *workload, frit_value *const *layers, frit_value *x) {
    for (int count = layer_count(workload); count > 1; count--, layers += 2) {
        x = frit_conv(x, layers[0], &(frit_window){.padding = FRIT_PADDING_SAME}, 1);
        x = activate(workload->activation, frit_add(x, layers[1]));
        x = frit_max_pool(x, (int64_t[]){POOL, POOL}, NULL);
    }
    return dense(frit_reshape(x, FRIT_SHAPE(workload->batch, -1)), layers);
}

static frit_value *norm(frit_value *x, frit_value *const *layer) {
    return frit_layer_norm(x, layer[0], layer[1], FRIT_AXES(-1), 1e-5);
}

static frit_value *block(const Workload *workload, frit_value *const *layers, frit_value *x) {
    frit_value *heads =
        frit_reshape(dense(norm(x, layers), layers + 2),
                     FRIT_SHAPE(workload->batch, workload->length, 3, workload->heads, -1));
    frit_subscript all = {FRIT_SUBSCRIPT_RANGE, .range = {0, INT64_MAX, 1}};
    frit_value *parts[3];
    for (int i = 0; i < 3; i++) {
        frit_subscript at[] = {all, all, {FRIT_SUBSCRIPT_POSITION, .position = i}};
        parts[i] = frit_index(heads, at, 3);
    }
    frit_value *attended = frit_dot_product_attention(parts[0], parts[1], parts[2],
                                                      &(frit_attention_options){.is_causal = true});
    x = frit_add(x, dense(frit_reshape(attended, frit_value_shape(x)), layers + 4));
    return frit_add(x, mlp(workload, layers + 8, 2, norm(x, layers + 6)));
}

static frit_value *gpt(const Workload *workload, frit_value *const *parameters,
                       frit_value *tokens) {
    frit_value *x = frit_add(frit_embedding(parameters[0], tokens), parameters[1]);
    frit_value *const *layers = parameters + TABLES;
    for (int i = 0; i < workload->depth; i++, layers += 2 * (ptrdiff_t)BLOCK_LAYERS)
        x = block(workload, layers, x);
    return frit_reshape(dense(norm(x, layers), layers + 2), FRIT_SHAPE(-1, workload->widths[0]));
}

static frit_value *predict(const Workload *workload, frit_value *const *parameters, frit_value *x) {
    if (workload->model == MODEL_CNN)
        return cnn(workload, parameters, x);
    if (workload->model == MODEL_GPT)
        return gpt(workload, parameters, x);
    return mlp(workload, parameters, layer_count(workload), x);
}

static frit_value *train(const frit_trace *trace, const Workload *workload) {
    int count = parameter_count(workload);
    frit_value *const *parameters = trace->arguments;
    frit_value *x = predict(workload, parameters, trace->arguments[trace->argument_count - 3]);
    frit_value *y = trace->arguments[trace->argument_count - 2];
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
    return workload->model == MODEL_CHAIN ? chain(trace) : train(trace, workload);
}

void trace_step(const frit_trace *trace) {
    frit_value *total = trace->arguments[trace->argument_count - 1];
    frit_update(total, frit_add(total, step_loss(trace)));
}

void trace_step_without_total(const frit_trace *trace) {
    frit_output(trace->graph, step_loss(trace));
}
