/* Schedules of the learning rate. Each is worked out in float64. */
#include "ir/graph/formula.h"
#include "ops/promote.h"

#include <frit/optim.h>

static Node *as_rate(const OpCall *call, Node *rate) {
    return as_result(call, build_cast(rate, common_float_dtype(call->operands, 1)));
}

static bool check_span(const OpCall *call, int64_t steps, int64_t begin) {
    return call_require(call, steps >= 0 && begin >= 0, FRIT_ERROR_VALUE,
                        "a number of steps is negative");
}

/* How many times `steps` have passed since `begin`; none if there are no steps. */
static Node *periods(Node *at, int64_t steps, int64_t begin) {
    Node *passed = at_least(offset_by(at, -(double)begin), 0);
    return steps ? divide(passed, build_like(at, (double)steps)) : zeros_like(at);
}

static Node *progress(Node *at, int64_t steps, int64_t begin) {
    return at_most(periods(at, steps, begin), 1);
}

/* Exact at both ends. */
static Node *blend(double first, double last, Node *share) {
    return add(scale(subtract(ones_like(share), share), first), scale(share, last));
}

static Node *half_cosine(Node *share) {
    return offset_by(scale(build_unary(OP_COS, scale(share, M_PI)), -0.5), 0.5);
}

frit_value *frit_linear_schedule(frit_value *step, double first, double last, int64_t steps,
                                 int64_t begin) {
    OpCall call = CALL("linear_schedule", step);
    if (!check_span(&call, steps, begin))
        return NULL;
    Node *at = build_cast(step, FRIT_FLOAT64);
    return as_rate(&call, blend(first, last, progress(at, steps, begin)));
}

frit_value *frit_exponential_schedule(frit_value *step, double first, double rate, int64_t steps,
                                      int64_t begin, bool staircase) {
    OpCall call = CALL("exponential_schedule", step);
    if (!check_span(&call, steps, begin) ||
        !call_require(&call, rate > 0, FRIT_ERROR_VALUE, "the rate of decay must be above 0"))
        return NULL;
    Node *power = periods(build_cast(step, FRIT_FLOAT64), steps, begin);
    if (staircase)
        power = build_unary(OP_FLOOR, power);
    return as_rate(&call, scale(build_binary(OP_POW, build_like(power, rate), power), first));
}

frit_value *frit_cosine_schedule(frit_value *step, double first, double last, int64_t steps) {
    OpCall call = CALL("cosine_schedule", step);
    if (!call_require(&call, steps > 0, FRIT_ERROR_VALUE, "there must be at least one step"))
        return NULL;
    Node *at = build_cast(step, FRIT_FLOAT64);
    return as_rate(&call, blend(first, last, half_cosine(progress(at, steps, 0))));
}

frit_value *frit_warmup_cosine_schedule(frit_value *step, double first, double peak, double last,
                                        int64_t warmup_steps, int64_t steps) {
    OpCall call = CALL("warmup_cosine_schedule", step);
    if (!check_span(&call, steps, warmup_steps) ||
        !call_require(&call, steps > warmup_steps, FRIT_ERROR_VALUE,
                      "the steps include the warm-up, so there must be more of them"))
        return NULL;
    Node *at = build_cast(step, FRIT_FLOAT64);
    Node *rising = blend(first, peak, progress(at, warmup_steps, 0));
    Node *falling =
        blend(peak, last, half_cosine(progress(at, steps - warmup_steps, warmup_steps)));
    return as_rate(&call,
                   build_select(less(at, build_like(at, (double)warmup_steps)), rising, falling));
}

frit_value *frit_piecewise_schedule(frit_value *step, double first, const int64_t *boundaries,
                                    const double *scales, int count) {
    OpCall call = CALL("piecewise_schedule", step);
    if (!call_require(&call, count == 0 || (count > 0 && boundaries && scales), FRIT_ERROR_VALUE,
                      "a list is NULL, or the count is negative"))
        return NULL;
    Node *at = build_cast(step, FRIT_FLOAT64);
    Node *rate = build_like(at, first);
    for (int i = 0; i < count; i++) {
        if (!call_require(&call, scales[i] >= 0, FRIT_ERROR_VALUE, "a scale must be at least 0"))
            return NULL;
        Node *is_before = less(at, build_like(at, (double)boundaries[i]));
        rate = build_select(is_before, rate, scale(rate, scales[i]));
    }
    return as_rate(&call, rate);
}
