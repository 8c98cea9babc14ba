/* The ops of StableHLO: each reads its attributes, and calls a builder. */
#include "stablehlo/import.h"

#include <frit/fft.h>
#include <string.h>

static int site_int(const OpSite *site, const char *name) {
    return (int)clamp64(site_integer(site, name), INT32_MIN, INT32_MAX);
}

static Shape site_shape(const OpSite *site, const char *name) {
    Shape shape = site->x[0]->type.shape;
    memcpy(shape.dims, site_integers(site, name, shape.rank, 0).items, sizeof shape.dims);
    return shape;
}

/* The first `count` operands, as the results, which an op then replaces. */
static Node **as_results(OpSite *s, int count) {
    site_require(s, s->result_count == count, "it has the wrong number of results");
    memcpy((void *)s->results, (const void *)s->x, (size_t)count * sizeof *s->x);
    return s->results;
}

/* ---- Elementwise ---- */

static Node *elementwise(OpSite *s) {
    return frit_xla_elementwise(s->importer->stems[s->op->name], s->x, s->count);
}

static Node *compare(OpSite *s) {
    enum { TOTAL_ORDER = 2 };
    return frit_xla_compare(s->x[0], s->x[1],
                            (frit_xla_relation)site_int(s, "comparison_direction"),
                            site_integer(s, "compare_type") == TOTAL_ORDER);
}

static Node *change_type(OpSite *s) {
    return frit_xla_convert(s->x[0], s->type.dtype);
}

static Node *bitcast_convert(OpSite *s) {
    return frit_xla_bitcast_convert(s->x[0], s->type.dtype);
}

static Node *reduce_precision(OpSite *s) {
    return frit_xla_reduce_precision(s->x[0], site_int(s, "exponent_bits"),
                                     site_int(s, "mantissa_bits"));
}

/* ---- Sources and layout ---- */

static Node *constant(OpSite *s) {
    return attribute_constant(s->importer->module, site_attribute(s, "value"), s->graph);
}

static Node *iota(OpSite *s) {
    return build_iota(s->graph, s->type, site_int(s, "iota_dimension"));
}

Node *translate_zeros(OpSite *s) {
    return build_filled(s->graph, s->type, 0);
}

Node *translate_identity(OpSite *s) {
    return *as_results(s, s->count);
}

static Node *barrier(OpSite *s) {
    for (int i = 0; i < s->count; i++)
        s->x[i] = build_unary(OP_BARRIER, s->x[i]);
    return translate_identity(s);
}

static Node *dimension_size(OpSite *s) {
    int axis = site_int(s, "dimension");
    site_require(s, axis >= 0 && axis < node_rank(s->x[0]), "the axis is out of range");
    return build_cast(build_int64(s->graph, s->x[0]->type.shape.dims[axis]), FRIT_INT32);
}

static Node *broadcast_in_dim(OpSite *s) {
    return frit_xla_broadcast_in_dim(s->x[0], s->type.shape, site_axes(s, "broadcast_dimensions"));
}

static Node *broadcast(OpSite *s) {
    return build_broadcast(s->x[0], s->type.shape);
}

static Node *reshape(OpSite *s) {
    return build_reshape(s->x[0], s->type.shape);
}

static Node *transpose(OpSite *s) {
    return frit_permute_dims(s->x[0], site_axes(s, "permutation"));
}

static Node *reverse(OpSite *s) {
    return frit_flip(s->x[0], site_axes(s, "dimensions"));
}

static Node *slice(OpSite *s) {
    Spacing spacing;
    memcpy(spacing.start, site_shape(s, "start_indices").dims, sizeof spacing.start);
    memcpy(spacing.step, site_shape(s, "strides").dims, sizeof spacing.step);
    return build_slice(s->x[0], &spacing, s->type.shape);
}

static Node *concatenate(OpSite *s) {
    return build_concat(s->x, s->count, site_int(s, "dimension"));
}

static Node *pad(OpSite *s) {
    return frit_xla_pad(s->x[0], s->x[1], site_shape(s, "edge_padding_low").dims,
                        site_shape(s, "edge_padding_high").dims,
                        site_shape(s, "interior_padding").dims);
}

/* ---- Indexing ---- */

static Node *dynamic_slice(OpSite *s) {
    site_require(s, s->count == 1 + node_rank(s->x[0]), "it needs a start for each axis");
    return frit_xla_dynamic_slice(s->x[0], s->x + 1, s->type.shape);
}

static Node *dynamic_update_slice(OpSite *s) {
    site_require(s, s->count == 2 + node_rank(s->x[0]), "it needs a start for each axis");
    return frit_xla_dynamic_update_slice(s->x[0], s->x[1], s->x + 2);
}

static Node *gather(OpSite *s) {
    frit_xla_indexing indexing = {
        site_axes(s, "offset_dims"),
        site_axes(s, "collapsed_slice_dims"),
        site_axes(s, "start_index_map"),
        site_axes(s, "operand_batching_dims"),
        site_axes(s, "start_indices_batching_dims"),
        .index_vector_axis = site_int(s, "index_vector_dim"),
    };
    return frit_xla_gather(s->x[0], s->x[1], &indexing, site_shape(s, "slice_sizes"));
}

/* A body may have wider types than the operands, and the results then have those. */
static Node **widened_results(OpSite *s, int count, Node **partners) {
    Node **arrays = as_results(s, count);
    for (int i = 0; i < count; i++) {
        frit_dtype dtype = site_result_type(s, i).dtype;
        arrays[i] = frit_xla_convert(arrays[i], dtype);
        partners[i] = frit_xla_convert(partners[i], dtype);
    }
    return arrays;
}

static Node *scatter(OpSite *s) {
    int count = s->count / 2;
    site_require(s, s->count % 2, "it needs an update for each array");
    frit_xla_indexing indexing = {
        site_axes(s, "update_window_dims"),
        site_axes(s, "inserted_window_dims"),
        site_axes(s, "scatter_dims_to_operand_dims"),
        site_axes(s, "input_batching_dims"),
        site_axes(s, "scatter_indices_batching_dims"),
        site_int(s, "index_vector_dim"),
        site_integer(s, "unique_indices"),
    };
    Node **updates = s->x + count + 1;
    frit_xla_scatter(widened_results(s, count, updates), updates, count, s->x[count], &indexing,
                     site_body(s, 0, 2 * count, count));
    return s->results[0];
}

/* ---- Products ---- */

static Node *dot_general(OpSite *s) {
    frit_xla_contraction contraction = {
        {site_axes(s, "lhs_batching_dimensions"), site_axes(s, "rhs_batching_dimensions")},
        {site_axes(s, "lhs_contracting_dimensions"), site_axes(s, "rhs_contracting_dimensions")}};
    return frit_xla_dot_general(s->x[0], s->x[1], &contraction, s->type.dtype);
}

static Node *dot(OpSite *s) {
    frit_xla_contraction contraction = {.summed_axes = {FRIT_AXES(-1), FRIT_AXES(0)}};
    return frit_xla_dot_general(s->x[0], s->x[1], &contraction, s->type.dtype);
}

/* The names of a window's lists. An op may have only its strides. */
typedef struct WindowNames {
    const char *size, *dilation, *base_dilation;
} WindowNames;

static void read_windows_of(const OpSite *s, WindowNames names, int count,
                            frit_xla_window *windows) {
    Integers ones = {count, {1, 1, 1, 1, 1, 1, 1, 1}};
    Integers sizes = names.size ? site_integers(s, names.size, count, 1) : ones;
    Integers dilations = names.dilation ? site_integers(s, names.dilation, count, 1) : ones;
    Integers bases = names.dilation ? site_integers(s, names.base_dilation, count, 1) : ones;
    Integers strides = site_integers(s, "window_strides", count, 1);
    Integers edges = site_integers(s, "padding", 2 * count, 0);
    for (int i = 0; i < count; i++)
        windows[i] = (frit_xla_window){sizes.items[i], strides.items[i],   dilations.items[i],
                                       bases.items[i], edges.items[i + i], edges.items[i + i + 1]};
}

static frit_axes listed_axes(const OpSite *s, const char *batch, const char *feature,
                             const char *spatial) {
    frit_axes axes = site_axes(s, spatial);
    site_require(s, axes.count == node_rank(s->x[0]) - 2, "a list has the wrong length");
    memmove(axes.axes + 2, axes.axes, (size_t)axes.count * sizeof *axes.axes);
    axes.axes[0] = site_int(s, batch);
    axes.axes[1] = site_int(s, feature);
    axes.count += 2;
    return axes;
}

static Node *convolution(OpSite *s) {
    frit_xla_convolving c = {listed_axes(s, "input_batch_dimension", "input_feature_dimension",
                                         "input_spatial_dimensions"),
                             listed_axes(s, "kernel_output_feature_dimension",
                                         "kernel_input_feature_dimension",
                                         "kernel_spatial_dimensions"),
                             listed_axes(s, "output_batch_dimension", "output_feature_dimension",
                                         "output_spatial_dimensions"),
                             .feature_groups = site_integer(s, "feature_group_count"),
                             .batch_groups = site_integer(s, "batch_group_count")};
    int count = c.input_axes.count - 2;
    read_windows_of(s, (WindowNames){NULL, "rhs_dilation", "lhs_dilation"}, count, c.windows);
    Integers reversals = site_integers(s, "window_reversal", count, 0);
    for (int i = 0; i < count; i++)
        if (reversals.items[i])
            s->x[1] = frit_flip(s->x[1], FRIT_AXES(c.kernel_axes.axes[2 + i]));
    return frit_xla_convolution(s->x[0], s->x[1], &c, s->type.dtype);
}

/* ---- Reductions and order ---- */

static Node *reduce(OpSite *s) {
    int count = s->count / 2;
    frit_xla_reduce(widened_results(s, count, s->x + count), s->x + count, count,
                    site_axes(s, "dimensions"), site_body(s, 0, s->count, count));
    return s->results[0];
}

static Node *reduce_window(OpSite *s) {
    int count = s->count / 2;
    frit_xla_window windows[FRIT_MAX_RANK];
    read_windows_of(s, (WindowNames){"window_dimensions", "window_dilations", "base_dilations"},
                    node_rank(s->x[0]), windows);
    frit_xla_reduce_window(widened_results(s, count, s->x + count), s->x + count, count, windows,
                           site_body(s, 0, s->count, count));
    return s->results[0];
}

static Node *select_and_scatter(OpSite *s) {
    frit_xla_window windows[FRIT_MAX_RANK];
    read_windows_of(s, (WindowNames){.size = "window_dimensions"}, node_rank(s->x[0]), windows);
    return frit_xla_select_and_scatter(s->x[0], frit_xla_convert(s->x[1], s->type.dtype),
                                       frit_xla_convert(s->x[2], s->type.dtype), windows,
                                       site_body(s, 0, 2, 1), site_body(s, 1, 2, 1));
}

static Node *sort(OpSite *s) {
    frit_xla_sort(as_results(s, s->count), s->count, site_int(s, "dimension"),
                  site_body(s, 0, 2 * s->count, 1));
    return s->results[0];
}

/* ---- Calls and control flow ---- */

static Node *call(OpSite *s) {
    site_call(s, "callee");
    return s->results[0];
}

/* An op of CHLO, or a user's, with a function to fall back on. */
static Node *composite(OpSite *s) {
    const char *name = attribute_string(s->importer->module, site_attribute(s, "name"));
    const char *stem = strncmp(name, "chlo.", strlen("chlo.")) ? "" : name + strlen("chlo.");
    int rank = s->type.shape.rank;
    if (s->count == 1 && s->result_count == 2 && rank && !strcmp(stem, "top_k"))
        return frit_xla_top_k(s->x[0], s->type.shape.dims[rank - 1], &s->results[1]);
    if (s->count == 1 && node_is_float(s->x[0]) && xla_has_elementwise(stem))
        return frit_xla_elementwise(stem, s->x, 1);
    site_call(s, "decomposition");
    return s->results[0];
}

/* What a loop's body only passes on, as it does all that JAX's closes over, is no carry. So a
 * constant is still one inside. */
static Node *loop(OpSite *s) {
    const OperationList *body = &s->op->regions[1];
    const Operation *last = &body->operations[body->count - 1];
    site_require(s, last->operand_count == s->count, "its body does not return its carries");
    Node **results = as_results(s, s->count);
    Node **fixed = NEW_ARRAY(&s->importer->arena, Node *, s->count);
    int count = 0;
    for (int i = 0; i < s->count; i++) {
        if (last->operands[i] == body->arguments.first + i)
            fixed[i] = s->x[i];
        else
            s->x[count++] = s->x[i];
    }
    frit_xla_while(s->graph, s->x, count, site_partial_body(s, 0, fixed, 1, false),
                   site_partial_body(s, 1, fixed, s->count, true));
    for (int i = s->count - 1; i >= 0; i--)
        results[i] = fixed[i] ? fixed[i] : s->x[--count];
    return results[0];
}

static Node *choose(OpSite *s) {
    int count = s->op->region_count;
    frit_xla_body *branches = NEW_ARRAY(&s->importer->arena, frit_xla_body, count);
    for (int i = 0; i < count; i++)
        branches[i] = site_body(s, i, 0, s->result_count);
    frit_xla_case(s->x[0], branches, count, s->results, s->result_count);
    return s->results[0];
}

static Node *choose_by_truth(OpSite *s) {
    s->x[0] = is_not(s->x[0]);
    return choose(s);
}

/* A shard_map, on a mesh of one device. */
static Node *run_inline(OpSite *s) {
    frit_xla_body body = site_body(s, 0, s->count, s->result_count);
    body.trace(s->x, s->results, body.user);
    return s->results[0];
}

/* ---- The rest ---- */

static Node *fft(OpSite *s) {
    static frit_value *(*const transforms[])(frit_value *, frit_shape, frit_axes, frit_fft_norm) = {
        frit_fft, frit_ifft, frit_rfft, frit_irfft};
    Integers lengths = attribute_integers(s->importer->module, site_attribute(s, "fft_length"));
    uint64_t kind = (uint64_t)site_integer(s, "fft_type");
    site_require(s, kind < (uint64_t)COUNT_OF(transforms) && lengths.count <= FRIT_MAX_RANK,
                 "there is no such transform");
    Shape shape = {.rank = lengths.count};
    memcpy(shape.dims, lengths.items, sizeof shape.dims);
    if (!node_elements(s->x[0]) || !shape_elements(&s->type.shape))
        return translate_zeros(s);
    return transforms[kind](s->x[0], shape, FRIT_ALL_AXES, FRIT_FFT_BACKWARD);
}

/* On a CPU, XLA's default is Philox. */
static Node *random_bits(OpSite *s) {
    enum { THREEFRY = 1 };
    Type type = site_result_type(s, 1);
    frit_dtype dtype = dtype_with(KIND_UNSIGNED, (int)min64(dtype_size(type.dtype), 8));
    frit_xla_generator generator =
        site_integer(s, "rng_algorithm") == THREEFRY ? FRIT_XLA_THREEFRY : FRIT_XLA_PHILOX;
    s->results[1] =
        build_bitcast(frit_xla_rng_bit_generator(s->x, generator, dtype, type.shape), type.dtype);
    return s->x[0];
}

/* On one device, a collective gives what it takes. */
static Node *collective(OpSite *s) {
    Integers devices = attribute_integers(s->importer->module, site_attribute(s, "replica_groups"));
    site_require(s, devices.count <= 1, "frit runs a program on one device");
    return translate_identity(s);
}

#define CUSTOM_CALL \
    "api_version backend_config call_target_name called_computations has_side_effect "

/* An op's attributes are listed up to the last that is read. */
/* clang-format off */
static const Translation translations[] = {
    {"vhlo.func_v1", NULL, 0, 1, "arg_attrs function_type res_attrs sym_name "},
    {"vhlo.return_v1", NULL, 0, 0, ""},
    {"vhlo.call_v1", call, AT_LEAST(0), 0, "callee "},
    {"vhlo.composite_v1", composite, AT_LEAST(0), 0, "composite_attributes decomposition name "},
    {"vhlo.composite_v2", composite, AT_LEAST(0), 0, "composite_attributes decomposition name "},
    {"vhlo.custom_call_v1", translate_custom_call, AT_LEAST(0), 0, CUSTOM_CALL},
    {"vhlo.custom_call_v2", translate_custom_call, AT_LEAST(0), 0, CUSTOM_CALL},
    {"vhlo.while_v1", loop, AT_LEAST(0), 2, ""},
    {"vhlo.case_v1", choose, 1, -1, ""},
    {"vhlo.if_v1", choose_by_truth, 1, 2, ""},
    {"vhlo.optimization_barrier_v1", barrier, AT_LEAST(0), 0, ""},

    {"vhlo.compare_v1", compare, 2, 0, "compare_type comparison_direction "},
    {"vhlo.convert_v1", change_type, 1, 0, ""},
    {"vhlo.bitcast_convert_v1", bitcast_convert, 1, 0, ""},
    {"vhlo.reduce_precision_v1", reduce_precision, 1, 0, "exponent_bits mantissa_bits "},

    {"vhlo.constant_v1", constant, 0, 0, "value "},
    {"vhlo.iota_v1", iota, 0, 0, "iota_dimension "},
    {"vhlo.get_dimension_size_v1", dimension_size, 1, 0, "dimension "},
    {"vhlo.broadcast_in_dim_v1", broadcast_in_dim, 1, 0, "broadcast_dimensions "},
    {"vhlo.broadcast_v1", broadcast, 1, 0, ""},
    {"vhlo.reshape_v1", reshape, 1, 0, ""},
    {"vhlo.transpose_v1", transpose, 1, 0, "permutation "},
    {"vhlo.reverse_v1", reverse, 1, 0, "dimensions "},
    {"vhlo.slice_v1", slice, 1, 0, "limit_indices start_indices strides "},
    {"vhlo.concatenate_v1", concatenate, AT_LEAST(1), 0, "dimension "},
    {"vhlo.pad_v1", pad, 2, 0, "edge_padding_high edge_padding_low interior_padding "},

    {"vhlo.dynamic_slice_v1", dynamic_slice, AT_LEAST(1), 0, ""},
    {"vhlo.dynamic_update_slice_v1", dynamic_update_slice, AT_LEAST(2), 0, ""},
    {"vhlo.gather_v2", gather, 2, 0,
     "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims "
     "slice_sizes start_index_map start_indices_batching_dims "},
    {"vhlo.scatter_v2", scatter, AT_LEAST(3), 1,
     "index_vector_dim indices_are_sorted input_batching_dims inserted_window_dims "
     "scatter_dims_to_operand_dims scatter_indices_batching_dims unique_indices update_window_dims "},

    {"vhlo.dot_v1", dot, 2, 0, ""},
    {"vhlo.dot_general_v2", dot_general, 2, 0,
     "accumulation_type allow_imprecise_accumulation lhs_batching_dimensions lhs_component_count "
     "lhs_contracting_dimensions lhs_precision_type num_primitive_operations precision_config "
     "rhs_batching_dimensions rhs_component_count rhs_contracting_dimensions "},
    {"vhlo.dot_general_v3", dot_general, 2, 0,
     "accumulation_type allow_imprecise_accumulation block_scaling_config lhs_batching_dimensions "
     "lhs_component_count lhs_contracting_dimensions lhs_precision_type num_primitive_operations "
     "precision_config rhs_batching_dimensions rhs_component_count rhs_contracting_dimensions "},
    {"vhlo.convolution_v1", convolution, 2, 0,
     "batch_group_count feature_group_count input_batch_dimension input_feature_dimension "
     "input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension "
     "kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension "
     "output_spatial_dimensions padding precision_config rhs_dilation window_reversal "
     "window_strides "},

    {"vhlo.reduce_v1", reduce, AT_LEAST(2), 1, "dimensions "},
    {"vhlo.reduce_window_v1", reduce_window, AT_LEAST(2), 1,
     "base_dilations padding window_dilations window_dimensions window_strides "},
    {"vhlo.select_and_scatter_v1", select_and_scatter, 3, 2,
     "padding window_dimensions window_strides "},
    {"vhlo.sort_v1", sort, AT_LEAST(1), 1, "dimension "},

    {"vhlo.cholesky_v1", translate_cholesky, 1, 0, "lower "},
    {"vhlo.triangular_solve_v1", translate_triangular_solve, 2, 0,
     "left_side lower transpose_a unit_diagonal "},
    {"vhlo.fft_v1", fft, 1, 0, "fft_length fft_type "},
    {"vhlo.rng_bit_generator_v1", random_bits, 1, 0, "rng_algorithm "},

    /* Effects keep the order in which they were traced, so a token holds nothing. */
    {"vhlo.create_token_v1", translate_zeros, 0, 0, ""},
    {"vhlo.after_all_v1", translate_zeros, AT_LEAST(0), 0, ""},

    /* There is one device. */
    {"vhlo.partition_id_v1", translate_zeros, 0, 0, ""},
    {"vhlo.replica_id_v1", translate_zeros, 0, 0, ""},
    {"vhlo.all_gather_v2", collective, AT_LEAST(1), 0, "all_gather_dim channel_id replica_groups "},
    {"vhlo.all_reduce_v2", collective, AT_LEAST(1), 1, "channel_id replica_groups "},
    {"vhlo.all_to_all_v2", collective, AT_LEAST(1), 0, "channel_id concat_dimension replica_groups "},
    {"vhlo.reduce_scatter_v1", collective, 1, 1, "channel_id replica_groups "},
    {"builtin.unrealized_conversion_cast", translate_identity, AT_LEAST(0), 0, ""},
    {"sdy.sharding_constraint", translate_identity, 1, 0, ""},
    {"sdy.reshard", translate_identity, 1, 0, ""},
    {"sdy.manual_computation", run_inline, AT_LEAST(0), 1, ""},
    {"sdy.mesh", NULL, 0, 0, ""},
    {"sdy.return", NULL, 0, 0, ""},
};
/* clang-format on */

/* The second versions of elementwise ops add only a wish for some accuracy. */
const Translation *find_translation(const char *name, const char *stem) {
    static const Translation of_elements = {"", elementwise, AT_LEAST(1), 0, ""};
    for (const Translation *t = translations; t < translations + COUNT_OF(translations); t++)
        if (!strcmp(t->name, name))
            return t;
    const char *version = strncmp(name, "vhlo.", strlen("vhlo.")) ? NULL : strrchr(name, '_');
    bool is_known = version && (!strcmp(version, "_v1") || !strcmp(version, "_v2"));
    return is_known && xla_has_elementwise(stem) ? &of_elements : NULL;
}
