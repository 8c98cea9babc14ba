#include "base/literal.h"

#include "base/system/float_mode.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What the host may have changed, and the C library's conversions depend on. */
typedef struct Conventions {
    locale_t plain, outer;
    FloatMode mode;
} Conventions;

static Conventions enter_plain_conventions(void) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return (Conventions){plain, uselocale(plain), float_mode_enter(false)};
}

static void leave_plain_conventions(Conventions conventions) {
    float_mode_restore(conventions.mode);
    uselocale(conventions.outer);
    if (conventions.plain)
        freelocale(conventions.plain);
}

static bool parse_nan(frit_dtype dtype, bool is_negative, const char *rest, Scalar *scalar) {
    FloatBits bits = float_bits(dtype);
    Scalar fraction = bits.quiet;
    if (!strncmp(rest, ".0x", 3))
        fraction = strtoull(rest + 1, (char **)&rest, 16);
    *scalar = (is_negative ? bits.sign : 0) | bits.exponent | fraction;
    return !*rest && fraction && fraction <= bits.fraction;
}

static bool parse_float(frit_dtype dtype, const char *text, Scalar *scalar) {
    const char *magnitude = text + (*text == '-' || *text == '+');
    if (!strncmp(magnitude, "nan", 3))
        return parse_nan(dtype, *text == '-', magnitude + 3, scalar);
    char *end = NULL;
    errno = 0;
    double number = dtype == FRIT_FLOAT32 ? (double)strtof(text, &end) : strtod(text, &end);
    *scalar = scalar_from_double(dtype, number);
    bool overflows = isinf(scalar_to_double(dtype, *scalar)) && (errno == ERANGE || !isinf(number));
    return end != text && !*end && !overflows;
}

static bool parse_integer(frit_dtype dtype, const char *text, Scalar *scalar) {
    char *end = NULL;
    errno = 0;
    bool is_signed = dtype_is(dtype, KIND_SIGNED);
    int64_t number = is_signed ? strtoll(text, &end, 10) : (int64_t)strtoull(text, &end, 10);
    *scalar = scalar_from_int(dtype, number);
    return end != text && !*end && !errno && (is_signed || *text != '-') &&
           scalar_to_int(dtype, *scalar) == number;
}

bool literal_parse(frit_dtype dtype, const char *text, Scalar *scalar) {
    if (dtype == FRIT_BOOL) {
        *scalar = !strcmp(text, "true");
        return *scalar || !strcmp(text, "false");
    }
    if (!dtype_is(dtype, KIND_FLOAT))
        return parse_integer(dtype, text, scalar);
    Conventions conventions = enter_plain_conventions();
    bool is_valid = parse_float(dtype, text, scalar);
    leave_plain_conventions(conventions);
    return is_valid;
}

/* With no more digits than it takes, so that a tenth is "0.1". */
static ScalarText number_text(frit_dtype dtype, Scalar scalar) {
    ScalarText text;
    Conventions conventions = enter_plain_conventions();
    int digits = (int)-log10(float_epsilon(dtype));
    for (Scalar again = ~scalar; again != scalar && digits <= DBL_DECIMAL_DIG; digits++)
        if (snprintf(text.chars, sizeof text.chars, "%.*g", digits,
                     scalar_to_double(dtype, scalar)) > 0)
            parse_float(dtype, text.chars, &again);
    leave_plain_conventions(conventions);
    return text;
}

ScalarText literal_text(frit_dtype dtype, Scalar scalar) {
    if (dtype == FRIT_BOOL)
        return scalar ? (ScalarText){"true"} : (ScalarText){"false"};
    if (!dtype_is(dtype, KIND_FLOAT))
        return scalar_text(dtype, scalar);
    FloatBits bits = float_bits(dtype);
    if ((scalar & ~bits.sign) <= bits.exponent)
        return number_text(dtype, scalar);
    ScalarText text;
    int length = snprintf(text.chars, sizeof text.chars, "%snan", scalar & bits.sign ? "-" : "");
    if ((scalar & bits.fraction) != bits.quiet)
        snprintf(text.chars + length, sizeof text.chars - (size_t)length, ".0x%" PRIx64,
                 scalar & bits.fraction);
    return text;
}
