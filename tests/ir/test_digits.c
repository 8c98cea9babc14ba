/* What is claimed of an index along an axis, against its value at every position. */
#include "base/integer.h"
#include "ir/kernel/mixed_radix.h"
#include "support/array.h"
#include "support/dice.h"
#include "support/indices.h"

#include <criterion/criterion.h>

enum { EXTENT = 72, OTHER = 3 };

/* Sums of the digits of axis 0, which are often laid out as an array's axes are. */
static Inst *random_index(Dice *dice, Function *f, Inst *const *position) {
    static const int64_t radices[] = {2, 3, 4, 5, 6, 12};
    Inst *index =
        index_scale_add(f, position[1], roll(dice, 0, 1), index_constant(f, roll(dice, 0, 1)));
    Inst *rest = position[0];
    int64_t stride = roll(dice, 1, 4);
    for (int digits = roll(dice, 0, 3); digits; digits--) {
        int64_t radix = ONE_OF(dice, radices);
        index = index_scale_add(f, index_remainder(f, rest, radix), stride, index);
        rest = chance(dice, 90) ? index_quotient(f, rest, radix) : rest;
        stride *= chance(dice, 80) ? radix + roll(dice, 0, 1) : roll(dice, -1, 1);
    }
    return index_scale_add(f, rest, stride, index);
}

Test(digits, runs_and_row_maps_hold_at_every_position) {
    Dice dice = {1};
    int runs = 0;
    int maps = 0;
    for (int trial = 0; trial < 2000; trial++) {
        Inst *position[2];
        Kernel *kernel = kernel_new(test_arena(), (int64_t[]){EXTENT, OTHER}, 2, 0, 0, position);
        Inst *index = random_index(&dice, kernel->body, position);
        kernel_finish(kernel);
        Digit run = kernel_lowest_digit(kernel, index, 0);
        RowMap map = kernel_row_map(kernel, &(Access){.index = index, .is_store = true}, 0);
        runs += run.size && run.size < EXTENT;
        maps += map.parts && map.parts < EXTENT;
        for (int64_t i = 0; i < (int64_t)EXTENT * OTHER; i++) {
            int64_t at = i / OTHER;
            int64_t offset = evaluate_index(index, (int64_t[]){at, i % OTHER});
            int64_t within = run.size ? at % run.size : 0;
            int64_t first = evaluate_index(index, (int64_t[]){at - within, i % OTHER});
            if (offset != first + within * run.stride)
                cr_assert_fail("trial %d: not linear within a run", trial);
            if (map.parts &&
                floor_mod(offset, map.period) * map.parts / map.period != at * map.parts / EXTENT)
                cr_assert_fail("trial %d: outside its part", trial);
        }
        arena_free(test_arena());
    }
    cr_expect_gt(runs, 200);
    cr_expect_gt(maps, 100);
}
