/* The inner loops of the sort, of which a program uses only the best that its processor has. */
#include "native/sort_keys.h"

#include <criterion/criterion.h>

enum { MOST_KEYS = 400 };

/* The floats from -count / 2 up, in a scrambled order. The multiplier is a prime above the count.
 */
static void scramble(int size, void *elements, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        int64_t number = i * 7919 % count - count / 2;
        frit_dtype dtype = dtype_with(KIND_FLOAT, size);
        key_store(size, elements, i, (int64_t)scalar_from_int(dtype, number));
    }
}

static void expect_sound(const KeyLoops *loops, int64_t count) {
    int size = loops->size;
    frit_dtype dtype = dtype_with(KIND_FLOAT, size);
    KeyCode code = {.nan = (int64_t)scalar_highest(dtype) + 1};
    int64_t elements[MOST_KEYS];
    int64_t keys[MOST_KEYS];
    scramble(size, elements, count);
    loops->encode(code, elements, keys, count);
    cr_assert_eq(loops->partition(keys, count, -1), count / 2);
    for (int64_t i = 0; i < count; i++)
        cr_assert_eq(key_load(size, keys, i) < 0, i < count / 2);
    if (count > loops->few)
        return;
    loops->decode(code, keys, count);
    cr_assert_not(loops->sort_few(code, keys, keys, count));
    for (int64_t i = 0; i < count; i++)
        cr_assert_eq(scalar_load(dtype, (char *)keys + i * size),
                     scalar_from_int(dtype, i - count / 2));
}

Test(key_loops, partition_and_sort) {
    for (int size = 4; size <= 8; size += 4) {
        for (int64_t count = 1; count <= MOST_KEYS; count += count < 20 ? 1 : 19) {
            expect_sound(scalar_key_loops(size), count);
            if (vector_key_loops(size))
                expect_sound(vector_key_loops(size), count);
        }
    }
}
