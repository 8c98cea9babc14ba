#include "support/array.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Arena *test_arena(void) {
    static Arena arena;
    return &arena;
}

char *test_format(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    cr_assert_geq(length, 0);
    char *copy = arena_string(test_arena(), text);
    free(text);
    return copy;
}

uint64_t test_setting(const char *name, uint64_t otherwise) {
    const char *text = getenv(name);
    if (!text)
        return otherwise;
    char *end = NULL;
    uint64_t number = strtoull(text, &end, 10);
    cr_assert(*text && !*end, "%s is not a number", name);
    return number;
}

Array array_new(Type type) {
    Array array = {type, arena_alloc(test_arena(), 1, type_bytes(&type))};
    if (!array.data)
        cr_assert_fail("%s", frit_last_error());
    return array;
}

static Type parse_type(const char *text, char **end) {
    Type type = {FRIT_BOOL, {0}};
    size_t length = strcspn(text, "[");
    while (dtype_is_valid(type.dtype) && strncmp(text, frit_dtype_name(type.dtype), length) != 0)
        type.dtype++;
    cr_assert(dtype_is_valid(type.dtype) && strchr(text, ']'), "no type in \"%s\"", text);
    for (*end = strchr(text, '[') + 1; **end != ']'; *end += **end == ',')
        type.shape.dims[type.shape.rank++] = strtoll(*end, end, 10);
    ++*end;
    return type;
}

static Scalar parse_scalar(frit_dtype dtype, const char *text, char **end) {
    if (dtype == FRIT_FLOAT32)
        return scalar_load(dtype, &(float){strtof(text, end)});
    if (dtype == FRIT_FLOAT64)
        return scalar_load(dtype, &(double){strtod(text, end)});
    return strtoull(text, end, 0);
}

Array array_parse(const char *text) {
    char *next = NULL;
    Array array = array_new(parse_type(text, &next));
    int64_t count = *next ? array_elements(&array) : 0;
    for (int64_t i = 0; i < count; i++) {
        const char *start = next;
        array_set(&array, i, parse_scalar(dtype_real(array.type.dtype), start, &next));
        cr_assert_neq(next, start, "too few elements in \"%s\"", text);
    }
    cr_assert_eq(*next, 0, "too many elements in \"%s\"", text);
    return array;
}

Scalar array_get(const Array *array, int64_t i) {
    return scalar_load(array->type.dtype,
                       array->data + i * dtype_size(dtype_real(array->type.dtype)));
}

double array_number(const Array *array, int64_t i) {
    return scalar_to_double(array->type.dtype, array_get(array, i));
}

void array_set(Array *array, int64_t i, Scalar value) {
    int size = dtype_size(dtype_real(array->type.dtype));
    memcpy(array->data + i * size, &value, (size_t)size);
}

void array_set_number(Array *array, int64_t i, double number) {
    array_set(array, i, scalar_from_double(array->type.dtype, number));
}

bool scalars_match(frit_dtype dtype, Scalar a, Scalar b) {
    return a == b || (isnan(scalar_to_double(dtype, a)) && isnan(scalar_to_double(dtype, b)));
}

void expect_array(const Array *actual, const char *text, double tolerance, const char *label) {
    Array expected = array_parse(text);
    frit_dtype dtype = dtype_real(expected.type.dtype);
    cr_assert(type_equal(&actual->type, &expected.type), "%s: got %s, expected %s", label,
              type_text(&actual->type).chars, text);
    for (int64_t i = 0; i < array_elements(actual); i++) {
        double wanted = array_number(&expected, i);
        bool close = isfinite(wanted) && tolerance > 0 &&
                     fabs(array_number(actual, i) - wanted) <= tolerance * fabs(wanted);
        if (!close && !scalars_match(dtype, array_get(actual, i), array_get(&expected, i)))
            cr_expect_fail("%s: element %" PRId64 " is %s, expected %s", label, i,
                           scalar_text(dtype, array_get(actual, i)).chars, text);
    }
}
