/* The shape of CPU schedules: stages, tasks and memory. */
#include "base/integer.h"
#include "jit/options.h"
#include "support/tracing.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

static int count_dots(const Band *band) {
    int dots = 0;
    VEC_EACH (step, band->steps)
        dots += (*step)->kernel->kind == KERNEL_DOT;
    return dots;
}

static const Band *band_with_most_dots(const Schedule *schedule) {
    const Band *best = NULL;
    VEC_EACH (stage, schedule->stages)
        VEC_EACH (band, stage->bands)
            if (!best || count_dots(*band) > count_dots(best))
                best = *band;
    return best;
}

Test(schedule, row_tiles_go_forward_and_backward_with_one_barrier) {
    trace_training(3001, (int64_t[]){7, 90, 70, 3}, 3);
    const Schedule *schedule = traced_schedule(3);
    const Band *band = band_with_most_dots(schedule);
    cr_expect_eq(count_dots(band), 3 + 2 + 3);
    cr_expect_eq(band->tasks, 3);
    cr_expect_eq(schedule->stages.count, 2);
    /* Less than one layer's activations, since only tiles of them exist. */
    cr_expect_lt(schedule_workspace_bytes(schedule), 3001 * 90 * 4);
}

Test(schedule, a_small_program_runs_on_one_thread) {
    trace_training(16, (int64_t[]){6, 20, 20, 1}, 3);
    const Schedule *schedule = traced_schedule(8);
    cr_expect_eq(schedule->threads, 1);
    cr_expect_eq(schedule->stages.count, 1);
}

static void expect_every_dot_to_have(int tasks) {
    const Schedule *schedule = traced_schedule(tasks);
    VEC_EACH (stage, schedule->stages)
        VEC_EACH (band, stage->bands)
            if (count_dots(*band))
                cr_expect_eq((*band)->tasks, tasks);
}

Test(schedule, narrow_layers_have_work_for_sixteen_cores) {
    trace_training(1000, (int64_t[]){4, 100, 100, 100, 1}, 4);
    expect_every_dot_to_have(16);
}

Test(schedule, a_short_batch_has_work_for_sixteen_cores) {
    trace_training(128, (int64_t[]){784, 128, 10}, 2);
    expect_every_dot_to_have(16);
}

Test(schedule, wide_layers_have_work_for_sixteen_cores) {
    trace_training(512, (int64_t[]){1024, 1024, 1024, 10}, 3);
    expect_every_dot_to_have(16);
}

Test(schedule, columns_are_split_when_rows_are_few) {
    returns(frit_matmul(FLOATS(4, 2000), FLOATS(2000, 3000)));
    const Band *band = band_with_most_dots(traced_schedule(16));
    cr_expect_eq(band->rows, 3000);
    cr_expect_eq(band->tasks, 16);
}

Test(schedule, no_task_of_a_large_team_reads_a_whole_operand) {
    returns(frit_matmul(FLOATS(2000, 900), FLOATS(900, 2000)));
    const Band *band = band_with_most_dots(traced_schedule(64));
    cr_expect_geq(band->tasks, 60);
    cr_expect_geq(row_tasks(band), 4);
    cr_expect_geq(step_pieces(band->longest), 4);
}

Test(schedule, a_few_matrices_have_work_for_sixty_four_cores) {
    returns(frit_matmul(FLOATS(4, 128, 300), FLOATS(4, 300, 128)));
    expect_every_dot_to_have(64);
}

Test(schedule, attention_is_one_band_over_sequences_and_heads) {
    frit_value *scores = frit_matmul(FLOATS(8, 8, 96, 32), FLOATS(8, 8, 32, 96));
    returns(frit_matmul(frit_softmax(scores, FRIT_AXES(-1)), FLOATS(8, 8, 96, 32)));
    const Schedule *schedule = traced_schedule(64);
    const Band *band = band_with_most_dots(schedule);
    cr_expect_eq(schedule->stages.count, 1);
    cr_expect(count_dots(band) == 2 && band->tasks == 64);
    cr_expect_leq(schedule_workspace_bytes(schedule), 3 * 8 * 8 * 96 * 96 * 4);
}

Test(schedule, threads_hold_no_copies_of_the_pieces_of_others) {
    frit_value *product = frit_matmul(FLOATS(4, 64, 400), FLOATS(4, 400, 16));
    returns(frit_matmul(frit_tanh(product), FLOATS(4, 16, 16)));
    const Schedule *schedule = traced_schedule(16);
    const Band *band = band_with_most_dots(schedule);
    cr_assert(count_dots(band) == 2 && band->longest->piece);
    cr_expect_leq(schedule_workspace_bytes(schedule), 4 * 64 * 16 * 4);
}

Test(schedule, a_large_team_shares_the_combining_of_its_partial_results) {
    returns(frit_matmul(FLOATS(64, 16384), FLOATS(16384, 64)));
    const Schedule *schedule = traced_schedule(64);
    cr_assert_eq(schedule->steps.count, 2);
    cr_expect_eq(schedule->steps.items[1]->kernel->phase, PHASE_FINISH);
    cr_expect_eq(schedule->steps.items[1]->band->tasks, 64);
}

Test(schedule, a_long_step_does_not_follow_a_band_of_few_rows) {
    frit_value *scale = frit_softmax(FLOATS(4, 1, 2000), FRIT_AXES(-1));
    scale = frit_max(frit_log(scale), FRIT_AXES(-1), true);
    returns(frit_multiply(frit_matmul(FLOATS(4, 256, 256), FLOATS(4, 256, 256)), scale));
    expect_every_dot_to_have(16);
}

Test(schedule, a_sum_with_short_axes_is_cut_along_a_kept_and_a_reduced_one) {
    returns(frit_sum(frit_sin(frit_tanh(frit_add(FLOATS(16, 1, 1, 256), FLOATS(15, 15, 256)))),
                     FRIT_AXES(0, 1, 2), false));
    const Step *sum = traced_schedule(64)->steps.items[0];
    cr_expect(sum->piece && sum->kernel->phase == PHASE_ACCUMULATE && sum->band->tasks > 48,
              "%d tasks", sum->band->tasks);
}

Test(schedule, a_smaller_team_is_taken_if_only_it_can_share_a_scatter) {
    frit_value *table = FLOATS(250, 128);
    frit_value *found = frit_embedding(table, frit_astype(FLOATS(8192), FRIT_INT32));
    frit_value *gradient = NULL;
    frit_grad(frit_sum(frit_square(found), FRIT_ALL_AXES, false), &table, 1, &gradient);
    returns(gradient);
    cr_expect_eq(traced_schedule(64)->threads, 16);
}

Test(schedule, narrow_bands_run_side_by_side) {
    for (int i = 0; i < 4; i++)
        returns(frit_softmax(FLOATS(4, 3000 + i), FRIT_AXES(-1)));
    const Schedule *schedule = traced_schedule(16);
    cr_assert_eq(schedule->stages.items[0].bands.count, 4);
    for (int i = 0; i < 4; i++)
        cr_expect_eq(schedule->stages.items[0].bands.items[i]->first_thread, 4 * i);
    cr_expect_eq(schedule->threads, 16);
}

Test(schedule, a_transposed_matrix_is_shared_out_by_its_rows_in_memory) {
    returns(frit_matmul(FLOATS(1, 900), frit_matrix_transpose(FLOATS(700, 900))));
    const Schedule *schedule = traced_schedule(2);
    cr_assert_eq(schedule->stages.count, 1);
    const Band *band = schedule->stages.items[0].bands.items[0];
    cr_expect_eq(band->rows, 700);
    cr_expect_eq(band->tasks, 2);
}

Test(schedule, a_long_sum_needs_no_array) {
    returns(frit_sum(frit_tanh(FLOATS(1 << 22)), FRIT_ALL_AXES, false));
    const Schedule *schedule = traced_schedule(4);
    cr_expect_eq(schedule->threads, 4);
    cr_expect_leq(schedule_workspace_bytes(schedule), 4 * CACHE_LINE);
}

Test(schedule, softmax_holds_only_what_fits_the_first_level_cache) {
    returns(frit_softmax(FLOATS(5000, 300), FRIT_AXES(-1)));
    const Schedule *schedule = traced_schedule(4);
    cr_expect_eq(schedule->threads, 4);
    cr_expect_eq(schedule->stages.count, 1);
    cr_expect_leq(schedule_workspace_bytes(schedule), 4 * schedule->target->l1_bytes);
}

/* Loads and stores whose lanes each have an address, or a guard, of their own. */
static int count_irregular(const Block *block) {
    int count = 0;
    VEC_EACH (entry, block->insts) {
        const Inst *inst = *entry;
        if (inst->body)
            count += count_irregular(inst->body);
        else if (inst->kind == INST_LOAD || inst->kind == INST_STORE)
            count += inst->operands[1]->lanes > 1 ||
                     (inst->kind == INST_LOAD && inst->operand_count > 2 &&
                      inst->operands[2]->lanes > 1);
    }
    return count;
}

Test(schedule, transpositions_stacks_and_joins_move_whole_vectors) {
    returns(frit_matrix_transpose(FLOATS(301, 203)));
    returns(frit_stack((frit_value *[]){FLOATS(5000), FLOATS(5000), FLOATS(5000)}, 3, 1));
    returns(frit_concat((frit_value *[]){FLOATS(30, 200), FLOATS(30, 333)}, 2, 1));
    returns(frit_sum(frit_multiply(FLOATS(100, 200), frit_matrix_transpose(FLOATS(200, 100))),
                     FRIT_AXES(1), false));
    const Schedule *schedule = traced_schedule(2);
    VEC_EACH (function, schedule->module->functions)
        cr_expect_eq(count_irregular(&(*function)->body), 0, "%s", (*function)->name);
}

Test(schedule, memory_and_code_are_reused_along_a_deep_network) {
    enum { ROWS = 600, WIDTH = 700, LAYERS = 200 };
    frit_value *x = FLOATS(ROWS, WIDTH);
    for (int layer = 0; layer < LAYERS; layer++)
        x = frit_relu(frit_matmul(x, FLOATS(WIDTH, WIDTH)));
    returns(x);
    const Schedule *schedule = traced_schedule(2);
    cr_expect_lt(schedule_workspace_bytes(schedule), 3 * ROWS * WIDTH * 4);
    const Function *first = schedule->stages.items[0].bands.items[0]->steps.items[0]->function;
    VEC_EACH (stage, schedule->stages)
        cr_assert_eq(stage->bands.items[0]->steps.items[0]->function, first);
}

Test(schedule, arguments_change_only_after_the_last_check) {
    frit_value *x = FLOATS(1 << 20);
    frit_update(x, frit_exp(x));
    frit_check(frit_isfinite(FLOATS(1 << 20)), FRIT_ERROR_VALUE, "not finite");
    const Schedule *schedule = traced_schedule(2);
    cr_expect_geq(schedule->last_check, 0);
    cr_expect_gt(schedule->first_change, schedule->last_check);
}

Test(schedule, tiles_follow_a_long_last_axis) {
    frit_value *state = FLOATS(3, 50000);
    frit_value *x = state;
    for (int i = 0; i < 4; i++) {
        x = frit_tanh(frit_matmul(FLOATS(3, 3), x));
        x = frit_divide(x, frit_exp(frit_sum(x, FRIT_AXES(0), true)));
    }
    frit_update(state, x);
    const Schedule *schedule = traced_schedule(2);
    cr_expect_eq(schedule->threads, 2);
    cr_expect_eq(schedule->stages.count, 1);
}

static frit_value *convolve_and_pool(frit_value *x, frit_value *filter) {
    x = frit_conv(x, filter, &(frit_window){.padding = FRIT_PADDING_SAME}, 1);
    return frit_max_pool(frit_relu(x), (int64_t[]){2, 2}, NULL);
}

static const Schedule *schedule_convolutions(int64_t images, int64_t side) {
    frit_value *filters[] = {FLOATS(3, 3, 3, 8), FLOATS(5, 5, 8, 24)};
    frit_value *x = FLOATS(images, side, side, 3);
    x = convolve_and_pool(convolve_and_pool(x, filters[0]), filters[1]);
    frit_value *gradients[2];
    frit_grad(frit_sum(frit_square(x), FRIT_ALL_AXES, false), filters, 2, gradients);
    returns(gradients[0]);
    returns(gradients[1]);
    return traced_schedule(2);
}

Test(schedule, images_go_forward_and_backward_through_convolutions_in_one_band) {
    const Schedule *schedule = schedule_convolutions(90, 26);
    const Band *band = band_with_most_dots(schedule);
    cr_expect_eq(count_dots(band), 2 + 1 + 2);
    cr_expect_eq(band->rows, 90);
    /* Less than the first layer's activations. */
    cr_expect_lt(schedule_workspace_bytes(schedule), 90 * 26 * 26 * 8 * 4);
}

Test(schedule, one_image_is_shared_among_the_threads) {
    const Schedule *schedule = schedule_convolutions(1, 200);
    VEC_EACH (stage, schedule->stages)
        VEC_EACH (band, stage->bands)
            if (count_dots(*band))
                cr_expect_eq((*band)->tasks, 2);
}

Test(schedule, threads_with_one_tile_each_keep_no_packed_weights) {
    enum { THREADS = 16, WIDTH = 200, LAYERS = 6 };
    frit_value *x = FLOATS(1024, WIDTH);
    for (int layer = 0; layer < LAYERS; layer++)
        x = frit_relu(frit_matmul(x, frit_matrix_transpose(FLOATS(WIDTH, WIDTH))));
    returns(x);
    const Schedule *schedule = traced_schedule(THREADS);
    cr_expect_eq(schedule->threads, THREADS);
    cr_expect_lt(schedule->private_bytes, WIDTH * WIDTH * 4);
}

static const Step *scatter_step(const Schedule *schedule) {
    VEC_EACH (stage, schedule->stages)
        VEC_EACH (band, stage->bands)
            VEC_EACH (step, (*band)->steps)
                if ((*step)->kernel->kind == KERNEL_SCATTER)
                    return *step;
    return NULL;
}

static const Schedule *schedule_lookups(int64_t rows, int64_t width, int64_t lookups) {
    frit_value *table = FLOATS(rows, width);
    frit_value *found = frit_embedding(table, frit_astype(FLOATS(lookups), FRIT_INT32));
    frit_value *gradient = NULL;
    frit_grad(frit_sum(frit_tanh(found), FRIT_ALL_AXES, false), &table, 1, &gradient);
    frit_update(table, frit_subtract(table, frit_tanh(gradient)));
    return traced_schedule(2);
}

Test(schedule, tasks_add_into_copies_of_a_small_table) {
    const Step *scatter = scatter_step(schedule_lookups(100, 50, 9000));
    cr_expect_eq(scatter->kernel->phase, PHASE_ACCUMULATE);
    cr_expect_eq(scatter->band->tasks, 2);
}

Test(schedule, a_scatter_into_a_large_table_leaves_the_rest_to_all_threads) {
    const Schedule *schedule = schedule_lookups(60000, 48, 500);
    cr_expect_eq(scatter_step(schedule)->kernel->phase, PHASE_WHOLE);
    const Band *update = schedule->stages.items[schedule->stages.count - 1].bands.items[0];
    cr_expect_eq(update->rows, 60000);
    cr_expect_eq(update->tasks, 2);
}

Test(schedule, a_large_array_does_not_follow_a_band_by_narrow_columns) {
    frit_value *weights = FLOATS(1500, 1500);
    frit_value *totals = frit_sum(frit_tanh(FLOATS(8, 1500)), FRIT_AXES(0), false);
    frit_update(weights, frit_multiply(weights, totals));
    const Schedule *schedule = traced_schedule(2);
    cr_assert_eq(schedule->threads, 2);
    const Band *update = schedule->stages.items[schedule->stages.count - 1].bands.items[0];
    cr_expect_eq(update->steps.items[update->steps.count - 1]->axis, 0);
}

/* The scores would take 192 MB. */
Test(schedule, attention_that_is_spelled_out_holds_a_tile_of_its_scores) {
    frit_value *scores = frit_matmul(FLOATS(2, 6, 2048, 32), FLOATS(2, 6, 32, 2048));
    scores = frit_add(scores, FLOATS(2, 1, 1, 2048));
    returns(frit_matmul(frit_softmax(scores, FRIT_AXES(-1)), FLOATS(2, 6, 2048, 32)));
    const Schedule *schedule = traced_schedule(2);
    cr_expect_eq(schedule->stages.count, 1);
    cr_expect_lt(schedule_workspace_bytes(schedule), 4 << 20);
}

Test(schedule, bfloat16_goes_in_pairs_only_where_subnormals_are_flushed) {
    frit_value *x = frit_input(traced(), FRIT_BFLOAT16, FRIT_SHAPE(200, 200));
    frit_output(traced(), frit_matmul(x, x));
    Options options = {0};
    cr_assert(!options_copy(NULL, &options) && !frit_options_set_target(&options, "cpu:x86-64-v4"));
    options.target.features = "+avx2,+fma,+avx512f,+avx512bw,+avx512vl,+avx512bf16";
    options.target.has_pair_fma = true;
    for (int flushes = 0; flushes < 2; flushes++) {
        options.flush_subnormals = flushes;
        char *assembly = frit_explain(traced(), &options, "assembly");
        cr_assert(assembly, "%s", frit_last_error());
        cr_expect_eq(strstr(assembly, "vdpbf16ps") != NULL, flushes);
        free(assembly);
    }
}
