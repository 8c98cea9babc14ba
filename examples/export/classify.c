/* Classifies Fashion-MNIST's test images, one at a time. It links only classifier.so. */
#include "classifier.h"
#include "dataset.h"

int main(int count, char **arguments) {
    Dataset test = read_dataset(count > 1 ? arguments[1] : ".", "t10k");
    frit_call call = {0};
    long right = 0;
    for (long i = 0; i < test.count; i++) {
        int64_t label = 0;
        if (classify(test.images + i * PIXELS, &label, &call) != FRIT_CALL_OK) {
            fprintf(stderr, "%s\n", call.error);
            return EXIT_FAILURE;
        }
        right += label == test.labels[i];
    }
    printf("test accuracy %.4f\n", (double)right / (double)test.count);
    return EXIT_SUCCESS;
}
