/* How many kernels and temporary arrays each kind of graph comes to. */
#include "ir/graph/layout.h"
#include "support/array.h"
#include "support/tracing.h"

#include <criterion/criterion.h>
#include <string.h>

static void expect_counts(int kernels, int temporaries) {
    const KernelList *list = traced_kernels();
    Text text = {.arena = test_arena()};
    kernels_print(&text, list);
    cr_expect_eq(list->kernels.count, kernels, "%s", text.chars);
    cr_expect_eq(list->of_kind[BUFFER_TEMPORARY].count, temporaries, "%s", text.chars);
}

static frit_value *number(double value) {
    return frit_float(traced(), value);
}

static frit_value *total_of(frit_value *x) {
    return frit_sum(x, FRIT_ALL_AXES, false);
}

Test(fuse, a_chain_its_sum_and_a_running_total) {
    frit_value *a = FLOATS(1 << 20);
    frit_value *b = FLOATS(1 << 20);
    frit_value *total = frit_input(traced(), FRIT_FLOAT32, FRIT_SCALAR);
    frit_value *gated =
        frit_multiply(frit_tanh(frit_add(frit_multiply(a, b), number(0.5))), frit_sigmoid(b));
    frit_value *error = frit_pow(frit_subtract(gated, FLOATS(1 << 20)), number(2));
    frit_update(total, frit_add(total, total_of(error)));
    expect_counts(1, 0);
}

Test(fuse, costly_values_used_twice) {
    frit_value *s = frit_sin(FLOATS(30, 40));
    frit_value *t = frit_tanh(FLOATS(30, 40));
    returns(total_of(frit_multiply(frit_add(s, t), frit_subtract(s, t))));
    expect_counts(1, 0);
}

Test(fuse, views_copy_nothing) {
    frit_value *x = frit_slice(frit_matrix_transpose(FLOATS(6, 8)), &(frit_range){1, 7, 2}, 1);
    x = frit_pad(x, FRIT_SHAPE(1, 0), FRIT_SHAPE(0, 2), number(0));
    x = frit_concat((frit_value *[]){x, frit_broadcast_to(FLOATS(8), FRIT_SHAPE(2, 8))}, 2, 0);
    returns(frit_exp(frit_reshape(x, FRIT_SHAPE(12, 4))));
    expect_counts(1, 0);
}

Test(fuse, a_product_takes_bias_and_activation_through_a_reshape) {
    frit_value *product = frit_matmul(FLOATS(4, 10, 32), frit_matrix_transpose(FLOATS(20, 32)));
    returns(frit_gelu(frit_add(product, FLOATS(20)), true));
    expect_counts(1, 0);
}

Test(fuse, sibling_outputs_share_a_loop) {
    frit_value *a = FLOATS(100);
    frit_value *b = FLOATS(100);
    returns(frit_add(a, b));
    returns(frit_multiply(a, b));
    expect_counts(1, 0);
}

Test(fuse, sibling_reductions_share_a_loop) {
    frit_value *x = frit_exp(FLOATS(10, 100));
    returns(frit_divide(frit_sum(x, FRIT_AXES(1), true), frit_max(x, FRIT_AXES(1), true)));
    returns(x);
    expect_counts(1, 0);
}

Test(fuse, readers_of_the_two_columns_of_pairs_share_a_loop) {
    frit_value *pairs = FLOATS(100, 2);
    for (int k = 0; k < 2; k++)
        returns(frit_sum(slice_along(pairs, 1, k, 1), FRIT_ALL_AXES, false));
    expect_counts(1, 0);
}

static void expect_one_kernel_of(int passes) {
    expect_counts(1, 0);
    cr_expect_eq(kernel_passes(traced_kernels()->kernels.items[0]), passes);
}

/* Returns the cotangent of `x`, for any cotangent of `y`. */
static void returns_pullback(frit_value *x, frit_value *y) {
    frit_value *cotangent = frit_input(traced(), FRIT_FLOAT32, frit_value_shape(y));
    frit_value *gradient = NULL;
    frit_grad(total_of(frit_multiply(y, cotangent)), &x, 1, &gradient);
    returns(gradient);
}

/* As a user would write it: fusion knows no such op. */
static frit_value *standardized(frit_value *x, frit_axes axes) {
    frit_value *deviation = frit_subtract(x, frit_mean(x, axes, true));
    return frit_divide(deviation, frit_sqrt(frit_add(frit_var(x, axes, true, 0), number(1e-5))));
}

Test(fuse, softmax_is_three_passes_of_a_row) {
    returns(frit_softmax(FLOATS(7, 30, 50), FRIT_AXES(-1)));
    expect_one_kernel_of(3);
}

Test(fuse, softmax_and_its_gradient_are_one_kernel) {
    frit_value *x = frit_variable(FLOATS(30, 50));
    returns_pullback(x, frit_softmax(x, FRIT_AXES(-1)));
    expect_counts(1, 0);
}

Test(fuse, normalisation_over_several_axes_is_one_kernel_with_its_scale) {
    returns(frit_multiply(standardized(FLOATS(30, 5, 50), FRIT_AXES(1, 2)), FLOATS(50)));
    expect_one_kernel_of(3);
}

Test(fuse, normalisation_and_its_gradient_are_one_kernel) {
    frit_value *x = frit_variable(FLOATS(30, 50));
    returns_pullback(x, standardized(x, FRIT_AXES(-1)));
    expect_counts(1, 0);
}

Test(fuse, cross_entropy_and_its_gradient_share_their_passes) {
    frit_value *logits = frit_variable(FLOATS(30, 50));
    frit_value *loss = frit_cross_entropy(logits, frit_input(traced(), FRIT_INT32, FRIT_SHAPE(30)));
    frit_value *gradient = NULL;
    frit_grad(loss, &logits, 1, &gradient);
    returns(loss);
    returns(gradient);
    expect_counts(3, 1); /* with the check of the labels, and the mean of the rows' losses */
}

Test(fuse, rows_are_normalised_in_place) {
    frit_value *x = FLOATS(30, 50);
    frit_update(x, frit_softmax(x, FRIT_AXES(-1)));
    expect_one_kernel_of(3);
}

Test(fuse, argmax_is_two_passes) {
    returns(frit_argmax(FLOATS(30, 50), FRIT_AXES(-1), false));
    expect_one_kernel_of(2);
}

Test(fuse, a_total_that_serves_another_row_ends_its_kernel) {
    frit_value *x = FLOATS(50, 50);
    returns(frit_subtract(x, frit_sum(x, FRIT_AXES(1), false)));
    expect_counts(2, 1);
}

Test(fuse, a_long_lone_row_is_left_for_threads_to_share) {
    returns(frit_softmax(FLOATS(1 << 20), FRIT_AXES(-1)));
    const KernelList *list = traced_kernels();
    VEC_EACH (kernel, list->kernels)
        cr_expect_eq(kernel_passes((*kernel)), 1);
}

Test(fuse, work_moves_back_to_where_its_operands_are_made) {
    frit_value *product = frit_matmul(FLOATS(30, 20), FLOATS(20, 40));
    frit_value *wave = frit_sin(product);
    frit_value *later = frit_matmul(frit_multiply(wave, wave), FLOATS(40, 40));
    returns(frit_multiply(later, frit_add(product, wave)));
    expect_counts(2, 2); /* the square and the sum, but neither the product nor its sine */
}

Test(fuse, the_gradient_of_gelu_keeps_one_array) {
    frit_value *x = frit_variable(FLOATS(30, 20));
    frit_value *hidden = frit_gelu(frit_add(frit_matmul(x, FLOATS(20, 40)), FLOATS(40)), true);
    returns_pullback(x, frit_tanh(frit_matmul(hidden, FLOATS(40, 10))));
    expect_counts(4, 4); /* with the activations, and the cotangents of two products */
}

Test(fuse, costly_work_is_not_repeated_for_a_broadcast) {
    returns(frit_multiply(FLOATS(100, 50), frit_exp(FLOATS(50))));
    expect_counts(2, 1);
}

Test(fuse, cheap_work_is) {
    returns(frit_multiply(FLOATS(100, 50), frit_negative(FLOATS(50))));
    expect_counts(1, 0);
}

Test(fuse, adam_is_the_epilogue_of_each_gradient) {
    trace_training(64, (int64_t[]){8, 32, 16}, 2);
    const KernelList *list = traced_kernels();
    int updates = 0;
    VEC_EACH (kernel, list->kernels) {
        int in_place = 0;
        VEC_EACH (access, (*kernel)->accesses)
            in_place += access->is_store && access->buffer->replaces && access->parts == PART_OUTER;
        updates += in_place >= 3; /* a parameter and its two moments */
    }
    cr_expect_eq(updates, 4);
    cr_expect_leq(list->kernels.count, 9);
}

Test(fuse, an_elementwise_update_is_made_in_place) {
    frit_value *x = FLOATS(100);
    returns(frit_multiply(total_of(x), number(2)));
    frit_update(x, frit_exp(x));
    expect_counts(1, 0);
}

Test(fuse, a_scatter_into_an_argument_touches_only_its_targets) {
    frit_value *x = FLOATS(1000, 8);
    frit_value *rows = frit_input(traced(), FRIT_INT32, FRIT_SHAPE(5));
    frit_update(x, frit_scatter_add(x, &rows, 1, FLOATS(5, 8)));
    const KernelList *list = traced_kernels();
    VEC_EACH (kernel, list->kernels)
        cr_expect_leq(kernel_points(*kernel, ~0U), 40);
}

Test(fuse, an_update_that_reads_other_elements_goes_through_a_temporary) {
    frit_value *x = FLOATS(100);
    frit_update(x, frit_flip(x, FRIT_ALL_AXES));
    expect_counts(2, 1);
}

Test(fuse, kernels_stay_bounded_in_a_deep_graph) {
    frit_value *x = FLOATS(100);
    for (int i = 0; i < 20000; i++)
        x = frit_add(frit_multiply(x, x), frit_sin(x));
    returns(x);
    const KernelList *list = traced_kernels();
    cr_expect_lt(list->kernels.count, 2000);
    VEC_EACH (kernel, list->kernels)
        cr_assert_lt((*kernel)->body->inst_count, 1000);
}

Test(fuse, the_verifier_finds_a_read_before_its_write) {
    returns(frit_multiply(FLOATS(100, 50), frit_exp(FLOATS(50))));
    KernelList *list = traced_kernels();
    list->kernels.items[0] = list->kernels.items[1];
    cr_expect_eq(kernels_verify(list), FRIT_ERROR_INTERNAL);
    cr_expect(strstr(frit_last_error(), "has not been written"));
}
