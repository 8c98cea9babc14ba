/* Dense arrays for tests, and a notation for them: "float32[2, 2] 1 -0 nan inf". */
#ifndef FRIT_TESTS_SUPPORT_ARRAY_H
#define FRIT_TESTS_SUPPORT_ARRAY_H

#include "base/arena.h"
#include "base/shape.h"

/* Holds every array and string of the support code, until the test frees it or ends. */
Arena *test_arena(void);
char *test_format(const char *format, ...) PRINTF_LIKE(1);

/* The number in an environment variable. */
uint64_t test_setting(const char *name, uint64_t otherwise);

typedef struct Array {
    Type type;
    char *data;
} Array;

/* Zeros. */
Array array_new(Type type);
/* The text gives every element, or else only the type, for zeros. */
Array array_parse(const char *text);

/* Here and below, each part of a complex number counts as an element. */
static inline int64_t array_elements(const Array *array) {
    return shape_elements(&array->type.shape) << dtype_is(array->type.dtype, KIND_COMPLEX);
}

Scalar array_get(const Array *array, int64_t i);
double array_number(const Array *array, int64_t i);
void array_set(Array *array, int64_t i, Scalar value);
void array_set_number(Array *array, int64_t i, double number);

/* Equal bits, or both NaN. */
bool scalars_match(frit_dtype dtype, Scalar a, Scalar b);

/* Expects the array that `text` describes. With a relative `tolerance` of 0, bits must match. */
void expect_array(const Array *actual, const char *text, double tolerance, const char *label);

#endif
