/* The index simplifier, against plain integer arithmetic. */
#include "support/array.h"
#include "support/dice.h"
#include "support/indices.h"

#include <criterion/criterion.h>

enum { AXES = 3 };

static void check_random_expressions(Dice *dice) {
    enum { STEPS = 12 };
    static const int64_t numbers[] = {1, 2, 3, 4, 6, 8, 12, 16, 24};
    Function *f = function_new(test_arena());
    Inst *indices[AXES + STEPS];
    int64_t values[AXES + STEPS];
    for (int i = 0; i < AXES; i++) {
        int64_t extent = ONE_OF(dice, numbers);
        indices[i] = loop_index_parameter(f, (Range){0, extent - 1});
        values[i] = roll(dice, 0, extent - 1);
    }
    for (int i = AXES; i < AXES + STEPS; i++) {
        int a = roll(dice, 0, i - 1);
        int b = roll(dice, 0, i - 1);
        int64_t number = ONE_OF(dice, numbers);
        int choice = roll(dice, 0, 4);
        if (choice == 0) {
            indices[i] = index_quotient(f, indices[a], number);
            values[i] = floor_div(values[a], number);
        } else if (choice == 1) {
            indices[i] = index_remainder(f, indices[a], number);
            values[i] = floor_mod(values[a], number);
        } else if (choice == 2) {
            indices[i] = index_plus(f, indices[a], number - 7);
            values[i] = values[a] + number - 7;
        } else {
            number = chance(dice, 20) ? -number : number;
            indices[i] = index_scale_add(f, indices[a], number, indices[b]);
            values[i] = values[a] * number + values[b];
        }
        if (evaluate_index(indices[i], values) != values[i] || values[i] < indices[i]->range.low ||
            values[i] > indices[i]->range.high)
            cr_assert_fail("step %d is wrong, or outside its range", i);
    }
}

Test(index, random_expressions_keep_their_values_and_ranges) {
    Dice dice = {1};
    for (int trial = 0; trial < 5000; trial++) {
        check_random_expressions(&dice);
        arena_free(test_arena());
    }
}

Test(index, flattening_undoes_unflattening) {
    Function *f = function_new(test_arena());
    Inst *row = loop_index_parameter(f, (Range){0, 13});
    Inst *column = loop_index_parameter(f, (Range){0, 14});
    Inst *offset = index_scale_add(f, row, 15, column);
    const int64_t extents[] = {3, 1, 7, 5, 2};
    Inst *position[5];
    index_unflatten(f, offset, extents, 5, position);
    cr_expect_eq(index_flatten(f, position, extents, 5), offset);
}

/* The depth of a 3 x 3 convolution of 512 channels, in runs of half a row of the filter. */
Test(index, a_run_across_adjacent_digits_needs_no_division) {
    Function *f = function_new(test_arena());
    Inst *run = loop_index_parameter(f, (Range){0, 5});
    Inst *within = loop_index_parameter(f, (Range){0, 767});
    Inst *position[3];
    index_unflatten(f, index_scale_add(f, run, 768, within), (int64_t[]){3, 3, 512}, 3, position);
    Inst *offset = index_flatten(f, position, (int64_t[]){9, 9, 512}, 3);
    cr_expect_eq(index_coefficient(offset, within), 1);
    for (int i = 0; i < offset->operand_count; i++)
        cr_expect(offset->operands[i] == within || offset->operands[i]->operands[0] == run);
}

Test(index, aligned_lanes_stay_out_of_divisions) {
    Function *f = function_new(test_arena());
    Inst *vector = loop_index_parameter(f, (Range){0, 99});
    Inst *lanes = index_lanes(f, 8);
    Inst *offset = index_scale_add(f, vector, 8, lanes);
    cr_expect_eq(index_quotient(f, offset, 32)->lanes, 1);
    cr_expect_eq(index_coefficient(index_remainder(f, offset, 32), lanes), 1);
    cr_expect_eq(index_quotient(f, offset, 20)->lanes, 8);
}
