/* Names, types and elements as text. */
#include "values.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *name_or_number(const char *name, const char *kind, int index, Label *spare) {
    snprintf(spare->chars, sizeof spare->chars, "%s.%d", kind, index);
    return name ? name : spare->chars;
}

const char *argument_name(const frit_graph *graph, int index, Label *spare) {
    return name_or_number(frit_graph_argument_name(graph, index), "argument", index, spare);
}

const char *result_name(const frit_graph *graph, int index, Label *spare) {
    return name_or_number(frit_graph_result_name(graph, index), "result", index, spare);
}

Label type_label(frit_dtype dtype, frit_shape shape) {
    Label label;
    size_t length = (size_t)snprintf(label.chars, sizeof label, "%s[", frit_dtype_name(dtype));
    for (int axis = 0; axis < shape.rank; axis++)
        length += (size_t)snprintf(label.chars + length, sizeof label - length, "%s%" PRId64,
                                   axis ? ", " : "", shape.dims[axis]);
    snprintf(label.chars + length, sizeof label - length, "]");
    return label;
}

/* One element in its first bytes, followed by zeros. Hosts are little-endian. */
typedef union Element {
    uint64_t bits;
    uint16_t half;
    float narrow;
    double wide;
} Element;

static bool is_signed(frit_dtype dtype) {
    return dtype >= FRIT_INT8 && dtype <= FRIT_INT64;
}

static bool is_half(frit_dtype dtype) {
    return dtype == FRIT_FLOAT16 || dtype == FRIT_BFLOAT16;
}

/* The integer that the type's share of the bits stands for. */
static uint64_t widened(frit_dtype dtype, uint64_t bits) {
    size_t unused = 64 - 8 * frit_dtype_size(dtype);
    return is_signed(dtype) ? (uint64_t)((int64_t)(bits << unused) >> unused)
                            : bits << unused >> unused;
}

static bool parse_element(frit_dtype dtype, const char *text, Element *element) {
    if (dtype == FRIT_BOOL) {
        element->bits = !strcasecmp(text, "true") || !strcmp(text, "1");
        return element->bits || !strcasecmp(text, "false") || !strcmp(text, "0");
    }
    char *end = NULL;
    bool fits = false;
    errno = 0;
    if (dtype == FRIT_FLOAT32) {
        element->narrow = strtof(text, &end);
        fits = !errno || !isinf(element->narrow);
    } else if (dtype == FRIT_FLOAT64) {
        element->wide = strtod(text, &end);
        fits = !errno || !isinf(element->wide);
    } else if (is_half(dtype)) {
        double number = strtod(text, &end);
        element->half = frit_half_from_double(dtype, number);
        fits = (!errno && isinf(number)) || !isinf(frit_half_to_double(dtype, element->half));
    } else {
        element->bits =
            is_signed(dtype) ? (uint64_t)strtoll(text, &end, 10) : strtoull(text, &end, 10);
        fits = !errno && widened(dtype, element->bits) == element->bits &&
               (is_signed(dtype) || !strchr(text, '-'));
    }
    return fits && end != text && !*end;
}

static frit_dtype part_type(frit_dtype dtype) {
    return dtype == FRIT_COMPLEX64 ? FRIT_FLOAT32 : dtype == FRIT_COMPLEX128 ? FRIT_FLOAT64 : dtype;
}

/* As "1.5", "2j" or "1.5-2j". */
static frit_buffer *parse_complex(frit_dtype dtype, const char *text) {
    char *end = NULL;
    double parts[2] = {0};
    double first = strtod(text, &end);
    bool has_both = end != text && (*end == '+' || *end == '-');
    if (has_both)
        parts[1] = strtod(end, &end);
    parts[!has_both && *end == 'j'] = first;
    if (end == text || (strcmp(end, "j") != 0 && (has_both || *end)))
        return NULL;
    float narrow[] = {(float)parts[0], (float)parts[1]};
    return frit_buffer_new(dtype, FRIT_SCALAR, dtype == FRIT_COMPLEX64 ? (void *)narrow : parts);
}

frit_buffer *parse_number(frit_dtype dtype, const char *text) {
    if (part_type(dtype) != dtype)
        return parse_complex(dtype, text);
    Element element = {0};
    return parse_element(dtype, text, &element) ? frit_buffer_new(dtype, FRIT_SCALAR, &element)
                                                : NULL;
}

static void print_element(frit_dtype dtype, Element element) {
    if (dtype == FRIT_BOOL)
        fputs(element.bits ? "true" : "false", stdout);
    else if (dtype == FRIT_FLOAT32)
        printf("%.9g", (double)element.narrow);
    else if (dtype == FRIT_FLOAT64)
        printf("%.17g", element.wide);
    else if (is_half(dtype))
        printf("%.5g", frit_half_to_double(dtype, element.half));
    else if (is_signed(dtype))
        printf("%" PRId64, (int64_t)widened(dtype, element.bits));
    else
        printf("%" PRIu64, element.bits);
}

static void print_number(frit_dtype dtype, const char *data) {
    frit_dtype part = part_type(dtype);
    size_t size = frit_dtype_size(part);
    Element element = {0};
    memcpy(&element, data, size);
    print_element(part, element);
    if (part == dtype)
        return;
    memcpy(&element, data + size, size);
    if (!(element.bits >> (8 * size - 1)))
        putchar('+');
    print_element(part, element);
    putchar('j');
}

void print_array(const char *name, const frit_buffer *buffer) {
    frit_dtype dtype = frit_buffer_dtype(buffer);
    frit_shape shape = frit_buffer_shape(buffer);
    const char *data = frit_buffer_data(buffer);
    size_t size = frit_dtype_size(dtype);
    size_t row = shape.rank ? (size_t)shape.dims[shape.rank - 1] : 1;
    printf("# %s: %s\n", name, type_label(dtype, shape).chars);
    for (size_t i = 0; i < frit_buffer_bytes(buffer) / size; i++) {
        print_number(dtype, data + i * size);
        putchar((i + 1) % row ? ' ' : '\n');
    }
}
