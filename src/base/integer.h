/* Integer arithmetic that C lacks. */
#ifndef FRIT_BASE_INTEGER_H
#define FRIT_BASE_INTEGER_H

#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int64_t min64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t clamp64(int64_t x, int64_t low, int64_t high) {
    return max64(low, min64(x, high));
}

/* In the next five, the divisor is positive. */
static inline int64_t floor_div(int64_t a, int64_t divisor) {
    return a / divisor - (a % divisor < 0);
}

static inline int64_t floor_mod(int64_t a, int64_t divisor) {
    return a - floor_div(a, divisor) * divisor;
}

static inline int64_t ceil_div(int64_t a, int64_t divisor) {
    return a / divisor + (a % divisor > 0);
}

static inline int64_t round_up(int64_t a, int64_t divisor) {
    return ceil_div(a, divisor) * divisor;
}

static inline int64_t gcd64(int64_t a, int64_t b) {
    while (b) {
        int64_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a < 0 ? -a : a;
}

/* The least power of two that is at least `a`. */
static inline int64_t ceil_power_of_two(int64_t a) {
    int64_t power = 1;
    while (power < a)
        power *= 2;
    return power;
}

#endif
