/* A user's program, in the common subset of C and C++. It sums 1, 4, 9 and 16. */
#include <frit/frit.h>
#include <stdio.h>
#include <string.h>

static void sum_of_squares(const frit_trace *trace) {
    frit_value *x = trace->arguments[0];
    frit_output(trace->graph, frit_sum(frit_multiply(x, x), FRIT_AXES(0, 1), false));
}

int main(void) {
    const float numbers[] = {1, 2, 3, 4};
    frit_buffer *x = frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(2, 2), numbers);
    frit_function *function = frit_function_new(sum_of_squares, NULL, NULL);
    frit_buffer *result = NULL;
    double sum = 0;
    if (frit_function_call(function, &x, 1, &result, 1) || frit_buffer_item(result, &sum))
        fprintf(stderr, "%s\n", frit_last_error());
    frit_buffer_free(result);
    frit_buffer_free(x);
    frit_function_free(function);
    printf("frit %s: %g\n", frit_version(), sum);
    return sum == 30 && strcmp(frit_version(), FRIT_VERSION) == 0 ? 0 : 1;
}
