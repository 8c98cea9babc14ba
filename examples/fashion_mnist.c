/* Trains a 784-128-10 network on Fashion-MNIST. Usage: fashion_mnist [FOLDER]
 *
 * The images stay as bytes. Picking out a batch and scaling it are part of the compiled step. */
#include "idx.h"
#include "network.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 28, BATCH = 128, EPOCHS = 5, LAYERS = 2, COUNT = ARGUMENT_COUNT(LAYERS) };
enum { TEST_IMAGES, TEST_LABELS, TEST_MODEL, TEST_COUNT = TEST_MODEL + PARAMETER_COUNT(LAYERS) };

static frit_value *logits(frit_value *const *model, frit_value *images) {
    frit_value *pixels = frit_reshape(images, FRIT_SHAPE(-1, SIDE * SIDE));
    frit_value *scale = frit_float(frit_value_graph(images), 1.0 / 255);
    return network_apply(model, LAYERS, frit_multiply(frit_astype(pixels, FRIT_FLOAT32), scale));
}

static void train_step(const frit_trace *trace) {
    frit_value *const *in = trace->arguments;
    frit_value *images = frit_take(in[INPUTS], in[ROWS], 0);
    frit_value *labels = frit_take(in[TARGETS], in[ROWS], 0);
    network_learn(trace, LAYERS, frit_cross_entropy(logits(in + MODEL, images), labels));
}

static void test_step(const frit_trace *trace) {
    frit_value *const *in = trace->arguments;
    frit_value *guesses =
        frit_argmax(logits(in + TEST_MODEL, in[TEST_IMAGES]), FRIT_AXES(1), false);
    frit_value *is_right = frit_astype(frit_equal(guesses, in[TEST_LABELS]), FRIT_FLOAT32);
    frit_output(trace->graph, frit_mean(is_right, FRIT_ALL_AXES, false));
}

static double test_accuracy(frit_function *test, frit_buffer *const *data,
                            frit_buffer *const *model) {
    frit_buffer *arguments[TEST_COUNT] = {data[TEST_IMAGES], data[TEST_LABELS]};
    for (int i = 0; i < PARAMETER_COUNT(LAYERS); i++)
        arguments[TEST_MODEL + i] = model[i];
    frit_buffer *result = NULL;
    double accuracy = 0;
    check(!frit_function_call(test, arguments, TEST_COUNT, &result, 1) &&
          !frit_buffer_item(result, &accuracy));
    frit_buffer_free(result);
    return accuracy;
}

/* Stores the images, and after them the labels. */
static void load(const char *folder, const char *images, const char *labels, frit_buffer **data) {
    data[0] = idx_read(folder, images, 3);
    data[1] = idx_read(folder, labels, 1);
    frit_shape shape = frit_buffer_shape(data[0]);
    if (shape.dims[0] != frit_buffer_shape(data[1]).dims[0] || shape.dims[1] != SIDE ||
        shape.dims[2] != SIDE) {
        fprintf(stderr, "error: %s must hold one 28x28 image for each label in %s\n", images,
                labels);
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv) {
    const char *folder = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist";
    frit_buffer *arguments[COUNT] = {0};
    frit_buffer *test_data[2];
    load(folder, "train-images-idx3-ubyte", "train-labels-idx1-ubyte", arguments + INPUTS);
    load(folder, "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte", test_data);
    network_new((int64_t[]){SIDE * SIDE, 128, 10}, LAYERS, arguments + MODEL);
    frit_function *step = frit_function_new(train_step, NULL, NULL);
    frit_function *test = frit_function_new(test_step, NULL, NULL);
    check(step && test && frit_get_threads());
    printf("training 784-128-10 on %" PRId64 " images, in batches of %d; threads: %d\n",
           frit_buffer_shape(arguments[INPUTS]).dims[0], BATCH, frit_get_threads());

    double start = seconds_now();
    double accuracy = 0;
    for (int epoch = 1; epoch <= EPOCHS; epoch++) {
        fflush(stdout);
        double loss = train_epoch(step, arguments, COUNT, BATCH, 1e-3);
        accuracy = test_accuracy(test, test_data, arguments + MODEL);
        printf("epoch %d/%d  loss %.4f  accuracy %.4f  %.2f s\n", epoch, EPOCHS, loss, accuracy,
               seconds_now() - start);
    }
    printf("test accuracy %.2f in %.2f s, with %" PRId64 " compiles\n", accuracy,
           seconds_now() - start, frit_function_compiles(step) + frit_function_compiles(test));

    frit_function_free(step);
    frit_function_free(test);
    frit_buffer_free(test_data[TEST_IMAGES]);
    frit_buffer_free(test_data[TEST_LABELS]);
    for (int i = 0; i < COUNT; i++)
        frit_buffer_free(arguments[i]);
    return 0;
}
