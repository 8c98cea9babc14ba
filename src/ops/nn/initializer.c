/* Random initial weights, scaled to the size of their layer. */
#include "ops/nn/nn.h"

#include <frit/random.h>

/* Of a unit normal that is cut at -2 and 2. */
static const double truncated_deviation = 0.87962566103423978;

static bool measure_fan(const OpCall *call, Shape shape, frit_fan_axes axes, frit_fan fan,
                        double *size) {
    if (!call_resolve_axes(call, &axes.in, shape.rank) ||
        !call_resolve_axes(call, &axes.out, shape.rank) ||
        !call_resolve_axes(call, &axes.batch, shape.rank))
        return false;
    AxisSet in = axis_set(&axes.in);
    AxisSet out = axis_set(&axes.out);
    AxisSet batch = axis_set(&axes.batch);
    double fan_in = (double)axes_elements(&shape, ~(out | batch));
    double fan_out = (double)axes_elements(&shape, ~(in | batch));
    const double sizes[] = {[FRIT_FAN_IN] = fan_in,
                            [FRIT_FAN_OUT] = fan_out,
                            [FRIT_FAN_AVERAGE] = (fan_in + fan_out) / 2,
                            [FRIT_FAN_GEOMETRIC_AVERAGE] = sqrt(fan_in * fan_out)};
    if (!call_require(call, !(in & out) && !((in | out) & batch), FRIT_ERROR_VALUE,
                      "the input, output and batch axes must differ") ||
        !call_require(call, (unsigned)fan < COUNT_OF(sizes), FRIT_ERROR_VALUE, "no such fan"))
        return false;
    *size = fmax(sizes[fan], 1);
    return true;
}

frit_value *frit_variance_scaling(frit_value *key, frit_dtype dtype, frit_shape shape, double scale,
                                  frit_fan fan, frit_distribution distribution,
                                  const frit_fan_axes *axes) {
    OpCall call = CALL("variance_scaling", key);
    frit_fan_axes usual = {.in = FRIT_AXES(-2), .out = FRIT_AXES(-1)};
    double size = 0;
    if (!call_check_type(&call, (Type){dtype, shape}) ||
        !call_require(&call, scale >= 0, FRIT_ERROR_VALUE, "the scale must be at least 0") ||
        !measure_fan(&call, shape, axes ? *axes : usual, fan, &size))
        return NULL;
    Graph *graph = call.graph;
    if (dtype_is_half(dtype))
        return build_cast(
            frit_variance_scaling(key, FRIT_FLOAT32, shape, scale, fan, distribution, axes), dtype);
    double deviation = sqrt(scale / size);
    switch (distribution) {
    case FRIT_DISTRIBUTION_TRUNCATED_NORMAL:
        return frit_multiply(frit_random_truncated_normal(key, dtype, shape, frit_float(graph, -2),
                                                          frit_float(graph, 2)),
                             frit_float(graph, deviation / truncated_deviation));
    case FRIT_DISTRIBUTION_NORMAL:
        return frit_multiply(frit_random_normal(key, dtype, shape), frit_float(graph, deviation));
    case FRIT_DISTRIBUTION_UNIFORM:
        return frit_multiply(frit_random_uniform(key, dtype, shape, frit_float(graph, -1), NULL),
                             frit_float(graph, sqrt(3) * deviation));
    }
    return call_fail(&call, FRIT_ERROR_VALUE, "no such distribution");
}
