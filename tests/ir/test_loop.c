/* The loop IR's builder, verifier and printer. */
#include "ir/loop/index.h"
#include "support/array.h"

#include <criterion/criterion.h>
#include <string.h>

/* out[i] = in[i] * sqrt(in[0]), four at a time. */
static Function *scale_function(int64_t vectors) {
    Function *f = function_new(test_arena());
    Inst *in = loop_pointer_parameter(f, true);
    Inst *out = loop_pointer_parameter(f, false);
    Inst *zero = index_constant(f, 0);
    Inst *i = loop_for(f, zero, index_constant(f, vectors), index_constant(f, 1));
    Inst *index = index_scale_add(f, i, 4, index_lanes(f, 4));
    Inst *scale = loop_unary(f, OP_SQRT, loop_load(f, FRIT_FLOAT32, in, zero, NULL));
    Inst *element = loop_load(f, FRIT_FLOAT32, in, index, NULL);
    cr_expect_eq(loop_load(f, FRIT_FLOAT32, in, index, NULL), element);
    loop_unary(f, OP_NEG, element);
    loop_store(f, out, index, loop_binary(f, OP_MUL, element, scale));
    loop_end(f);
    return f;
}

Test(loop, invariant_work_is_hoisted_and_dead_work_dropped) {
    Module module = {0};
    module_add(&module, scale_function(10));
    cr_expect_eq(module_verify(&module), FRIT_OK);
    Text text = {.arena = test_arena()};
    module_print(&text, &module);
    cr_expect_str_eq(text.chars, "f0(%0: pointer, %1: pointer) {\n"
                                 "  %9 = float32 load %0, 0\n"
                                 "  %10 = float32 sqrt %9\n"
                                 "  for %6 in 0, 10, 1 {\n"
                                 "    %11 = int64 index 4*%6\n"
                                 "    %12 = float32x4 load %0, %11\n"
                                 "    %14 = float32x4 mul %12, %10\n"
                                 "    store %1, %11, %14\n"
                                 "  }\n"
                                 "}\n");
}

Test(loop, equal_functions_are_shared) {
    Module module = {0};
    Function *first = module_add(&module, scale_function(10));
    cr_expect_eq(module_add(&module, scale_function(10)), first);
    cr_expect_neq(module_add(&module, scale_function(11)), first);
    cr_expect_eq(module.functions.count, 2);
}

Test(loop, nothing_is_hoisted_out_of_a_condition) {
    Function *f = function_new(test_arena());
    Inst *in = loop_pointer_parameter(f, true);
    loop_if(f, loop_parameter(f, FRIT_BOOL));
    Inst *inside = loop_load(f, FRIT_INT64, in, index_constant(f, 3), NULL);
    loop_end(f);
    cr_expect_eq(inside->block->depth, 1);
    cr_expect_neq(loop_load(f, FRIT_INT64, in, index_constant(f, 3), NULL), inside);
}

static void expect_malformed(Function *f, const char *reason) {
    Module module = {0};
    module_add(&module, f);
    cr_expect_eq(module_verify(&module), FRIT_ERROR_INTERNAL);
    cr_expect(strstr(frit_last_error(), reason), "%s", frit_last_error());
}

Test(loop, the_verifier_finds_a_value_used_outside_its_loop) {
    Function *f = function_new(test_arena());
    Inst *i = loop_for(f, index_constant(f, 0), index_constant(f, 4), index_constant(f, 1));
    loop_end(f);
    loop_return(f, i);
    expect_malformed(f, "not defined here");
}

Test(loop, the_verifier_finds_mixed_types_and_lanes) {
    Function *f = function_new(test_arena());
    loop_return(f, loop_binary(f, OP_ADD, index_constant(f, 1), loop_number(f, FRIT_FLOAT32, 1)));
    expect_malformed(f, "types do not suit");

    f = function_new(test_arena());
    loop_store(f, loop_pointer_parameter(f, false), index_lanes(f, 4), index_lanes(f, 8));
    expect_malformed(f, "other lanes");
}

Test(loop, the_verifier_finds_a_store_to_read_only_memory) {
    Function *f = function_new(test_arena());
    Inst *zero = index_constant(f, 0);
    loop_store(f, loop_pointer_parameter(f, true), zero, zero);
    expect_malformed(f, "writable pointer");
}
