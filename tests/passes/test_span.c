/* Loops over a part of an axis. */
#include "passes/schedule/span.h"
#include "support/array.h"

#include <criterion/criterion.h>

/* The index of the only full strip is a constant, which makes its load look invariant. */
Test(span, no_load_is_hoisted_out_of_a_strip_that_may_not_run) {
    enum { EXTENT = 7, WIDTH = 4 };
    Function *f = function_new(test_arena());
    Inst *pointer = loop_pointer_parameter(f, true);
    Inst *begin = loop_index_parameter(f, (Range){0, EXTENT - 1});
    Span span = {begin, loop_index_parameter(f, (Range){1, EXTENT}), WIDTH, EXTENT};
    int strips = 0;
    for (Strips strip = strips_of(f, span, WIDTH); next_strip(&strip); strips++)
        cr_expect_neq(loop_load(f, FRIT_FLOAT32, pointer, strip.at, NULL)->block, &f->body);
    cr_expect_eq(strips, 2);
}
