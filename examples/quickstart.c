/* Fits sin(3x) with one hidden layer. Forward pass, gradients and Adam are one native program. */
#include <frit/frit.h>
#include <math.h>
#include <stdio.h>

enum { POINTS = 256, HIDDEN = 32 };
enum { W1, B1, W2, STATE, X = STATE + FRIT_ADAM_STATE_COUNT(STATE), Y, ARGUMENTS };

/* Traced once, at the first call. Errors stick to the graph, so ops nest without checks. */
static void train_step(const frit_trace *trace) {
    frit_value *const *in = trace->arguments;
    frit_value *hidden = frit_tanh(frit_add(frit_matmul(in[X], in[W1]), in[B1]));
    frit_value *loss = frit_mean_squared_error(frit_matmul(hidden, in[W2]), in[Y]);
    frit_optimizer *adam = frit_adam(frit_float(trace->graph, 0.01), NULL, NULL, NULL);
    frit_minimize(adam, loss, in, STATE, in + STATE, X - STATE); /* updates them in place */
    frit_output(trace->graph, loss);
}

int main(void) {
    float x[POINTS], y[POINTS], noise[POINTS];
    for (int i = 0; i < POINTS; i++) {
        x[i] = 2.0F * (float)i / POINTS - 1;
        y[i] = sinf(3 * x[i]);
        noise[i] = sinf((float)(i * i));
    }
    frit_buffer *in[ARGUMENTS] = {
        [W1] = frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(1, HIDDEN), noise),
        [B1] = frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(HIDDEN), noise + HIDDEN),
        [W2] = frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(HIDDEN, 1), NULL),
        [X] = frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(POINTS, 1), x),
        [Y] = frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(POINTS, 1), y)};
    frit_function *step = frit_function_new(train_step, NULL, NULL);
    frit_status status = frit_adam_state(in, STATE, in + STATE);
    double loss = 0;
    for (int i = 0; i < 2000 && !status; i++) {
        frit_buffer *result = NULL;
        if (!(status = frit_function_call(step, in, ARGUMENTS, &result, 1)))
            status = frit_buffer_item(result, &loss);
        frit_buffer_free(result);
    }
    if (status)
        fprintf(stderr, "%s\n", frit_last_error());
    else
        printf("final loss %.1e\n", loss);
    for (int i = 0; i < ARGUMENTS; i++)
        frit_buffer_free(in[i]);
    frit_function_free(step);
    return status != FRIT_OK;
}
