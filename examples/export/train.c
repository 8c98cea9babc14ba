/* Trains a network on Fashion-MNIST from scratch. It links only trainer.so, and learns the arrays
 * of the state from the library, so another network or optimiser needs no change here. */
#include "dataset.h"
#include "trainer.h"

#include <string.h>

enum { EPOCHS = 5, MOST_ARRAYS = 256, CACHE_LINE = 64 };

static int state_count;
static void *state[MOST_ARRAYS];

static void run(const frit_exported *function, void **arrays) {
    frit_call call = {0};
    if (function->generic(arrays, &call) != FRIT_CALL_OK) {
        fprintf(stderr, "%s\n", call.error);
        exit(EXIT_FAILURE);
    }
}

/* trainer_start takes a seed, and its results are the state. */
static void start(int64_t seed) {
    const frit_exported *function = trainer_start_info();
    void *arrays[1 + MOST_ARRAYS] = {&seed};
    state_count = function->parameter_count - 1;
    for (int i = 0; i < state_count; i++) {
        size_t lines = function->parameters[1 + i].bytes / CACHE_LINE + 1;
        arrays[1 + i] = state[i] = require(aligned_alloc(CACHE_LINE, lines * CACHE_LINE), "state");
    }
    run(function, arrays);
}

/* The others take the state and a batch, and give one number. */
static void run_on_batch(const frit_exported *function, Dataset data, long first, void *result) {
    void *arrays[MOST_ARRAYS + 3];
    memcpy(arrays, state, sizeof state);
    arrays[state_count] = data.images + first * PIXELS;
    arrays[state_count + 1] = data.labels + first;
    arrays[state_count + 2] = result;
    run(function, arrays);
}

int main(int count, char **arguments) {
    const char *folder = count > 1 ? arguments[1] : ".";
    Dataset training = read_dataset(folder, "train");
    Dataset test = read_dataset(folder, "t10k");
    start(0);
    long batch = trainer_step_info()->parameters[state_count].dims[0];
    for (int epoch = 1; epoch <= EPOCHS; epoch++) {
        float loss = 0;
        for (long first = 0; first + batch <= training.count; first += batch)
            run_on_batch(trainer_step_info(), training, first, &loss);
        long right = 0;
        for (long first = 0; first + batch <= test.count; first += batch) {
            int32_t in_batch = 0;
            run_on_batch(trainer_count_right_info(), test, first, &in_batch);
            right += in_batch;
        }
        printf("epoch %d: last loss %.4f, test accuracy %.4f\n", epoch, loss,
               (double)right / (double)(test.count - test.count % batch));
    }
    return EXIT_SUCCESS;
}
