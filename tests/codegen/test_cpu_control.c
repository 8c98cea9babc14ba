/* Loops, conditionals, variables, calls and the hook that threads wait in. */
#include "support/rig.h"

#include <criterion/criterion.h>

static RigCode load_for_host(Rig *rig) {
    Target target = named_target("cpu");
    return rig_load(rig, &target);
}

static void increase(Function *f, Inst *variable, Inst *amount) {
    loop_set(f, variable, loop_binary(f, OP_ADD, loop_get(f, variable), amount));
}

Test(cpu_control, a_loop_with_run_time_bounds_may_not_run) {
    Rig *rig = rig_new();
    Function *f = rig->f;
    Inst *begin = loop_load(f, FRIT_INT64, rig->a, index_constant(f, 0), NULL);
    Inst *step = loop_load(f, FRIT_INT64, rig->a, index_constant(f, 1), NULL);
    Inst *sum = loop_variable(f, index_constant(f, 100), 1);
    increase(f, sum, loop_for(f, begin, rig->n, step));
    loop_end(f);
    loop_return(f, loop_get(f, sum));
    RigCode code = load_for_host(rig);
    cr_expect_eq(code((int64_t[]){1, 3}, NULL, NULL, 11), 100 + 1 + 4 + 7 + 10);
    cr_expect_eq(code((int64_t[]){1, 3}, NULL, NULL, 10), 100 + 1 + 4 + 7);
    cr_expect_eq(code((int64_t[]){-2, 50}, NULL, NULL, 10), 98);
    cr_expect_eq(code((int64_t[]){5, 1}, NULL, NULL, 5), 100);
    cr_expect_eq(code((int64_t[]){9, 1}, NULL, NULL, 5), 100);
    rig_free(rig);
}

Test(cpu_control, vector_variables_live_across_nested_loops) {
    Rig *rig = rig_new();
    Function *f = rig->f;
    Inst *zero = index_constant(f, 0);
    Inst *one = index_constant(f, 1);
    Inst *total = loop_variable(f, rig->n, 3);
    Inst *i = loop_for(f, zero, index_constant(f, 4), one);
    Inst *partial = loop_variable(f, zero, 3);
    loop_for(f, zero, i, one);
    increase(f, partial, index_lanes(f, 3));
    loop_end(f);
    increase(f, total, loop_get(f, partial));
    loop_end(f);
    loop_store(f, rig->out, index_lanes(f, 3), loop_get(f, total));
    int64_t out[3];
    cr_expect_eq(load_for_host(rig)(NULL, NULL, out, 5), 0);
    cr_expect(out[0] == 5 && out[1] == 11 && out[2] == 17);
    rig_free(rig);
}

Test(cpu_control, a_return_leaves_from_inside_a_loop) {
    Rig *rig = rig_new();
    Function *f = rig->f;
    Inst *i = loop_for(f, index_constant(f, 0), rig->n, index_constant(f, 1));
    loop_if(f, loop_load(f, FRIT_BOOL, rig->a, i, NULL));
    loop_return(f, i);
    loop_end(f);
    loop_end(f);
    loop_return(f, index_constant(f, -1));
    RigCode find = load_for_host(rig);
    const bool flags[] = {false, false, true, true};
    cr_expect_eq(find(flags, NULL, NULL, 4), 2);
    cr_expect_eq(find(flags, NULL, NULL, 2), -1);
    rig_free(rig);
}

Test(cpu_control, calls_pass_scalars_of_every_kind) {
    Rig *rig = rig_new();
    Function *callee = function_new(&rig->arena);
    Inst *sum = index_constant(callee, 0);
    Inst *arguments[DTYPE_COUNT];
    for (frit_dtype dtype = 0; dtype <= FRIT_FLOAT64; dtype++) {
        Inst *parameter = loop_cast(callee, loop_parameter(callee, dtype), FRIT_INT64);
        sum = loop_binary(callee, OP_ADD, sum, parameter);
        arguments[dtype] = loop_cast(rig->f, rig->n, dtype);
    }
    loop_return(callee, sum);
    loop_return(rig->f, loop_call(rig->f, module_add(&rig->module, callee), arguments));
    /* As a bool 200 is 1, and as an int8 it is -56. */
    cr_expect_eq(load_for_host(rig)(NULL, NULL, NULL, 200), 1 - 56 + 9 * 200);
    rig_free(rig);
}

typedef struct Context {
    int64_t (*sync)(void *context, int64_t number);
    int64_t digits;
} Context;

static int64_t append_digit(void *opaque, int64_t number) {
    Context *context = opaque;
    context->digits = 10 * context->digits + number;
    return -context->digits;
}

/* Doubles each of the first `count` elements, `trips` at most, and adds its index. */
static Function *adder(Rig *rig, int64_t trips) {
    Function *f = function_new(&rig->arena);
    Inst *out = loop_pointer_parameter(f, false);
    Inst *count = loop_index_parameter(f, (Range){0, trips});
    Inst *i = loop_for(f, index_constant(f, 0), count, index_constant(f, 1));
    Inst *sum = loop_variable(f, i, 1);
    for (int twice = 0; twice < 2; twice++)
        increase(f, sum, loop_load(f, FRIT_INT64, out, i, NULL));
    loop_store(f, out, i, loop_get(f, sum));
    loop_end(f);
    return module_add(&rig->module, f);
}

Test(cpu_control, only_a_brief_function_with_one_call_is_inlined) {
    Rig *rig = rig_new();
    Function *f = rig->f;
    Function *brief = adder(rig, 2);
    Function *shared = adder(rig, 3);
    Function *lengthy = adder(rig, 1000);
    Function *calls[] = {shared, brief, lengthy, shared};
    for (int i = 0; i < 4; i++)
        loop_call(f, calls[i], (Inst *[]){rig->out, index_constant(f, 2)});
    module_add(&rig->module, f);
    module_choose_inlined(&rig->module);
    cr_expect(brief->is_inlined && !shared->is_inlined && !lengthy->is_inlined);
    int64_t out[] = {1, 1, 1};
    cr_expect_eq(load_for_host(rig)(NULL, NULL, out, 0), 0);
    cr_expect(out[0] == 16 && out[1] == 31 && out[2] == 1);
    rig_free(rig);
}

Test(cpu_control, sync_calls_the_hook_in_order) {
    Rig *rig = rig_new();
    loop_sync(rig->f, rig->out, 1);
    loop_sync(rig->f, rig->out, 0);
    loop_return(rig->f, loop_sync(rig->f, rig->out, 1));
    Context context = {append_digit, 0};
    cr_expect_eq(load_for_host(rig)(NULL, NULL, &context, 0), -101);
    cr_expect_eq(context.digits, 101);
    rig_free(rig);
}
