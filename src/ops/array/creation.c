/* New values: host numbers, conversions, constants, ranges and triangles. */
#include "ops/array/array.h"

static Node *host_number(Graph *graph, frit_dtype dtype, Scalar value) {
    return build_unary(OP_WEAK, build_scalar(graph, dtype, value));
}

frit_value *frit_float(frit_graph *graph, double number) {
    return host_number(graph, FRIT_FLOAT64, scalar_from_double(FRIT_FLOAT64, number));
}

frit_value *frit_complex_number(frit_graph *graph, double re, double im) {
    Type type = {.dtype = FRIT_COMPLEX128};
    return build_unary(OP_WEAK, build_constant(graph, type, (double[]){re, im}));
}

frit_value *frit_int(frit_graph *graph, int64_t number) {
    return host_number(graph, FRIT_INT64, (Scalar)number);
}

frit_value *frit_bool(frit_graph *graph, bool truth) {
    return host_number(graph, FRIT_BOOL, truth);
}

frit_value *frit_astype(frit_value *x, frit_dtype dtype) {
    OpCall call = CALL("astype", x);
    return call_check_type(&call, (Type){.dtype = dtype}) ? convert(&call, x, dtype) : NULL;
}

static frit_dtype weak_dtype_for(const Node *x) {
    return node_is_complex(x) ? FRIT_COMPLEX128 : FRIT_FLOAT64;
}

frit_value *frit_as_number(frit_value *x) {
    OpCall call = CALL("as_number", x);
    if (!call.graph || !call_require(&call, !node_rank(x), FRIT_ERROR_VALUE, "it is not a scalar"))
        return NULL;
    if (frit_value_is_weak(x))
        return x;
    frit_dtype dtype = x->type.dtype;
    if (dtype != FRIT_BOOL)
        dtype = node_is_inexact(x) ? weak_dtype_for(x) : FRIT_INT64;
    return build_unary(OP_WEAK, build_cast(x, dtype));
}

frit_value *frit_as_weak(frit_value *x) {
    OpCall call = CALL("as_weak", x);
    return call.graph ? as_made_from(build_cast(x, weak_dtype_for(x)), NULL, 0) : NULL;
}

frit_value *frit_bitcast(frit_value *x, frit_dtype dtype) {
    if (frit_value_is_weak(x) && x->type.dtype == FRIT_FLOAT64 && frit_dtype_size(dtype) == 4)
        x = build_cast(x, FRIT_FLOAT32);
    return build_bitcast(as_array(x), dtype);
}

frit_value *frit_constant(frit_graph *graph, frit_dtype dtype, frit_shape shape, const void *data) {
    return build_constant(graph, (Type){dtype, shape}, data);
}

static Node *filled(const char *name, Graph *graph, Type type, int64_t number) {
    OpCall call = call_on_graph(name, graph);
    if (!call_check_type(&call, type))
        return NULL;
    return build_filled(graph, type, scalar_from_int(type.dtype, number));
}

frit_value *frit_zeros(frit_graph *graph, frit_dtype dtype, frit_shape shape) {
    return filled("zeros", graph, (Type){dtype, shape}, 0);
}

frit_value *frit_ones(frit_graph *graph, frit_dtype dtype, frit_shape shape) {
    return filled("ones", graph, (Type){dtype, shape}, 1);
}

frit_value *frit_full(frit_value *filler, frit_dtype dtype, frit_shape shape) {
    OpCall call = CALL("full", filler);
    Type type = {dtype, shape};
    return call_check_type(&call, type) ? convert_to(&call, filler, type) : NULL;
}

frit_value *frit_iota(frit_graph *graph, frit_dtype dtype, frit_shape shape, int axis) {
    OpCall call = call_on_graph("iota", graph);
    if (!call_check_type(&call, (Type){dtype, shape}) ||
        !call_resolve_axis(&call, &axis, shape.rank))
        return NULL;
    return build_iota(graph, (Type){dtype, shape}, axis);
}

/* start + step * i. `type` holds both exactly. */
static Node *progression(Graph *graph, Type type, double start, double step) {
    return offset_by(scale(build_iota(graph, type, 0), step), start);
}

static bool is_int64(double number) {
    return number == floor(number) && fabs(number) < 0x1p63;
}

frit_value *frit_arange(frit_graph *graph, frit_dtype dtype, double start, double stop,
                        double step) {
    OpCall call = call_on_graph("arange", graph);
    if (!call_check_type(&call, (Type){.dtype = dtype}))
        return NULL;
    if (dtype == FRIT_BOOL)
        return call_fail(&call, FRIT_ERROR_TYPE, "not defined for bool");
    if (!isfinite(start) || !isfinite(stop) || !isfinite(step) || step == 0)
        return call_fail(&call, FRIT_ERROR_VALUE, "cannot go from %g to %g in steps of %g", start,
                         stop, step);
    double count = fmax(ceil((stop - start) / step), 0);
    if (count > (double)MAX_ELEMENTS)
        return call_fail(&call, FRIT_ERROR_LIMIT, "%g elements are over the limit of 2^48", count);
    bool whole = dtype_is(dtype, KIND_INTEGER);
    if (whole && !(is_int64(start) && is_int64(step)))
        return call_fail(&call, FRIT_ERROR_VALUE, "start %g and step %g must be int64 for %s",
                         start, step, frit_dtype_name(dtype));
    Shape shape = FRIT_SHAPE((int64_t)count);
    if (start == 0 && step == 1)
        return build_iota(graph, (Type){dtype, shape}, 0);
    Type wide = {whole ? FRIT_INT64 : FRIT_FLOAT64, shape};
    return build_cast(progression(graph, wide, start, step), dtype);
}

frit_value *frit_linspace(frit_graph *graph, frit_dtype dtype, double start, double stop,
                          int64_t count, bool endpoint) {
    OpCall call = call_on_graph("linspace", graph);
    Shape shape = FRIT_SHAPE(count);
    if (!call_check_type(&call, (Type){dtype, shape}))
        return NULL;
    Type wide = {FRIT_FLOAT64, shape};
    double step = (stop - start) / (double)max64(count - endpoint, 1);
    Node *points = progression(graph, wide, start, step);
    if (endpoint && count > 1)
        points = pad_along(slice_along(points, 0, 0, count - 1),
                           scalar_from_double(FRIT_FLOAT64, stop), 0, 0, count);
    return build_cast(dtype_is(dtype, KIND_INTEGER) ? build_unary(OP_FLOOR, points) : points,
                      dtype);
}

/* Compares the diagonal that each element lies on with the given one, or the reverse if `flip`. */
static Node *compare_diagonal(Graph *graph, Shape shape, Op op, int64_t diagonal, bool flip) {
    int64_t rows = shape.dims[shape.rank - 2];
    int64_t columns = shape.dims[shape.rank - 1];
    Type type = {position_dtype(max64(rows, columns)), FRIT_SHAPE(rows, columns)};
    Node *own = subtract(build_iota(graph, type, 1), build_iota(graph, type, 0));
    Node *given = build_like(own, (double)clamp64(diagonal, -rows, columns));
    return build_broadcast(flip ? build_binary(op, given, own) : build_binary(op, own, given),
                           shape);
}

frit_value *frit_eye(frit_graph *graph, frit_dtype dtype, int64_t rows, int64_t columns,
                     int64_t diagonal) {
    OpCall call = call_on_graph("eye", graph);
    Shape shape = FRIT_SHAPE(rows, columns);
    if (!call_check_type(&call, (Type){dtype, shape}))
        return NULL;
    return build_cast(compare_diagonal(graph, shape, OP_EQ, diagonal, false), dtype);
}

static Node *triangle(const char *name, Node *x, int64_t diagonal, bool upper) {
    OpCall call = CALL(name, x);
    if (!call.graph)
        return NULL;
    if (node_rank(x) < 2)
        return call_fail(&call, FRIT_ERROR_VALUE, "it needs two axes");
    Node *is_kept = compare_diagonal(x->graph, x->type.shape, OP_LE, diagonal, upper);
    return as_result(&call, masked(is_kept, x));
}

frit_value *frit_tril(frit_value *x, int64_t diagonal) {
    return triangle("tril", x, diagonal, false);
}

frit_value *frit_triu(frit_value *x, int64_t diagonal) {
    return triangle("triu", x, diagonal, true);
}
