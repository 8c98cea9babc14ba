/* Fits v1^2 + 2 v2 - v3 v4 on 10,000 uniform points with a 4-100-100-100-1 network. */
#include "network.h"

#include <inttypes.h>
#include <stdio.h>

enum { POINTS = 10000, BATCH = 1000, EPOCHS = 100, LAYERS = 4, COUNT = ARGUMENT_COUNT(LAYERS) };

static void train_step(const frit_trace *trace) {
    frit_value *const *in = trace->arguments;
    frit_value *predictions = network_apply(in + MODEL, LAYERS, frit_take(in[INPUTS], in[ROWS], 0));
    frit_value *targets = frit_take(in[TARGETS], in[ROWS], 0);
    network_learn(trace, LAYERS, frit_mean_squared_error(predictions, targets));
}

static void make_data(frit_buffer **arguments) {
    static float points[POINTS][4];
    static float targets[POINTS];
    for (int i = 0; i < POINTS; i++) {
        float *v = points[i];
        for (int j = 0; j < 4; j++)
            v[j] = (float)random_fraction();
        targets[i] = v[0] * v[0] + 2 * v[1] - v[2] * v[3];
    }
    arguments[INPUTS] = frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(POINTS, 4), points);
    arguments[TARGETS] = frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(POINTS, 1), targets);
    check(arguments[INPUTS] && arguments[TARGETS]);
}

int main(void) {
    frit_buffer *arguments[COUNT] = {0};
    make_data(arguments);
    network_new((int64_t[]){4, 100, 100, 100, 1}, LAYERS, arguments + MODEL);
    frit_function *step = frit_function_new(train_step, NULL, NULL);
    check(step);

    double start = seconds_now();
    double loss = 0;
    for (int epoch = 1; epoch <= EPOCHS; epoch++) {
        loss = train_epoch(step, arguments, COUNT, BATCH, 1e-3);
        if (epoch % 10 == 0)
            printf("epoch %3d/%d  loss %.2e\n", epoch, EPOCHS, loss);
    }
    printf("final loss %.2e in %.2f s, with %" PRId64 " compile\n", loss, seconds_now() - start,
           frit_function_compiles(step));

    frit_function_free(step);
    for (int i = 0; i < COUNT; i++)
        frit_buffer_free(arguments[i]);
    return 0;
}
