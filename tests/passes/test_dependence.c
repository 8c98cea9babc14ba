/* What a kernel waits for, and the two kernels that a split reduction becomes. */
#include "support/tracing.h"

#include <criterion/criterion.h>

static int group;

/* Places all the kernels but the last at time 3, along `axis`. Returns what the last waits for. */
static Wait wait_of_last(int axis, int last_axis) {
    const KernelList *list = traced_kernels();
    Frontier *frontiers = new_frontiers(list);
    EdgeVec edges = {0};
    int last = list->kernels.count - 1;
    cr_assert_gt(last, 0);
    for (int i = 0; i < last; i++) {
        const Kernel *kernel = list->kernels.items[i];
        find_edges(&edges, list, kernel, PHASE_WHOLE, kernel->rank ? axis : NO_AXIS);
        advance_frontiers(frontiers, edges, 3, &group);
    }
    find_edges(&edges, list, list->kernels.items[last], PHASE_WHOLE, last_axis);
    return find_wait(frontiers, edges);
}

Test(dependence, a_layer_needs_only_its_own_rows_of_the_one_before) {
    returns(frit_matmul(frit_matmul(FLOATS(64, 5), FLOATS(5, 10)), FLOATS(10, 7)));
    Wait wait = wait_of_last(0, 0);
    cr_expect_eq(wait.time, 3);
    cr_expect_eq(wait.group, &group);
    cr_expect_eq(wait.parts, 64);
    cr_expect_eq(wait_of_last(0, 1).parts, 0, "a column needs every row");
    cr_expect_eq(wait_of_last(1, 2).parts, 10, "a range of the depth needs those columns");
}

Test(dependence, independent_kernels_do_not_wait) {
    returns(frit_matmul(FLOATS(64, 5), FLOATS(5, 10)));
    returns(frit_matmul(FLOATS(64, 5), FLOATS(5, 10)));
    cr_expect_eq(wait_of_last(0, 0).time, -1);
}

Test(dependence, an_update_waits_for_the_readers_of_its_input) {
    frit_value *x = FLOATS(64, 5);
    returns(frit_matmul(x, FLOATS(5, 10)));
    frit_update(x, frit_exp(FLOATS(64, 5)));
    Wait wait = wait_of_last(0, 0);
    cr_expect_eq(wait.time, 3);
    cr_expect_eq(wait.parts, 64);
}

Test(dependence, an_update_never_runs_beside_a_check) {
    frit_check(frit_input(traced(), FRIT_BOOL, FRIT_SCALAR), FRIT_ERROR_VALUE, "refused");
    frit_update(FLOATS(64, 5), frit_exp(FLOATS(64, 5)));
    Wait wait = wait_of_last(0, 0);
    cr_expect_eq(wait.time, 3);
    cr_expect_null(wait.group);
}

static SplitReduction split_product(ShareLayout shares) {
    returns(frit_tanh(frit_matmul(FLOATS(3, 1000), FLOATS(1000, 7))));
    KernelList *list = traced_kernels();
    cr_assert_eq(list->kernels.count, 1);
    SplitReduction split = split_reduction(list, list->kernels.items[0], shares);
    list->kernels.items[0] = split.accumulate;
    (void)VEC_PUSH(list->arena, list->kernels, split.finish);
    cr_assert_eq(kernels_verify(list), FRIT_OK, "%s", frit_last_error());
    return split;
}

Test(split_reduction, the_epilogue_moves_to_a_reduction_over_the_shares) {
    SplitReduction split = split_product((ShareLayout){5, .alignment = 64});
    cr_expect_eq(split.accumulate->kind, KERNEL_DOT);
    cr_expect_eq(kernel_cost(split.accumulate, PART_OUTER), 0);
    cr_expect_eq(split.finish->kind, KERNEL_REDUCE);
    cr_expect_eq(kernel_cost(split.finish, PART_OUTER), op_table[OP_TANH].cost);
    cr_expect_eq(kernel_points(split.finish, split.finish->reduced), 5);
    cr_expect_eq(split.partials.items[0]->share_bytes, 128, "21 floats, in whole cache lines");
}

Test(split_reduction, one_share_is_finished_by_a_map) {
    SplitReduction split = split_product((ShareLayout){1, .alignment = 1});
    cr_expect_eq(split.finish->kind, KERNEL_MAP);
    cr_expect_eq(kernel_points(split.finish, all_axes(split.finish->rank)), 21);
}
