/* Heuristics of the CPU scheduler that the sweep cannot see: those that bound compile time, and
 * those for large teams. */
#include "base/integer.h"
#include "codegen/cpu/cpu.h"
#include "support/tracing.h"

#include <criterion/criterion.h>
#include <frit/control.h>

/* Counts the instructions of one kind, and finds the most lanes of any of them. */
typedef struct Census {
    InstKind kind;
    int count, lanes;
} Census;

static void count_in(const Block *block, Census *census) {
    VEC_EACH (inst, block->insts) {
        if ((*inst)->body)
            count_in((*inst)->body, census);
        if ((*inst)->kind != census->kind)
            continue;
        census->count++;
        census->lanes = (int)max64(census->lanes, (*inst)->lanes);
    }
}

static Census census_of(frit_value *result, InstKind kind) {
    returns(result);
    Census census = {.kind = kind};
    const Module *module = traced_schedule(1)->module;
    VEC_EACH (function, module->functions)
        count_in(&(*function)->body, &census);
    return census;
}

static frit_value *tanh_times(frit_value *x, int times) {
    for (int i = 0; i < times; i++)
        x = frit_tanh(x);
    return x;
}

Test(tuning, the_math_of_a_long_map_takes_two_vectors_at_a_time) {
    cr_expect_eq(census_of(frit_tanh(FLOATS(1021, 1024)), INST_STORE).lanes, 16);
}

Test(tuning, the_math_of_a_short_map_takes_one) {
    cr_expect_eq(census_of(frit_tanh(FLOATS(61, 67)), INST_STORE).lanes, 8);
}

static Census census_of_steps(int products, int roots, InstKind kind) {
    frit_value *u = FLOATS(256);
    frit_region *scan = frit_scan_begin(traced(), 10, false, &u, 1);
    frit_value *next = u;
    for (int i = 0; i < products; i++)
        next = frit_multiply(i < roots ? frit_sqrt(next) : next, u);
    frit_scan_end(scan, &next, NULL, 0);
    return census_of(next, kind);
}

/* Each slice is 12 products, and hands one value to the next. */
Test(tuning, a_long_formula_in_a_loop_is_cut_into_slices) {
    cr_expect_eq(census_of_steps(72, 0, INST_ARRAY).count, 5);
}

Test(tuning, one_with_many_roots_takes_two_vectors_at_a_time) {
    cr_expect_eq(census_of_steps(70, 4, INST_STORE).lanes, 16);
}

Test(tuning, a_short_one_takes_one) {
    cr_expect_eq(census_of_steps(20, 0, INST_STORE).lanes, 8);
}

static int lanes_over_short_rows(int64_t columns, int tanhs) {
    frit_value *product = frit_multiply(FLOATS(8192, columns), FLOATS(8192, 1));
    return census_of(tanh_times(product, tanhs), INST_STORE).lanes;
}

Test(tuning, short_rows_of_a_light_body_fill_several_vectors) {
    cr_expect_eq(lanes_over_short_rows(7, 0), 56);
}

Test(tuning, short_rows_of_a_dear_body_do_not) {
    cr_expect_leq(lanes_over_short_rows(7, 9), 8);
}

static int stores_of_concatenation(int tanhs) {
    frit_value *whole = frit_concat((frit_value *[]){FLOATS(64, 203), FLOATS(64, 197)}, 2, 1);
    return census_of(tanh_times(frit_add(whole, FLOATS(400)), tanhs), INST_STORE).count;
}

Test(tuning, a_light_body_is_copied_for_the_pieces_of_a_concatenation) {
    cr_expect_eq(stores_of_concatenation(0), 3);
}

Test(tuning, a_dear_body_is_not) {
    cr_expect_eq(stores_of_concatenation(9), 1);
}

/* There are as many operands in order, so that vectors along either axis have some to gather. */
static int interleaves_with_transposed(int operands) {
    frit_value *x = FLOATS(256, 256);
    for (int i = 0; i < operands; i++)
        x = frit_add(frit_multiply(x, FLOATS(256, 256)), frit_matrix_transpose(FLOATS(256, 256)));
    return census_of(x, INST_INTERLEAVE).count;
}

Test(tuning, a_few_operands_are_transposed_in_registers) {
    cr_expect_gt(interleaves_with_transposed(MOST_TRANSPOSED), 0);
}

Test(tuning, many_are_gathered) {
    cr_expect_eq(interleaves_with_transposed(MOST_TRANSPOSED + 1), 0);
}

Test(tuning, short_rows_of_bytes_share_vectors) {
    frit_value *bytes = frit_input(traced(), FRIT_UINT8, FRIT_SHAPE(1000, 6));
    frit_value *first = frit_slice(bytes, (frit_range[]){{0, 1000, 1}, {0, 3, 1}}, 2);
    cr_expect_gt(census_of(frit_add(first, first), INST_STORE).lanes, 3);
}

Test(tuning, a_team_is_not_used_if_its_barriers_cost_more_than_it_saves) {
    trace_training(1000, (int64_t[]){4, 100, 100, 1}, 3);
    KernelList *kernels = traced_kernels();
    Target target;
    cr_assert_eq(cpu_target("cpu:x86-64-v3", &target), FRIT_OK);
    cr_expect_eq(schedule_kernels(kernels, &target, 16)->threads, 16);
    target.team.arrival_cycles = 1e6;
    cr_expect_eq(schedule_kernels(kernels, &target, 16)->threads, 2);
    target.team.barrier_cycles = 1e7;
    cr_expect_eq(schedule_kernels(kernels, &target, 16)->threads, 1);
}

Test(tuning, a_program_of_middling_size_takes_a_part_of_the_team) {
    returns(frit_sum(frit_tanh(FLOATS(1 << 16)), FRIT_ALL_AXES, false));
    int threads = traced_schedule(1024)->threads;
    cr_expect(threads > 2 && threads <= 128, "%d threads", threads);
}
