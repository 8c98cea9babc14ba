/* One table of op cases, for the tests beside it and those of AArch64. A new op needs a row here
 * and nothing else. */
#ifndef FRIT_TESTS_OPS_CASES_H
#define FRIT_TESTS_OPS_CASES_H

#include "base/integer.h"
#include "ir/graph/build.h"
#include "ir/interpreter/interpret.h"
#include "support/device.h"
#include "support/dice.h"
#include "support/harness.h"

#include <criterion/criterion.h>
#include <frit/frit.h>
#include <string.h>

enum { MOST_OPERANDS = 3 };

typedef struct Operand {
    const char *type; /* "int32[4]", or "[4]" for the element type under test */
    double low;       /* the range of the elements; both are 0 for a default around zero */
    double high;
} Operand;

/* With no function given, the name is that of an elementwise one, whose operands need no type. */
typedef struct Case {
    const char *name;
    DtypeKind kinds;
    Operand operands[MOST_OPERANDS];
    Node *(*unary)(Node *x);
    Node *(*binary)(Node *a, Node *b);
    Node *(*along)(Node *x, frit_axes axes);
    Node *(*reduction)(Node *x, frit_axes axes, bool keepdims);
    Node *(*general)(Node *const *x);
    frit_axes axes;
    bool no_gradient; /* it is not the slope of the value */
    bool no_tangent;
    bool no_gpu;
} Case;

static const frit_range ranges[] = {{1, INT64_MAX, 2}, {INT64_MAX, INT64_MIN, -2}};

static Node *clip(Node *const *x) {
    return frit_clip(x[0], x[1], x[2]);
}
static Node *fused(Node *const *x) {
    return frit_xla_elementwise("fma", x, 3);
}
static Node *with_numbers(Node *x) {
    return frit_add(frit_multiply(x, frit_int(x->graph, 3)), frit_float(x->graph, 0.5));
}
static Node *host_number(Node *x) {
    return frit_int(x->graph, 3);
}
static Node *cube(Node *x) {
    return frit_pow(x, frit_int(x->graph, 3));
}
static Node *short_powers(Node *x) {
    return frit_add(frit_pow(x, frit_float(x->graph, -1.5)), frit_pow(x, frit_int(x->graph, -7)));
}
/* Real at both ends, so that finite differences test the derivatives of what lies between. */
static Node *through_complex(Node *a, Node *b) {
    Node *z = frit_complex(a, b);
    Node *ratios =
        frit_divide(frit_exp(z), frit_add(frit_conj(z), frit_complex_number(a->graph, 3, 1)));
    Node *products = frit_matmul(frit_flip(ratios, FRIT_AXES(0)), frit_matrix_transpose(z));
    return frit_add(frit_imag(products), frit_abs(products));
}
static Node *to_float64(Node *x) {
    return frit_astype(x, FRIT_FLOAT64);
}
static Node *to_int16(Node *x) {
    return frit_astype(x, FRIT_INT16);
}
static Node *to_bits(Node *x) {
    return frit_bitcast(x, dtype_with(KIND_UNSIGNED, dtype_size(x->type.dtype)));
}
static Node *full(Node *x) {
    return frit_full(x, x->type.dtype, FRIT_SHAPE(2, 3, 5));
}
static Node *triangles(Node *a, Node *b) {
    return frit_add(frit_tril(a, -1), frit_triu(b, 1));
}
static Node *times_ramps(Node *x) {
    Node *ramp = frit_add(frit_arange(x->graph, x->type.dtype, 1, 10, 2),
                          frit_linspace(x->graph, FRIT_FLOAT64, 0, 1, 5, true));
    return frit_multiply(x, frit_add(ramp, frit_eye(x->graph, x->type.dtype, 3, 5, 1)));
}
static const frit_window uneven = {
    .stride = {2, 3}, .dilation = {1, 2}, .before = {1, 2}, .after = {0, 1}};
static Node *conv(Node *x, Node *filter) {
    return frit_conv(x, filter, &(frit_window){.padding = FRIT_PADDING_SAME}, 1);
}
static Node *conv_in_groups(Node *x, Node *filter) {
    return frit_conv(x, filter, &uneven, 2);
}
static Node *conv_transpose(Node *x, Node *filter) {
    return frit_conv_transpose(x, filter, &uneven, 2, (int64_t[]){1, 0});
}
static Node *max_pool(Node *x) {
    return frit_max_pool(x, (int64_t[]){3, 2}, &uneven);
}
static Node *avg_pool(Node *x) {
    return frit_avg_pool(x, (int64_t[]){2}, &(frit_window){.padding = FRIT_PADDING_SAME}, false);
}
static const frit_window deep = {
    .stride = {1, 2}, .after = {1}, .depth = {.stride = 2, .before = 1}};
static Node *conv_of_volume(Node *x, Node *filter) {
    return frit_conv(x, filter, &deep, 2);
}
static Node *conv_transpose_of_volume(Node *x, Node *filter) {
    return frit_conv_transpose(x, filter, &deep, 1, (int64_t[]){1, 0, 1});
}
static Node *pools_of_volume(Node *x) {
    const int64_t size[] = {3, 2, 2};
    return frit_add(frit_max_pool(x, size, &deep), frit_avg_pool(x, size, &deep, false));
}
static Node *reshape(Node *x) {
    return frit_reshape(x, FRIT_SHAPE(3, -1, 2));
}
static Node *moveaxis(Node *x) {
    return frit_moveaxis(x, FRIT_AXES(0), FRIT_AXES(-1));
}
static Node *roll_two_axes(Node *x) {
    return frit_roll(x, (int64_t[]){1, -2}, FRIT_AXES(0, 1));
}
static Node *tile(Node *x) {
    return frit_tile(x, FRIT_SHAPE(2, 1, 3));
}
static Node *repeat(Node *x) {
    return frit_repeat(x, 3, 0);
}
static Node *concat(Node *const *x) {
    return frit_concat(x, 3, -1);
}
static Node *stack(Node *const *x) {
    return frit_stack(x, 2, 1);
}
static Node *pad(Node *x, Node *filler) {
    return frit_pad(x, FRIT_SHAPE(1, 0), FRIT_SHAPE(2, 3), filler);
}
static Node *slice(Node *x) {
    return frit_slice(x, ranges, 2);
}
static Node *slice_set(Node *x, Node *values) {
    return frit_slice_set(x, ranges, 2, values);
}
static Node *slice_add(Node *x, Node *values) {
    return frit_slice_add(x, ranges, 2, values);
}
static Node *take(Node *x, Node *indices) {
    return frit_take(x, indices, 1);
}
static Node *take_along_axis(Node *x, Node *indices) {
    return frit_take_along_axis(x, indices, 1);
}
static Node *gather(Node *const *x) {
    return frit_gather(x[0], x + 1, 2);
}
static Node *scatter_set(Node *const *x) {
    return frit_scatter_set(x[0], x + 1, 1, x[2]);
}
static Node *scatter_add(Node *const *x) {
    return frit_scatter_add(x[0], x + 1, 1, x[2]);
}
static Node *reflect(Node *x) {
    return frit_extend(x, FRIT_SHAPE(1, 0), FRIT_SHAPE(6, 3), FRIT_BORDER_REFLECT);
}
static Node *index_columns(Node *x, Node *indices) {
    frit_subscript key[] = {{FRIT_SUBSCRIPT_RANGE, .range = ranges[1]},
                            {FRIT_SUBSCRIPT_POSITION, .position = -2},
                            {FRIT_SUBSCRIPT_ARRAY, .array = indices}};
    return frit_index(x, key, 3);
}
static Node *change_columns(Node *const *x, frit_change change) {
    frit_subscript key[] = {{FRIT_SUBSCRIPT_RANGE, .range = ranges[1]},
                            {FRIT_SUBSCRIPT_ARRAY, .array = x[1]}};
    return frit_index_change(x[0], key, 2, change, x[2]);
}
static Node *add_to_columns(Node *const *x) {
    return change_columns(x, FRIT_CHANGE_ADD);
}
static Node *scale_columns(Node *const *x) {
    return change_columns(x, FRIT_CHANGE_MULTIPLY);
}
static Node *searchsorted(Node *steps, Node *values) {
    return frit_searchsorted(frit_cumulative_sum(steps, 0, false), values, true);
}
static Node *einsum(Node *const *x) {
    return frit_einsum("bij,jb,kk->bki", x, 3);
}
static Node *variance(Node *x, frit_axes axes) {
    return frit_var(x, axes, false, 1);
}
static Node *deviation(Node *x, frit_axes axes) {
    return frit_std(x, axes, true, 0);
}
static Node *cumulative_sum(Node *x) {
    return frit_cumulative_sum(x, 1, true);
}
static Node *cummax(Node *x) {
    return frit_cummax(x, -1);
}
static Node *logcumsumexp(Node *x) {
    return frit_logcumsumexp(x, 0);
}
static Node *sort(Node *x) {
    return frit_sort(x, 0, false);
}
static Node *argsort(Node *x) {
    return frit_argsort(x, -1, true);
}
static Node *top_k(Node *x) {
    return frit_top_k(x, 2, -1, NULL);
}
static Node *quantile(Node *x, Node *q) {
    return frit_quantile(x, q, FRIT_AXES(0), true, FRIT_QUANTILE_LINEAR);
}
static Node *scatter_by(frit_change change, Node *const *x) {
    frit_subscript rows = {FRIT_SUBSCRIPT_ARRAY, .array = x[1]};
    return frit_index_change(x[0], &rows, 1, change, x[2]);
}
static Node *scatter_multiply(Node *const *x) {
    return scatter_by(FRIT_CHANGE_MULTIPLY, x);
}
static Node *scatter_max(Node *const *x) {
    return scatter_by(FRIT_CHANGE_MAX, x);
}
static Node *cumulative_prod(Node *x) {
    return frit_cumulative_prod(x, 0, false);
}
static Node *diff(Node *x) {
    return frit_diff(x, -1, 2);
}
static Node *finite_difference(Node *x, Node *gaps) {
    return frit_finite_difference(x, frit_cumulative_sum(gaps, 0, false), 1, 2);
}
static Node *cov(Node *x, Node *weights) {
    return frit_cov(x, NULL, weights, 1);
}
static Node *bincount(Node *weights, Node *x) {
    return frit_bincount(x, weights, 6);
}
static Node *histogram(Node *weights, Node *x) {
    return frit_histogram(x, frit_histogram_edges(x, 4, NULL, NULL), weights, false);
}
static Node *dominant(Node *x) {
    int64_t side = x->type.shape.dims[node_rank(x) - 1];
    return frit_add(x, frit_multiply(frit_eye(x->graph, x->type.dtype, side, side, 0),
                                     frit_int(x->graph, side + 1)));
}
static Node *pivoted(Node *x) {
    return frit_flip(dominant(x), FRIT_AXES(-2));
}
static Node *cholesky(Node *x) {
    return frit_cholesky(dominant(x), node_rank(x) == 2);
}
static Node *solve(Node *a, Node *b) {
    return frit_solve(pivoted(a), b);
}
static Node *solve_triangular(Node *a, Node *b) {
    Node *half = frit_solve_triangular(a, b, FRIT_AS_GIVEN, false, true);
    return frit_solve_triangular(dominant(a), half, FRIT_TRANSPOSED, true, false);
}
static Node *lu_solve(Node *a, Node *b) {
    frit_lu_factors lu = frit_lu_factor(pivoted(a));
    return frit_lu_solve(lu.lu, lu.pivots, b, FRIT_TRANSPOSED);
}
static Node *inv(Node *x) {
    return frit_inv(pivoted(x));
}
static Node *determinants(Node *x) {
    frit_signed_logarithm parts = frit_slogdet(pivoted(x));
    Node *det = frit_multiply(frit_det(pivoted(x)), frit_float(x->graph, 1e-4));
    return frit_add(frit_multiply(parts.sign, parts.logabsdet), det);
}
static Node *with_distinct_values(Node *x) {
    const int64_t *sides = x->type.shape.dims + node_rank(x) - 2;
    Node *ramp = frit_arange(x->graph, x->type.dtype, 2, 2 * (double)sides[1] + 1, 2);
    return frit_add(x,
                    frit_multiply(frit_eye(x->graph, x->type.dtype, sides[0], sides[1], 0), ramp));
}
static Node *qr(Node *x) {
    frit_qr_factors factors = frit_qr(with_distinct_values(x), FRIT_QR_COMPLETE);
    return frit_concat((Node *[]){factors.q, factors.r}, 2, -1);
}
static Node *eigh(Node *x) {
    frit_eigenpairs pairs = frit_eigh(with_distinct_values(x));
    return frit_multiply(pairs.vectors, frit_expand_dims(pairs.values, FRIT_AXES(-1)));
}
static Node *eig(Node *x) {
    frit_eigenpairs pairs = frit_eig(with_distinct_values(x));
    return frit_real(frit_multiply(pairs.vectors, pairs.values));
}
static Node *svd(Node *x) {
    frit_svd_factors factors = frit_svd(with_distinct_values(x), false);
    return frit_multiply(frit_concat((Node *[]){factors.u, factors.vh}, 2, 0), factors.s);
}
static Node *lstsq(Node *a, Node *b) {
    return frit_lstsq(with_distinct_values(a), b, NULL).x;
}
static Node *filtered(Node *x, Node *gains) {
    Node *spectrum = frit_rfft(x, FRIT_SCALAR, FRIT_ALL_AXES, FRIT_FFT_ORTHO);
    return frit_irfft(frit_multiply(spectrum, frit_complex(gains, frit_square(gains))),
                      x->type.shape, FRIT_ALL_AXES, FRIT_FFT_ORTHO);
}
static Node *spectrum(Node *re, Node *im) {
    Node *z = frit_ifft(frit_complex(re, im), FRIT_SHAPE(11), FRIT_AXES(0), FRIT_FFT_BACKWARD);
    return frit_imag(frit_fftshift(z, FRIT_AXES(0)));
}
static Node *matrix_power(Node *x) {
    return frit_matrix_power(x, 6);
}
static Node *matrix_trace(Node *x) {
    return frit_add(frit_matrix_trace(x, 1), frit_diagonal(x, -1));
}
static Node *cross(Node *a, Node *b) {
    return frit_cross(a, b, 0);
}
static Node *norms(Node *x) {
    Node *along = frit_add(frit_vector_norm(x, FRIT_AXES(0), true, 2),
                           frit_vector_norm(x, FRIT_AXES(1), true, 3));
    return frit_add(along, frit_matrix_norm(x, FRIT_NORM_MAX_ROW));
}
static Node *jacobians(Node *x) {
    x = frit_variable(x);
    Node *y = frit_multiply(frit_sin(x), frit_sum(x, FRIT_AXES(0), true));
    Node *blocks[2];
    frit_jacfwd(&y, 1, &x, 1, &blocks[0]);
    frit_jacrev(&y, 1, &x, 1, &blocks[1]);
    return frit_add(blocks[0], blocks[1]);
}
static Node *custom_jvp(Node *a, Node *b) {
    Node *x[] = {a, b};
    Node *t[2];
    frit_region *custom = frit_custom_jvp_begin(a->graph, x, 2, t);
    Node *y = frit_stop_gradient(frit_multiply(x[0], x[1]));
    Node *change = frit_add(frit_multiply(t[0], x[1]), frit_multiply(x[0], t[1]));
    frit_custom_jvp_end(custom, &y, &change, 1);
    return y;
}
static Node *correlate(Node *x, Node *taps) {
    return frit_correlate(x, taps, 2, 1);
}
static Node *vecdot(Node *a, Node *b) {
    return frit_vecdot(a, b, -1);
}
static Node *tensordot(Node *a, Node *b) {
    return frit_tensordot(a, b, FRIT_AXES(0, 2), FRIT_AXES(2, 1));
}
static Node *gelu_by_erf(Node *x) {
    return frit_gelu(x, false);
}
static Node *slope_of_tanh(Node *x) {
    return build_unary(OP_SECH2, x);
}

static Node *gelu_by_tanh(Node *x) {
    return frit_gelu(x, true);
}
static Node *layer_norm(Node *const *x) {
    return frit_layer_norm(x[0], x[1], x[2], FRIT_AXES(-1), 1e-3);
}
static Node *rms_norm(Node *x, frit_axes axes) {
    return frit_rms_norm(x, NULL, axes, 1e-3);
}
static Node *batch_norm(Node *const *x) {
    Node *mean = x[1];
    Node *variance = x[2];
    Node *y = frit_batch_norm_train(x[0], x[1], x[2], &mean, &variance, 1, 1e-3, 0.9);
    return frit_batch_norm(y, NULL, NULL, x[1], x[2], 1, 1e-3);
}
static Node *attention(Node *const *x) {
    return frit_dot_product_attention(x[0], x[1], x[1],
                                      &(frit_attention_options){.bias = x[2], .is_causal = true});
}
/* Long enough to be taken in blocks, with few elements to take finite differences by. */
static Node *long_attention(Node *x) {
    Node *repeated = frit_tile(x, FRIT_SHAPE(27, 1, 1));
    Node *y = frit_dot_product_attention(repeated, repeated, repeated, NULL);
    return frit_sum(frit_reshape(y, FRIT_SHAPE(27, -1)), FRIT_AXES(0), false);
}
static Node *masked_cross_entropy(Node *logits, Node *labels) {
    Node *mask = frit_greater_equal(labels, frit_int(labels->graph, 0));
    return frit_cross_entropy_with(logits, labels, &(frit_loss_options){.mask = mask});
}
static Node *huber_loss(Node *a, Node *b) {
    return frit_huber_loss(a, b, 1);
}
static Node *truncated_normal(Node *const *x) {
    return frit_random_truncated_normal(x[0], x[1]->type.dtype, FRIT_SHAPE(3, 7), x[1], x[2]);
}
static Node *one_hot(Node *labels) {
    return frit_one_hot(labels, 5, FRIT_FLOAT32);
}
static Node *uniform(Node *const *x) {
    return frit_random_uniform(x[0], x[1]->type.dtype, FRIT_SHAPE(3, 7), x[1], x[2]);
}
static Node *scaled_normal(Node *key, Node *x) {
    return frit_multiply(x, frit_random_normal(key, x->type.dtype, x->type.shape));
}
static Node *waiting_times(Node *key, Node *x) {
    return frit_add(frit_multiply(x, frit_random_exponential(key, x->type.dtype, x->type.shape)),
                    frit_random_gumbel(key, x->type.dtype, x->type.shape));
}
static Node *gamma_draw(Node *key, Node *a) {
    return frit_random_gamma(key, a->type.dtype, FRIT_SHAPE(2, 3), a);
}
static Node *beta_draw(Node *a) {
    Node *key = frit_random_key(frit_int(a->graph, 1));
    return frit_random_beta(key, a->type.dtype, a->type.shape, a, frit_sqrt(a));
}
static Node *poisson(Node *key, Node *mean) {
    return frit_random_poisson(key, FRIT_INT32, FRIT_SHAPE(3, 7), mean);
}
static Node *categorical(Node *key, Node *logits) {
    return frit_random_categorical(key, FRIT_SHAPE(4, 5), logits, 0);
}
static Node *tetragamma(Node *x) {
    return frit_polygamma(2, x);
}
/* These have second derivatives by x alone. */
static Node *lower_gamma(Node *x) {
    return frit_gammainc(frit_float(x->graph, 2.5), x);
}
static Node *upper_gamma(Node *x) {
    return frit_gammaincc(frit_float(x->graph, 0.7), x);
}
static Node *lower_beta(Node *x) {
    return frit_betainc(frit_float(x->graph, 3.5), frit_float(x->graph, 4.2), x);
}
static Node *randint(Node *const *x) {
    return frit_random_randint(x[0], x[1]->type.dtype, FRIT_SHAPE(3, 7), x[1], x[2]);
}
static Node *dropout(Node *key, Node *x) {
    return frit_dropout(key, x, frit_float(x->graph, 0.25));
}
static Node *recur(Node *const *x, bool reverse) {
    Node *state = x[0];
    frit_region *loop = frit_scan_begin(state->graph, 4, reverse, &state, 1);
    state = frit_add(frit_multiply(state, x[1]), frit_scan_element(loop, x[2]));
    Node *squares = frit_square(state);
    frit_scan_end(loop, &state, &squares, 1);
    return frit_add(squares, state);
}
static Node *scan_forward(Node *const *x) {
    return recur(x, false);
}
static Node *scan_backward(Node *const *x) {
    return recur(x, true);
}
/* Each entry is made from the one before it. */
static Node *fill_by_for(Node *x, Node *factor) {
    frit_region *loop = frit_for_begin(frit_int(x->graph, 1), frit_int(x->graph, 3), &x, 1);
    Node *position = frit_loop_position(loop);
    Node *before = frit_take(x, frit_subtract(position, frit_int(x->graph, 1)), 0);
    x = frit_scatter_set(x, &position, 1, frit_multiply(frit_square(before), factor));
    frit_for_end(loop, &x);
    return x;
}
static Node *is_small(Node *x) {
    return frit_less(frit_max(x, FRIT_ALL_AXES, false), frit_int(x->graph, 9));
}
static Node *grow_by_while(Node *x, Node *rate) {
    frit_region *loop = frit_while_begin(is_small(x), 20, &x, 1);
    x = frit_add(x, frit_multiply(frit_sqrt(x), rate));
    frit_while_end(loop, is_small(x), &x);
    return x;
}
static Node *branch(Node *condition, Node *a, Node *b) {
    frit_region *cond = frit_cond_begin(condition);
    frit_cond_else(cond, (Node *[]){frit_multiply(a, b)}, 1);
    Node *result = frit_subtract(frit_square(a), b);
    frit_cond_end(cond, &result, 1);
    return result;
}
static Node *both_branches(Node *const *x) {
    return branch(frit_logical_not(x[0]), branch(x[0], x[1], x[2]), x[2]);
}
static Node *checkpoint(Node *x, Node *weights) {
    frit_region *region = frit_checkpoint_begin(x->graph);
    x = frit_tanh(frit_matmul(frit_tanh(x), weights));
    frit_checkpoint_end(region, &x, 1);
    return x;
}
static Node *nested(Node *x, Node *rate) {
    frit_region *scan = frit_scan_begin(x->graph, 2, true, &x, 1);
    frit_region *region = frit_checkpoint_begin(x->graph);
    Node *y = frit_divide(grow_by_while(x, rate), frit_int(x->graph, 4));
    frit_checkpoint_end(region, &y, 1);
    x = branch(frit_astype(frit_loop_position(scan), FRIT_BOOL), y, rate);
    frit_scan_end(scan, &x, &y, 1);
    return frit_multiply(x, y);
}
static Node *scaled_exp(Node *x, Node *factor) {
    Node *arguments[] = {x, factor};
    frit_region *custom = frit_custom_vjp_begin(x->graph, arguments, 2);
    Node *power = frit_exp(arguments[0]);
    Node *y = frit_multiply(power, arguments[1]);
    Node *cotangent = NULL;
    frit_custom_vjp_backward(custom, &y, 1, &cotangent);
    Node *by_factor = frit_sum(frit_multiply(cotangent, power), FRIT_AXES(0), false);
    frit_custom_vjp_end(custom, (Node *[]){frit_multiply(cotangent, y), by_factor}, &y);
    return y;
}
static Node *mapped_product(Node *columns, Node *matrix) {
    frit_region *map = frit_vmap_begin(matrix->graph, -1, &columns, (int[]){-1}, 1);
    Node *y = frit_matmul(matrix, columns);
    frit_vmap_end(map, &y, NULL, 1);
    return y;
}

/* clang-format off */
#define MATRIX {.type = "[3, 5]"}
#define CUBE {.type = "[3, 4, 5]"}
#define SHAPED(shape) {.type = (shape)}
#define WITHIN(low, high) {NULL, low, high}
#define KEY {"uint32[2]", 0, 1e9}

static const Case cases[] = {
    {"add", .kinds = KIND_NUMERIC},
    {"subtract", .kinds = KIND_NUMERIC},
    {"multiply", .kinds = KIND_NUMERIC},
    {"floor_divide", .kinds = KIND_NUMBER},
    {"remainder", .kinds = KIND_NUMBER},
    {"pow", .kinds = KIND_NUMBER, {WITHIN(0.5, 3), WITHIN(0, 3)}},
    {"negative", .kinds = KIND_NUMERIC},
    {"positive", .kinds = KIND_NUMBER},
    {"abs", .kinds = KIND_NUMERIC},
    {"sign", .kinds = KIND_NUMERIC},
    {"square", .kinds = KIND_NUMERIC},
    {"maximum", .kinds = KIND_REAL},
    {"minimum", .kinds = KIND_REAL},
    {"floor", .kinds = KIND_NUMBER},
    {"ceil", .kinds = KIND_NUMBER},
    {"trunc", .kinds = KIND_NUMBER},
    {"round", .kinds = KIND_NUMERIC},
    {"divide", .kinds = KIND_ANY, {WITHIN(-2, 2), WITHIN(0.5, 3)}},
    {"reciprocal", .kinds = KIND_INEXACT, {WITHIN(-3, -0.5)}},
    {"sqrt", .kinds = KIND_ANY, {WITHIN(0.25, 9)}},
    {"exp", .kinds = KIND_INEXACT},
    {"expm1", .kinds = KIND_INEXACT},
    {"log", .kinds = KIND_INEXACT, {WITHIN(0.25, 9)}},
    {"log1p", .kinds = KIND_INEXACT, {WITHIN(-0.75, 2)}},
    {"log2", .kinds = KIND_INEXACT, {WITHIN(0.25, 9)}},
    {"log10", .kinds = KIND_INEXACT, {WITHIN(0.25, 9)}},
    {"sin", .kinds = KIND_INEXACT, {WITHIN(-9, 9)}},
    {"cos", .kinds = KIND_INEXACT, {WITHIN(-9, 9)}},
    {"tan", .kinds = KIND_INEXACT, {WITHIN(-1.2, 1.2)}},
    {"asin", .kinds = KIND_INEXACT, {WITHIN(-0.9, 0.9)}},
    {"acos", .kinds = KIND_INEXACT, {WITHIN(-0.9, 0.9)}},
    {"atan", .kinds = KIND_INEXACT},
    {"sinh", .kinds = KIND_INEXACT},
    {"cosh", .kinds = KIND_INEXACT},
    {"tanh", .kinds = KIND_INEXACT},
    {"asinh", .kinds = KIND_INEXACT},
    {"acosh", .kinds = KIND_INEXACT, {WITHIN(1.1, 5)}},
    {"atanh", .kinds = KIND_INEXACT, {WITHIN(-0.9, 0.9)}},
    {"complex", KIND_FLOAT, {MATRIX, SHAPED("[5]")}, .binary = through_complex},
    {"real", .kinds = KIND_INEXACT},
    {"imag", .kinds = KIND_INEXACT},
    {"conj", .kinds = KIND_INEXACT},
    {"angle", .kinds = KIND_INEXACT, {WITHIN(0.5, 2)}},
    {"erf", .kinds = KIND_FLOAT},
    {"atan2", .kinds = KIND_FLOAT},
    {"hypot", .kinds = KIND_FLOAT},
    {"logaddexp", .kinds = KIND_FLOAT},
    {"erfc", .kinds = KIND_FLOAT},
    {"erfcx", .kinds = KIND_FLOAT, {WITHIN(-1, 4)}},
    {"erfinv", .kinds = KIND_FLOAT, {WITHIN(-0.9, 0.9)}},
    {"ndtr", .kinds = KIND_FLOAT},
    {"log_ndtr", .kinds = KIND_FLOAT},
    {"ndtri", .kinds = KIND_FLOAT, {WITHIN(0.05, 0.95)}},
    {"gammaln", .kinds = KIND_FLOAT, {WITHIN(0.2, 5)}},
    {"digamma", .kinds = KIND_FLOAT, {WITHIN(0.2, 5)}},
    {"polygamma", KIND_FLOAT, {{"[7]", -0.7, -0.3}}, .unary = tetragamma},
    {"betaln", .kinds = KIND_FLOAT, {{"[2, 3]", 0.2, 6}, {"[3]", 0.2, 6}}},
    {"gammainc", KIND_FLOAT, {{"[7]", 0.2, 6}}, .unary = lower_gamma},
    {"gammaincc", KIND_FLOAT, {{"[7]", 0.2, 4}}, .unary = upper_gamma},
    {"betainc", KIND_FLOAT, {{"[7]", 0.1, 0.9}}, .unary = lower_beta},
    {"xlogy", .kinds = KIND_FLOAT, {WITHIN(-2, 2), WITHIN(0.2, 3)}},
    {"xlog1py", .kinds = KIND_FLOAT, {WITHIN(-2, 2), WITHIN(-0.8, 3)}},
    {"logit", .kinds = KIND_FLOAT, {WITHIN(0.05, 0.95)}},
    {"i0e", .kinds = KIND_FLOAT, {WITHIN(-15, 15)}},
    {"i1e", .kinds = KIND_FLOAT, {WITHIN(-15, 15)}},
    {"copysign", .kinds = KIND_FLOAT},
    {"nextafter", .kinds = KIND_FLOAT, .no_gradient = true},
    {"equal", .kinds = KIND_ANY},
    {"not_equal", .kinds = KIND_ANY},
    {"less", .kinds = KIND_REAL},
    {"less_equal", .kinds = KIND_REAL},
    {"greater", .kinds = KIND_REAL},
    {"greater_equal", .kinds = KIND_REAL},
    {"isnan", .kinds = KIND_NUMBER},
    {"isinf", .kinds = KIND_NUMBER},
    {"isfinite", .kinds = KIND_NUMBER},
    {"signbit", .kinds = KIND_FLOAT},
    {"logical_not", .kinds = KIND_ANY},
    {"logical_and", .kinds = KIND_ANY},
    {"logical_or", .kinds = KIND_ANY},
    {"logical_xor", .kinds = KIND_ANY},
    {"bitwise_invert", .kinds = KIND_BITS},
    {"bitwise_and", .kinds = KIND_BITS},
    {"bitwise_or", .kinds = KIND_BITS},
    {"bitwise_xor", .kinds = KIND_BITS},
    {"bitwise_left_shift", .kinds = KIND_INTEGER, {WITHIN(-99, 99), WITHIN(-2, 66)}},
    {"bitwise_right_shift", .kinds = KIND_INTEGER, {WITHIN(-99, 99), WITHIN(-2, 18)}},
    {"where", .kinds = KIND_ANY, {SHAPED("bool[3, 1]")}},

    {"fma", KIND_FLOAT, {MATRIX, MATRIX, MATRIX}, .general = fused},
    {"clip", KIND_NUMBER, {MATRIX, {"[5]", 0, 1}, {"[]", 1, 2}}, .general = clip},
    {"host numbers", KIND_NUMBER, {MATRIX}, .unary = with_numbers},
    {"host number alone", KIND_BOOL, {MATRIX}, .unary = host_number},
    {"constant power", KIND_NUMBER, {MATRIX}, .unary = cube},
    {"short powers", KIND_FLOAT, {{"[3, 5]", 0.8, 2}}, .unary = short_powers},
    {"astype float64", KIND_REAL, {MATRIX}, .unary = to_float64},
    {"astype int16", KIND_REAL, {{"[3, 5]", -5e4, 5e4}}, .unary = to_int16},
    {"bitcast", KIND_NUMBER, {MATRIX}, .unary = to_bits, .no_gradient = true},
    {"full", KIND_ANY, {SHAPED("[3, 1]")}, .unary = full},
    {"tril, triu", KIND_NUMBER, {MATRIX, SHAPED("[2, 3, 5]")}, .binary = triangles},
    {"arange, linspace, eye", KIND_NUMBER, {MATRIX}, .unary = times_ramps},

    {"reshape", KIND_ANY, {CUBE}, .unary = reshape},
    {"expand_dims", KIND_FLOAT, {MATRIX}, .along = frit_expand_dims, .axes = {2, {0, -1}}},
    {"squeeze", KIND_FLOAT, {SHAPED("[1, 3, 1]")}, .along = frit_squeeze, .axes = {.count = -1}},
    {"permute_dims", KIND_ANY, {CUBE}, .along = frit_permute_dims, .axes = {3, {1, 2, 0}}},
    {"moveaxis", KIND_FLOAT, {CUBE}, .unary = moveaxis},
    {"matrix_transpose", KIND_FLOAT, {CUBE}, .unary = frit_matrix_transpose},
    {"flip", KIND_ANY, {CUBE}, .along = frit_flip, .axes = {2, {0, 2}}},
    {"roll", KIND_FLOAT, {MATRIX}, .unary = roll_two_axes},
    {"tile", KIND_FLOAT, {MATRIX}, .unary = tile},
    {"repeat", KIND_FLOAT, {MATRIX}, .unary = repeat},
    {"concat", KIND_ANY, {MATRIX, SHAPED("[3, 0]"), SHAPED("[3, 2]")}, .general = concat},
    {"stack", KIND_FLOAT, {MATRIX, MATRIX}, .general = stack},
    {"pad", KIND_ANY, {MATRIX, SHAPED("[]")}, .binary = pad},
    {"extend", KIND_FLOAT, {MATRIX}, .unary = reflect},

    {"slice", KIND_ANY, {CUBE}, .unary = slice},
    {"slice_set", KIND_ANY, {CUBE, SHAPED("[2, 1]")}, .binary = slice_set},
    {"slice_add", KIND_NUMBER, {CUBE, SHAPED("[5]")}, .binary = slice_add},
    {"take", KIND_ANY, {CUBE, {"int32[2, 3]", -4, 3}}, .binary = take},
    {"take_along_axis", KIND_FLOAT, {MATRIX, {"uint8[3, 7]", 0, 4}}, .binary = take_along_axis},
    {"gather", KIND_FLOAT, {CUBE, {"int64[4, 1]", -3, 2}, {"int8[6]", -4, 3}}, .general = gather},
    {"scatter_set", KIND_ANY, {MATRIX, {"int32[4]", -3, 0}, SHAPED("[4, 5]")}, .general = scatter_set},
    {"scatter_add", KIND_NUMERIC, {MATRIX, {"int32[6]", -3, 2}, SHAPED("[6, 1]")}, .general = scatter_add},
    {"index", KIND_FLOAT, {CUBE, {"int32[2, 3]", -5, 4}}, .binary = index_columns},
    {"index_change", KIND_FLOAT, {MATRIX, {"int32[6]", -5, 4}, SHAPED("[2, 6]")}, .general = add_to_columns},
    {"index_change by a mask", KIND_FLOAT, {MATRIX, SHAPED("bool[5]"), SHAPED("[2, 1]")}, .general = scale_columns},
    {"searchsorted", KIND_FLOAT, {{"[6]", 0, 1}, {"[3, 5]", -1, 5}}, .binary = searchsorted},
    {"isin", KIND_SIGNED, {MATRIX, SHAPED("[2, 2]")}, .binary = frit_isin},

    {"sum", KIND_ANY, {CUBE}, .reduction = frit_sum, .axes = {2, {0, 2}}},
    {"sum of nothing", KIND_FLOAT, {SHAPED("[3, 0]")}, .reduction = frit_sum, .axes = {1, {1}}},
    {"prod", KIND_ANY, {CUBE}, .reduction = frit_prod, .axes = {1, {1}}},
    {"max", KIND_REAL, {CUBE}, .reduction = frit_max, .axes = {1, {-1}}},
    {"min", KIND_REAL, {CUBE}, .reduction = frit_min, .axes = {2, {0, 1}}},
    {"mean", KIND_ANY, {CUBE}, .reduction = frit_mean, .axes = {.count = -1}},
    {"all", KIND_ANY, {CUBE}, .reduction = frit_all, .axes = {1, {0}}},
    {"any", KIND_ANY, {CUBE}, .reduction = frit_any, .axes = {1, {0}}},
    {"count_nonzero", KIND_ANY, {CUBE}, .reduction = frit_count_nonzero, .axes = {1, {2}}},
    {"argmax", KIND_NUMBER, {CUBE}, .reduction = frit_argmax, .axes = {1, {1}}},
    {"argmin", KIND_NUMBER, {CUBE}, .reduction = frit_argmin, .axes = {.count = -1}},
    {"var", KIND_FLOAT, {CUBE}, .along = variance, .axes = {1, {1}}},
    {"std", KIND_FLOAT, {CUBE}, .along = deviation, .axes = {2, {0, 2}}},
    {"cumulative_sum", KIND_NUMERIC, {MATRIX}, .unary = cumulative_sum},
    {"long cumulative_prod", KIND_FLOAT, {{"[11, 2]", 0.5, 1.5}}, .unary = cumulative_prod},
    {"cummax", KIND_FLOAT | KIND_UNSIGNED, {SHAPED("[2, 19]")}, .unary = cummax},
    {"logcumsumexp", KIND_FLOAT, {SHAPED("[9, 2]")}, .unary = logcumsumexp},
    {"sort", KIND_REAL, {SHAPED("[9, 3]")}, .unary = sort},
    {"argsort", KIND_FLOAT, {SHAPED("[5, 3]")}, .unary = argsort},
    {"top_k", KIND_FLOAT, {SHAPED("[2, 19]")}, .unary = top_k},
    {"median", KIND_FLOAT, {CUBE}, .reduction = frit_median, .axes = {2, {0, 2}}},
    {"quantile", KIND_FLOAT, {SHAPED("[6, 2]"), {"[3]", 0.05, 0.95}}, .binary = quantile},
    {"scatter_multiply", KIND_FLOAT, {SHAPED("[3, 2]"), {"int32[5]", 0, 2}, SHAPED("[5, 2]")},
     .general = scatter_multiply},
    {"scatter_max", KIND_FLOAT, {SHAPED("[3, 2]"), {"int32[5]", 0, 2}, SHAPED("[5, 2]")}, .general = scatter_max},
    {"cumulative_prod", KIND_NUMERIC, {SHAPED("[5, 3]")}, .unary = cumulative_prod},
    {"diff", KIND_NUMBER, {MATRIX}, .unary = diff},
    {"finite_difference", KIND_FLOAT, {MATRIX, {"[5]", 1, 2}}, .binary = finite_difference},
    {"cov", KIND_FLOAT, {MATRIX, {"[5]", 1, 2}}, .binary = cov},
    {"bincount", KIND_NUMBER, {MATRIX, {"int32[3, 5]", 0, 4}}, .binary = bincount},
    {"histogram", KIND_FLOAT, {MATRIX, {"int32[3, 5]", 0, 9}}, .binary = histogram},
    {"cholesky", KIND_INEXACT, {{"[2, 3, 3]", -1, 1}}, .unary = cholesky},
    {"large_cholesky", KIND_FLOAT, {{"[9, 9]", -1, 1}}, .unary = cholesky},
    {"solve", KIND_FLOAT, {{"[3, 3]", -1, 1}, SHAPED("[2, 3, 2]")}, .binary = solve},
    {"large_solve", KIND_INEXACT, {{"[9, 9]", -1, 1}, SHAPED("[9]")}, .binary = solve},
    {"solve_triangular", KIND_FLOAT, {{"[2, 2]", -1, 1}, SHAPED("[2, 9]")}, .binary = solve_triangular},
    {"lu_solve", KIND_FLOAT, {{"[3, 3]", -1, 1}, SHAPED("[3]")}, .binary = lu_solve},
    {"inv", KIND_FLOAT, {{"[2, 2, 2]", -1, 1}}, .unary = inv},
    {"determinants", KIND_FLOAT, {{"[5, 5]", -1, 1}}, .unary = determinants},
    {"expm", KIND_FLOAT, {{"[2, 2]", -4, 4}}, .unary = frit_expm},
    {"qr", KIND_FLOAT, {{"[2, 3, 2]", -0.5, 0.5}}, .unary = qr},
    {"large_qr", KIND_FLOAT, {{"[9, 9]", -0.5, 0.5}}, .unary = qr},
    {"eigh", KIND_FLOAT, {{"[2, 3, 3]", -0.5, 0.5}}, .unary = eigh},
    {"large_eigh", KIND_FLOAT, {{"[9, 9]", -0.5, 0.5}}, .unary = eigh},
    {"eig", KIND_FLOAT, {{"[3, 3]", -0.5, 0.5}}, .unary = eig, .no_gpu = true},
    {"svd", KIND_FLOAT, {{"[3, 2]", -0.5, 0.5}}, .unary = svd},
    {"large_svd", KIND_FLOAT, {{"[9, 4]", -0.5, 0.5}}, .unary = svd},
    {"lstsq", KIND_FLOAT, {{"[2, 3]", -0.5, 0.5}, SHAPED("[2]")}, .binary = lstsq},
    {"rfft", KIND_FLOAT, {SHAPED("[3, 16]"), {"[9]", -1, 1}}, .binary = filtered},
    {"ifft", KIND_FLOAT, {SHAPED("[9, 2]"), SHAPED("[9, 2]")}, .binary = spectrum},
    {"matrix_power", KIND_NUMBER, {{"[2, 3, 3]", 0, 1}}, .unary = matrix_power},
    {"trace", KIND_NUMBER, {MATRIX}, .unary = matrix_trace},
    {"cross", KIND_NUMBER, {MATRIX, SHAPED("[3]")}, .binary = cross},
    {"norms", KIND_FLOAT, {MATRIX}, .unary = norms},
    {"jacobians", KIND_FLOAT, {SHAPED("[2, 3]")}, .unary = jacobians},
    {"custom_jvp", KIND_FLOAT, {MATRIX, SHAPED("[5]")}, .binary = custom_jvp},

    {"matmul", KIND_NUMERIC, {MATRIX, SHAPED("[5, 7]")}, .binary = frit_matmul},
    {"conv", KIND_NUMBER, {SHAPED("[2, 5, 3]"), SHAPED("[3, 3, 2]")}, .binary = conv},
    {"conv in groups", KIND_FLOAT, {SHAPED("[2, 4, 5, 4]"), SHAPED("[3, 2, 2, 4]")}, .binary = conv_in_groups},
    {"conv by channel", KIND_FLOAT, {SHAPED("[2, 4, 5, 2]"), SHAPED("[3, 2, 1, 2]")}, .binary = conv_in_groups},
    {"conv_transpose", KIND_FLOAT, {SHAPED("[2, 2, 3, 4]"), SHAPED("[3, 2, 2, 4]")}, .binary = conv_transpose},
    {"max_pool", KIND_REAL, {SHAPED("[2, 4, 5, 2]")}, .unary = max_pool},
    {"avg_pool", KIND_NUMBER, {SHAPED("[2, 5, 3]")}, .unary = avg_pool},
    {"conv of a volume", KIND_FLOAT, {SHAPED("[2, 4, 2, 3, 2]"), SHAPED("[3, 2, 2, 1, 4]")}, .binary = conv_of_volume},
    {"conv_transpose of a volume", KIND_FLOAT, {SHAPED("[1, 2, 2, 2, 2]"), SHAPED("[3, 2, 2, 2, 2]")},
     .binary = conv_transpose_of_volume},
    {"pools of a volume", KIND_FLOAT, {SHAPED("[1, 4, 2, 4, 2]")}, .unary = pools_of_volume},
    {"matmul of batches", KIND_FLOAT, {SHAPED("[2, 1, 2, 4]"), CUBE}, .binary = frit_matmul},
    {"matmul by a vector", KIND_FLOAT, {CUBE, SHAPED("[5]")}, .binary = frit_matmul},
    {"matmul of vectors", KIND_FLOAT, {SHAPED("[5]"), SHAPED("[5]")}, .binary = frit_matmul},
    {"correlate", KIND_NUMBER, {SHAPED("[7]"), SHAPED("[3]")}, .binary = correlate},
    {"vecdot", KIND_NUMERIC, {MATRIX, SHAPED("[2, 1, 5]")}, .binary = vecdot},
    {"tensordot", KIND_FLOAT, {CUBE, SHAPED("[2, 5, 3]")}, .binary = tensordot},
    {"einsum", KIND_FLOAT, {CUBE, SHAPED("[5, 3]"), SHAPED("[2, 2]")}, .general = einsum},

    {"relu", KIND_NUMBER, {MATRIX}, .unary = frit_relu},
    {"sigmoid", KIND_FLOAT, {{"[3, 5]", -9, 9}}, .unary = frit_sigmoid},
    {"softplus", KIND_FLOAT, {{"[3, 5]", -9, 9}}, .unary = frit_softplus},
    {"silu", KIND_FLOAT, {MATRIX}, .unary = frit_silu},
    {"gelu by erf", KIND_FLOAT, {MATRIX}, .unary = gelu_by_erf},
    {"slope of tanh", KIND_FLOAT, {MATRIX}, .unary = slope_of_tanh},
    {"gelu by tanh", KIND_FLOAT, {MATRIX}, .unary = gelu_by_tanh},
    {"log_sigmoid", KIND_FLOAT, {{"[3, 5]", -9, 9}}, .unary = frit_log_sigmoid},
    {"leaky_relu", KIND_FLOAT, {MATRIX, SHAPED("[5]")}, .binary = frit_leaky_relu},
    {"elu", KIND_FLOAT, {MATRIX, SHAPED("[]")}, .binary = frit_elu},
    {"softmax", KIND_FLOAT, {CUBE}, .along = frit_softmax, .axes = {1, {-1}}},
    {"log_softmax", KIND_FLOAT, {CUBE}, .along = frit_log_softmax, .axes = {2, {0, 1}}},
    {"logsumexp", KIND_FLOAT, {CUBE}, .reduction = frit_logsumexp, .axes = {1, {1}}},
    {"one_hot", KIND_INTEGER, {{"[3, 4]", 0, 4}}, .unary = one_hot},
    {"embedding", KIND_FLOAT, {MATRIX, {"uint8[2, 4]", 0, 2}}, .binary = frit_embedding},
    {"layer_norm", KIND_FLOAT, {MATRIX, SHAPED("[5]"), SHAPED("[5]")}, .general = layer_norm},
    {"rms_norm", KIND_FLOAT, {MATRIX}, .along = rms_norm, .axes = {1, {0}}},
    {"batch_norm", KIND_FLOAT, {SHAPED("[2, 3, 4]"), SHAPED("[3]"), {"[3]", 1, 2}}, .general = batch_norm},
    {"attention", KIND_FLOAT, {SHAPED("[3, 2, 3]"), SHAPED("[4, 1, 3]"), SHAPED("[3, 4]")}, .general = attention},
    {"long attention", KIND_FLOAT, {{"[5, 1, 1]", -1, 1}}, .unary = long_attention},
    {"cross_entropy", KIND_FLOAT, {CUBE, {"int32[3, 4]", 0, 4}}, .binary = frit_cross_entropy},
    {"cross_entropy of weights", KIND_FLOAT, {MATRIX, {"[3, 5]", 0, 1}}, .binary = frit_cross_entropy},
    {"binary_cross_entropy", KIND_FLOAT, {MATRIX, {"[3, 5]", 0, 1}}, .binary = frit_binary_cross_entropy},
    {"masked cross_entropy", KIND_FLOAT, {CUBE, {"int32[3, 4]", -3, 4}}, .binary = masked_cross_entropy},
    {"huber_loss", KIND_FLOAT, {MATRIX, MATRIX}, .binary = huber_loss},
    {"mean_squared_error", KIND_FLOAT, {MATRIX, MATRIX}, .binary = frit_mean_squared_error},

    {"random_uniform", KIND_FLOAT, {KEY, {"[7]", -2, 0}, {"[]", 1, 2}}, .general = uniform},
    {"random_normal", KIND_FLOAT, {KEY, MATRIX}, .binary = scaled_normal},
    {"random_truncated_normal", KIND_FLOAT, {KEY, {"[7]", -2, 0}, {"[]", 1, 2}}, .general = truncated_normal},
    {"random_exponential and random_gumbel", KIND_FLOAT, {KEY, MATRIX}, .binary = waiting_times},
    {"random_gamma", KIND_FLOAT, {KEY, {"[3]", 0.3, 3}}, .binary = gamma_draw, .no_gradient = true},
    {"random_beta", KIND_FLOAT, {{"[3]", 0.3, 3}}, .unary = beta_draw, .no_gradient = true},
    {"random_poisson", KIND_FLOAT, {KEY, {"[7]", 0, 20}}, .binary = poisson, .no_gradient = true},
    {"random_categorical", KIND_FLOAT, {KEY, MATRIX}, .binary = categorical},
    {"random_randint", KIND_INTEGER, {KEY, {"[7]", 0, 5}, {"[]", 9, 99}}, .general = randint},
    {"dropout", KIND_FLOAT, {KEY, MATRIX}, .binary = dropout},

    {"scan", KIND_NUMERIC, {MATRIX, {"[5]", -1, 1}, SHAPED("[4, 3, 1]")}, .general = scan_forward},
    {"scan in reverse", KIND_FLOAT, {MATRIX, {"[5]", -1, 1}, SHAPED("[4]")}, .general = scan_backward},
    {"for", KIND_NUMERIC, {MATRIX, {"[5]", -1, 1}}, .binary = fill_by_for},
    {"while", KIND_FLOAT, {{"[3, 5]", 1, 2}, {"[5]", 0.5, 1}}, .binary = grow_by_while},
    {"cond", KIND_NUMERIC, {SHAPED("bool[]"), MATRIX, SHAPED("[5]")}, .general = both_branches},
    {"checkpoint", KIND_FLOAT, {MATRIX, {"[5, 4]", -1, 1}}, .binary = checkpoint},
    {"nested control flow", KIND_FLOAT, {{"[2, 3]", 1, 2}, {"[3]", 0.5, 1}}, .binary = nested},

    {"stop_gradient", KIND_FLOAT, {MATRIX}, .unary = frit_stop_gradient, .no_gradient = true},
    {"variable", KIND_FLOAT, {MATRIX}, .unary = frit_variable},
    {"custom_vjp", KIND_FLOAT, {MATRIX, SHAPED("[5]")}, .binary = scaled_exp, .no_tangent = true},
    {"vmap", KIND_NUMERIC, {MATRIX, SHAPED("[4, 3]")}, .binary = mapped_product},
    {"barrier", KIND_ANY, {MATRIX}, .unary = frit_barrier},
};
/* clang-format on */

static Dice dice;

static Node *random_input(Reference *reference, Type type, double low, double high) {
    bool is_float = dtype_is(type.dtype, KIND_INEXACT);
    if (low == high || type.dtype == FRIT_BOOL) {
        high = type.dtype == FRIT_BOOL ? 1 : is_float ? 2 : 4;
        low = type.dtype == FRIT_BOOL ? 0 : -high;
    }
    Array array = array_new(type);
    for (int64_t i = 0; i < array_elements(&array); i++)
        array_set(&array, i,
                  is_float ? scalar_from_double(type.dtype, roll_real(&dice, low, high))
                           : scalar_from_int(type.dtype, roll(&dice, (int64_t)low, (int64_t)high)));
    return reference_input(reference, array);
}

static Node *apply(const Case *c, Node *const *x, int count) {
    if (c->unary)
        return c->unary(x[0]);
    if (c->binary)
        return c->binary(x[0], x[1]);
    if (c->along)
        return c->along(x[0], c->axes);
    if (c->reduction)
        return c->reduction(x[0], c->axes, false);
    if (c->general)
        return c->general(x);
    return frit_elementwise_apply(frit_elementwise_find(c->name), x, count);
}

/* Adds the case's operands as inputs, and returns their number. */
static int add_operands(const Case *c, Reference *reference, frit_dtype dtype, Node **x) {
    static const char *const broadcasting[MOST_OPERANDS] = {"[3, 7]", "[7]", "[2, 1, 7]"};
    int arity = c->unary ? 0 : frit_elementwise_arity(frit_elementwise_find(c->name));
    int count = 0;
    for (; count < MOST_OPERANDS && (count < arity || c->operands[count].type); count++) {
        const Operand *operand = &c->operands[count];
        const char *type = operand->type ? operand->type : broadcasting[count];
        type = test_format("%s%s", *type == '[' ? frit_dtype_name(dtype) : "", type);
        x[count] = random_input(reference, array_parse(type).type, operand->low, operand->high);
    }
    return count;
}

/* Adds the case's operands as inputs, and returns its result. */
static Node *trace(const Case *c, Reference *reference, frit_dtype dtype) {
    Node *x[MOST_OPERANDS] = {0};
    Node *result = apply(c, x, add_operands(c, reference, dtype, x));
    cr_assert(result, "%s of %s: %s", c->name, frit_dtype_name(dtype), frit_last_error());
    return result;
}

static Reference new_reference(const Case *c) {
    dice.state = hash_bytes(0, c->name, strlen(c->name));
    return (Reference){.graph = frit_graph_new()};
}

static inline Reference trace_every_dtype(const Case *c) {
    Reference reference = new_reference(c);
    for (frit_dtype dtype = 0; dtype_is_valid(dtype); dtype++)
        if (dtype_is(dtype, c->kinds))
            frit_output(reference.graph, trace(c, &reference, dtype));
    return reference;
}

static inline void expect_no_fault(const Case *c, Reference *reference) {
    if (c->no_gpu && test_device_is_gpu())
        return;
    Configuration configuration = configuration_numbered((uint64_t)(c - cases));
    const char *fault = find_fault(reference, &configuration);
    cr_expect_null(fault, "%s (%s): %s", c->name, configuration_text(&configuration), fault);
}

#endif
