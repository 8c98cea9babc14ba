/* What loops cost: the work in a step, the memory of a tape, and the size of the code. */
#include "base/integer.h"
#include "ir/graph/region.h"
#include "support/tracing.h"

#include <criterion/criterion.h>

enum { LARGE = 1 << 20 };

static frit_value *gradient(frit_value *y, frit_value *x) {
    frit_grad(frit_sum(y, FRIT_ALL_AXES, false), &x, 1, &x);
    return x;
}

static void return_only(frit_value *value) {
    traced()->outputs.count = 0;
    returns(value);
}

typedef struct Survey {
    int kernels, loops, histories;
    int dots_in_steps;
    int64_t most_points_in_steps; /* of any one kernel */
    int64_t most_points_outside;
    int64_t step_temporary_bytes; /* of the largest */
} Survey;

static void add_to_survey(Survey *survey, const KernelList *list) {
    VEC_EACH (entry, list->kernels) {
        const Kernel *kernel = *entry;
        int64_t *most =
            list->is_body ? &survey->most_points_in_steps : &survey->most_points_outside;
        *most = max64(*most, kernel_points(kernel, all_axes(kernel->rank)));
        survey->kernels++;
        survey->dots_in_steps += list->is_body && kernel->kind == KERNEL_DOT;
        if (kernel->kind == KERNEL_LOOP) {
            survey->loops++;
            survey->histories += kernel->loop->history_count;
            add_to_survey(survey, kernel->loop->body);
        }
    }
    VEC_EACH (buffer, list->of_kind[BUFFER_TEMPORARY])
        if (list->is_body)
            survey->step_temporary_bytes =
                max64(survey->step_temporary_bytes, (int64_t)type_bytes(&(*buffer)->type));
}

static Survey survey_of(frit_value *value) {
    Survey survey = {0};
    return_only(value);
    add_to_survey(&survey, traced_kernels());
    return survey;
}

static frit_value *recurrent(frit_value *state, frit_value *weights, int64_t length) {
    frit_region *scan = frit_scan_begin(traced(), length, false, &state, 1);
    state = frit_tanh(frit_matmul(state, weights));
    frit_scan_end(scan, &state, NULL, 0);
    return state;
}

static int64_t instructions_of(frit_value *value) {
    return_only(value);
    int64_t count = 0;
    const Module *module = traced_schedule(1)->module;
    VEC_EACH (function, module->functions)
        count += (*function)->size;
    return count;
}

Test(loops, code_does_not_grow_with_the_steps) {
    frit_value *state = FLOATS(8, 16);
    frit_value *weights = FLOATS(16, 16);
    frit_value *few = gradient(recurrent(state, weights, 10), weights);
    frit_value *many = gradient(recurrent(state, weights, 1000000), weights);
    cr_expect_eq(survey_of(few).kernels, survey_of(many).kernels);
    cr_expect_eq(survey_of(many).loops, 2);
    /* Long work gains a poll for cancellation, and after that nothing changes. */
    frit_value *more = gradient(recurrent(state, weights, 1000000000), weights);
    cr_expect_leq(instructions_of(many), instructions_of(few) + 8);
    cr_expect_eq(instructions_of(more), instructions_of(many));
}

Test(loops, invariant_work_leaves_loops_but_not_branches) {
    frit_value *x = FLOATS(8, 8);
    frit_value *weights = FLOATS(8, 8);
    frit_value *condition = frit_input(traced(), FRIT_BOOL, FRIT_SCALAR);
    frit_region *outer = frit_scan_begin(traced(), 5, false, &x, 1);
    frit_region *inner = frit_scan_begin(traced(), 5, false, &x, 1);
    x = frit_sin(frit_add(x, frit_matmul(weights, weights)));
    frit_scan_end(inner, &x, NULL, 0);
    frit_scan_end(outer, &x, NULL, 0);
    cr_expect_eq(survey_of(x).dots_in_steps, 0);

    frit_region *cond = frit_cond_begin(condition);
    frit_cond_else(cond, (frit_value *[]){frit_matmul(weights, weights)}, 1);
    frit_cond_end(cond, &weights, 1);
    cr_expect_eq(survey_of(weights).dots_in_steps, 1);
}

Test(loops, dead_carries_and_outputs_cost_nothing) {
    frit_value *carry[] = {FLOATS(4), FLOATS(64, 64)};
    frit_region *scan = frit_scan_begin(traced(), 9, false, carry, 2);
    carry[0] = frit_sin(carry[0]);
    frit_value *ys = carry[1] = frit_matmul(carry[1], carry[1]);
    frit_scan_end(scan, carry, &ys, 1);
    Survey survey = survey_of(carry[0]);
    cr_expect_eq(survey.most_points_in_steps, 4);
    cr_expect_eq(survey.histories, 0);
}

Test(loops, a_carry_is_updated_in_place) {
    frit_value *x = FLOATS(LARGE);
    frit_region *outer = frit_scan_begin(traced(), 5, false, &x, 1);
    frit_region *inner = frit_scan_begin(traced(), 5, false, &x, 1);
    x = frit_sin(x);
    frit_scan_end(inner, &x, NULL, 0);
    frit_scan_end(outer, &x, NULL, 0);
    cr_expect_eq(survey_of(x).kernels, 4, "a copy to the result, two loops and the sine");
    cr_expect_lt(schedule_workspace_bytes(traced_schedule(2)), 1024);
}

static void expect_small_steps(frit_value *y, frit_value *x) {
    frit_value *slope = gradient(frit_square(y), x);
    frit_value *values[] = {y, slope, gradient(frit_square(slope), x)};
    for (int order = 0; order < COUNT_OF(values); order++) {
        Survey survey = survey_of(values[order]);
        cr_expect_leq(survey.most_points_in_steps, 256, "order %d", order);
        cr_expect_leq(survey.step_temporary_bytes, 1024, "order %d", order);
        cr_expect_lt(schedule_workspace_bytes(traced_schedule(1)), 10 * 4 * LARGE, "order %d",
                     order);
    }
}

/* Each step sets the entries at some offsets from its position, from the one before it. */
static frit_value *fill_in(frit_value *x, frit_value *offsets) {
    frit_region *loop = frit_for_begin(frit_int(traced(), 1), frit_int(traced(), 1000), &x, 1);
    frit_value *position = frit_loop_position(loop);
    frit_value *before = frit_take(x, frit_subtract(position, frit_int(traced(), 1)), 0);
    x = frit_scatter_set(x, (frit_value *[]){frit_add(position, offsets)}, 1, frit_sin(before));
    frit_for_end(loop, &x);
    return x;
}

Test(loops, setting_an_element_costs_nothing_for_the_rest) {
    frit_value *x = FLOATS(LARGE);
    expect_small_steps(fill_in(x, frit_int(traced(), 0)), x);
}

Test(loops, setting_a_few_elements_costs_nothing_for_the_rest) {
    frit_value *x = FLOATS(LARGE);
    expect_small_steps(fill_in(x, frit_input(traced(), FRIT_INT64, FRIT_SHAPE(3))), x);
}

Test(loops, reading_an_element_costs_nothing_for_the_rest) {
    frit_value *table = FLOATS(LARGE);
    frit_value *y = FLOATS(2);
    frit_region *outer = frit_scan_begin(traced(), 30, false, &y, 1);
    frit_region *inner = frit_scan_begin(traced(), 30, true, &y, 1);
    frit_value *index = frit_multiply(frit_loop_position(outer), frit_loop_position(inner));
    y = frit_multiply(y, frit_take(table, index, 0));
    frit_scan_end(inner, &y, NULL, 0);
    frit_region *cond = frit_cond_begin(frit_all(frit_isfinite(y), FRIT_ALL_AXES, false));
    frit_cond_else(cond, &y, 1);
    y = frit_multiply(y, frit_take(table, frit_loop_position(outer), 0));
    frit_cond_end(cond, &y, 1);
    frit_scan_end(outer, &y, NULL, 0);
    expect_small_steps(y, table);
}

Test(loops, only_what_the_backward_steps_read_is_stored) {
    frit_value *start = FLOATS(8, 16);
    frit_value *weights = FLOATS(16, 16);
    frit_value *y = recurrent(start, weights, 100);
    cr_expect_eq(survey_of(gradient(y, weights)).histories, 2, "the state and its tanh");
    cr_expect_eq(survey_of(gradient(y, start)).histories, 1, "the tanh");
    cr_expect_eq(survey_of(y).histories, 0);

    y = start;
    frit_region *scan = frit_scan_begin(traced(), 100, false, &y, 1);
    y = frit_matmul(y, weights);
    frit_scan_end(scan, &y, NULL, 0);
    Survey linear = survey_of(gradient(y, start));
    cr_expect_eq(linear.histories, 0);
    cr_expect_eq(linear.loops, 1);
}

Test(loops, a_tape_is_not_filled_in_advance) {
    frit_value *x = FLOATS(4);
    frit_value *y = x;
    frit_region *loop = frit_while_begin(frit_bool(traced(), true), LARGE, &y, 1);
    y = frit_square(y);
    frit_while_end(loop, frit_all(frit_isfinite(y), FRIT_ALL_AXES, false), &y);
    Survey survey = survey_of(gradient(y, x));
    cr_expect_eq(survey.histories, 1);
    cr_expect_eq(max64(survey.most_points_outside, survey.most_points_in_steps), 4);
}

/* Eight layers, which may be in a checkpoint. */
static frit_value *block(frit_value *x, frit_value *weights, bool recomputes, bool is_rolled) {
    frit_region *checkpoint = recomputes ? frit_checkpoint_begin(traced()) : NULL;
    for (int layer = 0; layer < 8 && !is_rolled; layer++)
        x = frit_tanh(frit_matmul(x, weights));
    if (is_rolled)
        x = recurrent(x, weights, 8);
    if (recomputes)
        frit_checkpoint_end(checkpoint, &x, 1);
    return x;
}

static int64_t training_bytes(bool recomputes, bool is_rolled, bool is_scanned, int threads) {
    frit_value *x = FLOATS(2048, 64);
    frit_value *weights = FLOATS(64, 64);
    frit_region *scan = is_scanned ? frit_scan_begin(traced(), 8, false, &x, 1) : NULL;
    for (int i = 0; i < (is_scanned ? 1 : 8); i++)
        x = block(x, weights, recomputes, is_rolled);
    if (is_scanned)
        frit_scan_end(scan, &x, NULL, 0);
    return_only(gradient(x, weights));
    return schedule_workspace_bytes(traced_schedule(threads));
}

Test(loops, checkpoints_lower_the_peak) {
    for (int form = 0; form < 6; form++) {
        bool is_rolled = form % 3 == 1;
        bool is_scanned = form % 3 == 2;
        int threads = form < 3 ? 1 : 4;
        int64_t plain = training_bytes(false, is_rolled, is_scanned, threads);
        int64_t saving = training_bytes(true, is_rolled, is_scanned, threads);
        cr_expect_lt(2 * saving, plain, "form %d: %d against %d", form, (int)saving, (int)plain);
    }
}

static frit_value *nest(frit_value *x, frit_value *factor, int depth) {
    if (!depth)
        return frit_sin(frit_multiply(x, factor));
    frit_region *scan = frit_scan_begin(traced(), 2, false, &x, 1);
    x = nest(x, factor, depth - 1);
    frit_scan_end(scan, &x, NULL, 0);
    return x;
}

/* Each level's backward steps replay the levels inside it, once. */
Test(loops, the_deepest_nest_and_its_gradient_stay_small, .timeout = 300) {
    frit_value *factor = FLOATS(2);
    frit_value *y = nest(FLOATS(2), factor, MAX_NESTING);
    cr_expect_eq(survey_of(y).loops, MAX_NESTING);
    cr_expect(traced_schedule(4)->entry);
    cr_expect_leq(survey_of(gradient(y, factor)).loops, MAX_NESTING * (MAX_NESTING + 3) / 2);
    cr_expect(traced_schedule(4)->entry);
}

static BandKind kind_of_loop(frit_value *y) {
    return_only(y);
    const Schedule *schedule = traced_schedule(4);
    const Stage *last = &schedule->stages.items[schedule->stages.count - 1];
    cr_assert(last->bands.items[0]->steps.items[last->bands.items[0]->steps.count - 1]->body);
    return last->bands.items[0]->kind;
}

Test(loops, only_a_large_body_is_shared_among_threads) {
    cr_expect_eq(kind_of_loop(recurrent(FLOATS(4, 8), FLOATS(8, 8), 100000)), BAND_SERIAL);
    cr_expect_eq(kind_of_loop(recurrent(FLOATS(512, 256), FLOATS(256, 256), 3)), BAND_TEAM);
}
