/* Seeded random choices (SplitMix64). C leaves the order of a call's arguments open, so a seed
 * means the same under every compiler only if no expression rolls twice. */
#ifndef FRIT_TESTS_SUPPORT_DICE_H
#define FRIT_TESTS_SUPPORT_DICE_H

#include "base/integer.h"

#include <stdbool.h>

typedef struct Dice {
    uint64_t state;
} Dice;

static inline uint64_t roll_bits(Dice *dice) {
    dice->state += 0x9e3779b97f4a7c15U;
    uint64_t bits = dice->state;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

/* Both ends are included. */
static inline int roll(Dice *dice, int64_t low, int64_t high) {
    return (int)(low + (int64_t)(roll_bits(dice) % (uint64_t)(high - low + 1)));
}

static inline bool chance(Dice *dice, int percent) {
    return roll(dice, 0, 99) < percent;
}

static inline double roll_real(Dice *dice, double low, double high) {
    return low + (high - low) * (double)(roll_bits(dice) >> 11) * 0x1p-53;
}

#define ONE_OF(dice, array) ((array)[roll(dice, 0, COUNT_OF(array) - 1)])

#endif
