/* frit_apply, and the parts of a buffer. */
#include "support/calls.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

TestSuite(apply, .fini = release_test_objects);

enum { LENGTH = 1000 };

typedef struct Counts {
    int builds, long_works;
} Counts;

static frit_value *build_atan2(frit_graph *graph, frit_value *const *x, void *counts) {
    (void)graph;
    ((Counts *)counts)->builds++;
    return frit_atan2(x[0], x[1]);
}

static frit_value *build_pow(frit_graph *graph, frit_value *const *x, void *counts) {
    (void)graph;
    ((Counts *)counts)->builds++;
    return frit_pow(x[0], x[1]);
}

static frit_value *build_nothing(frit_graph *graph, frit_value *const *x, void *user) {
    (void)graph, (void)x, (void)user;
    return NULL;
}

static void count_long_work(void *counts) {
    ((Counts *)counts)->long_works++;
}

static frit_operand real(double number) {
    return (frit_operand){.dtype = FRIT_FLOAT64, .number.real = number};
}

static frit_buffer *ramp(void) {
    double numbers[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        numbers[i] = i;
    return test_adopt(frit_buffer_new(FRIT_FLOAT64, FRIT_SHAPE(LENGTH), numbers));
}

static frit_subscript range(int64_t start, int64_t stop, int64_t step) {
    return (frit_subscript){FRIT_SUBSCRIPT_RANGE, .range = {start, stop, step}};
}

static frit_buffer *part(const frit_buffer *whole, frit_subscript subscript) {
    return test_adopt(frit_buffer_index(whole, &subscript, 1));
}

static double element(const frit_buffer *buffer, int64_t position) {
    return ((const double *)frit_buffer_data(buffer))[position];
}

Test(apply, builds_once_for_all_lengths_and_numbers) {
    Counts counts = {0};
    frit_operation atan = {build_atan2, .is_elementwise = true, .user = &counts};
    frit_buffer *x = ramp();
    for (int n = 2; n < 50; n++) {
        frit_operand operands[] = {{.buffer = part(x, range(0, n, 1))}, real(n)};
        frit_buffer *y = test_adopt(frit_apply(&atan, operands, 2));
        cr_assert_eq(frit_buffer_shape(y).dims[0], n);
        cr_expect_float_eq(element(y, n - 1), atan2(n - 1, n), 1e-15);
    }
    cr_expect_eq(counts.builds, 1);
}

Test(apply, keeps_a_number_that_an_op_asks_for) {
    Counts counts = {0};
    frit_operation power = {build_pow, .is_elementwise = true, .user = &counts};
    frit_buffer *x = ramp();
    for (int round = 0; round < 2; round++) {
        counts.builds = 0;
        for (int n = 2; n <= 3; n++) {
            frit_operand operands[] = {{.buffer = x}, real(n)};
            cr_expect_eq(element(test_adopt(frit_apply(&power, operands, 2)), 10), pow(10, n));
        }
    }
    cr_expect_eq(counts.builds, 0);
}

Test(apply, announces_long_work_and_can_be_cancelled) {
    Counts counts = {0};
    frit_operation atan = {build_atan2, .before_long_work = count_long_work, .user = &counts};
    frit_buffer *large = test_adopt(frit_buffer_new(FRIT_FLOAT64, FRIT_SHAPE(1 << 16), NULL));
    cr_assert(test_adopt(frit_apply(&atan, (frit_operand[]){real(1), real(2)}, 2)));
    cr_expect_eq(counts.long_works, 0);
    frit_cancel_token *token = frit_cancel_token_new(NULL, NULL);
    frit_cancel_token_use(token);
    frit_cancel(token);
    cr_expect_null(frit_apply(&atan, (frit_operand[]){{.buffer = large}, real(2)}, 2));
    cr_expect_eq(frit_last_status(), FRIT_ERROR_CANCELLED);
    cr_expect_eq(counts.long_works, 1);
    frit_cancel_token_use(NULL);
    frit_cancel_token_free(token);
}

Test(apply, an_op_that_must_be_brief_neither_compiles_nor_works_long) {
    Counts counts = {0};
    frit_operation atan = {build_atan2, .user = &counts};
    frit_operation brief = {build_atan2, .user = &counts, .must_be_brief = true};
    frit_buffer *small = test_adopt(frit_buffer_new(FRIT_FLOAT64, FRIT_SHAPE(8), NULL));
    frit_buffer *large = test_adopt(frit_buffer_new(FRIT_FLOAT64, FRIT_SHAPE(1 << 16), NULL));
    frit_operand few[] = {{.buffer = small}, real(2)};
    frit_operand many[] = {{.buffer = large}, real(2)};
    cr_expect_null(frit_apply(&brief, few, 2));
    cr_expect_eq(frit_last_status(), FRIT_ERROR_CANCELLED);
    cr_assert(test_adopt(frit_apply(&atan, few, 2)) && test_adopt(frit_apply(&atan, many, 2)));
    cr_expect(test_adopt(frit_apply(&brief, few, 2)));
    cr_expect_null(frit_apply(&brief, many, 2));
}

Test(apply, a_view_shares_memory_until_either_changes) {
    frit_buffer *x = ramp();
    frit_buffer *tail = part(x, range(100, INT64_MAX, 1));
    frit_buffer *reversed = part(tail, range(-1, INT64_MIN, -2));
    cr_expect_eq(frit_buffer_data(tail), (const double *)frit_buffer_data(x) + 100);
    cr_expect(frit_buffer_is_view(reversed) && !frit_buffer_is_view(x));
    frit_subscript last = {FRIT_SUBSCRIPT_POSITION, .position = -1};
    cr_expect_eq(frit_buffer_assign(x, &last, 1, (frit_operand[]){real(-1)}), FRIT_OK);
    cr_expect_eq(frit_buffer_assign(tail, &last, 1, (frit_operand[]){real(-2)}), FRIT_OK);
    cr_expect_eq(element(x, LENGTH - 1), -1);
    cr_expect_eq(element(tail, LENGTH - 101), -2);
    cr_expect_eq(element(reversed, 0), LENGTH - 1);
    cr_expect_eq(element(reversed, 1), LENGTH - 3);
}

Test(apply, assigns_converted_values) {
    frit_buffer *x = test_buffer("int32[2, 3] 0 0 0 0 0 0");
    frit_subscript columns[] = {{.kind = FRIT_SUBSCRIPT_ELLIPSIS}, range(2, INT64_MIN, -2)};
    frit_operand values = {.buffer = test_buffer("float32[2] 1.5 2.5")};
    cr_expect_eq(frit_buffer_assign(x, columns, 2, &values), FRIT_OK);
    frit_operand huge = {.dtype = FRIT_INT64, .number.integer = INT64_MAX};
    cr_expect_eq(frit_buffer_assign(x, columns, 2, &huge), FRIT_ERROR_OVERFLOW);
    cr_expect_eq(frit_buffer_assign(x, NULL, 0, &values), FRIT_ERROR_VALUE);
    expect_buffer(x, "int32[2, 3] 2 0 1 2 0 1");
}

static void expect_refusal(const frit_buffer *result, frit_status status) {
    cr_expect_null(result);
    cr_expect_eq(frit_last_status(), status, "%s", frit_last_error());
}

Test(apply, refuses_bad_input) {
    frit_operation nothing = {.build = build_nothing};
    frit_buffer *x = ramp();
    expect_refusal(frit_apply(NULL, NULL, 0), FRIT_ERROR_VALUE);
    expect_refusal(frit_apply(&nothing, NULL, 0), FRIT_ERROR_VALUE);
    expect_refusal(frit_apply(&nothing, NULL, 1), FRIT_ERROR_VALUE);
    expect_refusal(frit_apply(&nothing, &(frit_operand){.dtype = FRIT_INT8}, 1), FRIT_ERROR_TYPE);
    expect_refusal(frit_buffer_index(NULL, NULL, 0), FRIT_ERROR_VALUE);
    expect_refusal(frit_buffer_index(x, NULL, 1), FRIT_ERROR_VALUE);
    expect_refusal(frit_buffer_index(x, (frit_subscript[]){range(0, 1, 0)}, 1), FRIT_ERROR_VALUE);
    expect_refusal(frit_buffer_index(x, (frit_subscript[2]){0}, 2), FRIT_ERROR_INDEX);
    expect_refusal(frit_buffer_index(x, &(frit_subscript){.position = LENGTH}, 1),
                   FRIT_ERROR_INDEX);
    expect_refusal(frit_buffer_index(x, &(frit_subscript){.kind = FRIT_SUBSCRIPT_ARRAY}, 1),
                   FRIT_ERROR_UNSUPPORTED);
    cr_expect_eq(frit_buffer_assign(x, NULL, 0, NULL), FRIT_ERROR_VALUE);
}
