/* The shape of GPU schedules: launches, sharing, accesses and memory. None of this needs NVRTC. */
#include "codegen/cuda/cuda.h"
#include "jit/options.h"
#include "passes/fuse/fuse.h"
#include "passes/schedule/gpu/schedule.h"
#include "passes/simplify/simplify.h"
#include "passes/split_complex.h"
#include "support/generate.h"
#include "support/tracing.h"

#include <criterion/criterion.h>
#include <string.h>

static bool yes(void) {
    return true;
}

static bool no(void) {
    return false;
}

static GpuTarget *target_with(bool (*has_library)(void)) {
    GpuTarget *target = NEW(test_arena(), GpuTarget);
    int ordinal = 0;
    cr_assert_eq(cuda_target("cuda:sm_90", target, &ordinal), FRIT_OK);
    target->has_library = has_library;
    return target;
}

static GpuSchedule *schedule_for(KernelList *list, const GpuTarget *target) {
    GpuSchedule *schedule = make_gpu_steps(list, target);
    group_launches(schedule);
    plan_gpu_memory(schedule);
    build_launches(schedule);
    cr_assert_eq(module_verify(schedule->module), FRIT_OK, "%s", frit_last_error());
    return schedule;
}

static GpuSchedule *scheduled(void) {
    return schedule_for(traced_kernels(), target_with(no));
}

static int count_method(const GpuSchedule *schedule, Method method) {
    int count = 0;
    VEC_EACH (step, schedule->steps)
        count += (*step)->method == method;
    return count;
}

static int count_insts(const Block *block, bool (*matches)(const Inst *inst)) {
    int count = 0;
    VEC_EACH (inst, block->insts)
        count += (*inst)->body ? count_insts((*inst)->body, matches) : matches(*inst);
    return count;
}

static int count_in_first_step(const GpuSchedule *schedule, bool (*matches)(const Inst *inst)) {
    return count_insts(&schedule->steps.items[0]->function->body, matches);
}

static bool is_access(const Inst *inst) {
    return inst->kind == INST_LOAD || inst->kind == INST_STORE;
}

static bool is_wide_access(const Inst *inst) {
    return is_access(inst) && inst->alignment == 16 && inst->lanes * dtype_size(inst->dtype) == 16;
}

static bool is_narrow_operand(const Inst *inst) {
    return inst->kind == INST_LOAD && inst->operands[0]->read_only && !is_wide_access(inst);
}

static bool is_shuffle(const Inst *inst) {
    return inst->kind == INST_SHUFFLE;
}

static int module_size(const GpuSchedule *schedule) {
    int size = 0;
    VEC_EACH (function, schedule->module->functions)
        size += (*function)->size;
    return size;
}

Test(gpu_schedule, a_training_step_is_few_launches_and_the_last_updates_the_layers) {
    trace_training(1000, (int64_t[]){4, 100, 100, 100, 1}, 4);
    const GpuSchedule *schedule = scheduled();
    cr_expect_leq(schedule->launches.count, 12);
    int updated = 0;
    VEC_EACH (step, schedule->launches.items[schedule->launches.count - 1].steps)
        VEC_EACH (use, (*step)->uses)
            updated += use->mode != MODE_READ && use->buffer->replaces;
    /* Each parameter and its two moments. The last bias is one number, made beside the loss. */
    cr_expect_geq(updated, 3 * 7);
}

Test(gpu_schedule, equal_updates_are_one_launch_of_one_function) {
    frit_value *rate = frit_input(traced(), FRIT_FLOAT32, FRIT_SCALAR);
    for (int i = 0; i < 40; i++) {
        frit_value *parameter = FLOATS(300, 20);
        frit_update(parameter, frit_subtract(parameter, frit_multiply(rate, FLOATS(300, 20))));
    }
    const GpuSchedule *schedule = scheduled();
    cr_expect_eq(schedule->launches.count, 1);
    cr_expect_eq(schedule->module->functions.count, 2);
}

Test(gpu_schedule, equal_launches_share_a_kernel) {
    frit_value *x = FLOATS(64, 48);
    for (int layer = 0; layer < 200; layer++)
        x = frit_tanh(frit_matmul(x, FLOATS(48, 48)));
    returns(x);
    const GpuSchedule *schedule = scheduled();
    cr_expect_eq(schedule->launches.count, 200);
    /* The layer, and an entry point each for the first, the last and all between. */
    cr_expect_eq(schedule->module->functions.count, 4);
    cr_expect_eq(schedule->workspace_bytes, (int64_t)2 * 64 * 48 * 4);
}

Test(gpu_schedule, code_grows_linearly_with_unequal_kernels) {
    int sizes[2];
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 300; i++)
            returns(frit_exp(FLOATS(2 + 300 * round + i)));
        sizes[round] = module_size(scheduled());
    }
    cr_expect_lt(sizes[1], 2.1 * sizes[0]);
}

Test(gpu_schedule, a_large_map_moves_sixteen_bytes_at_a_time) {
    returns(frit_add(FLOATS(1000, 404), FLOATS(404)));
    const GpuSchedule *schedule = scheduled();
    cr_expect_eq(count_in_first_step(schedule, is_access), 3);
    cr_expect_eq(count_in_first_step(schedule, is_wide_access), 3);
}

Test(gpu_schedule, rows_of_an_odd_length_are_not_taken_for_aligned) {
    returns(frit_add(FLOATS(1000, 403), FLOATS(403)));
    cr_expect_eq(count_in_first_step(scheduled(), is_wide_access), 0);
}

Test(gpu_schedule, a_whole_array_is_summed_by_many_blocks_and_then_one) {
    returns(frit_sum(FLOATS(1 << 24), FRIT_ALL_AXES, false));
    const GpuSchedule *schedule = scheduled();
    cr_assert_eq(schedule->launches.count, 2);
    cr_expect_geq(schedule->launches.items[0].blocks, 512);
    cr_expect_eq(schedule->launches.items[1].blocks, 1);
    cr_expect_eq(count_in_first_step(schedule, is_wide_access), 1);
    cr_expect_eq(count_in_first_step(schedule, is_shuffle), 5);
}

Test(gpu_schedule, a_dot_is_split_along_a_long_depth) {
    returns(frit_matmul(FLOATS(40, 100000), FLOATS(100000, 24)));
    const GpuSchedule *schedule = scheduled();
    cr_expect_eq(count_method(schedule, METHOD_TILES), 1);
    /* Close to one round of the device, since a block more would take a second. */
    cr_expect_geq(schedule->launches.items[0].blocks, 224);
    cr_expect_leq(schedule->launches.items[0].blocks, 256);
}

Test(gpu_schedule, only_large_dots_go_to_the_library_and_only_if_it_is_there) {
    frit_value *weights = FLOATS(1024, 1024);
    frit_value *hidden = frit_relu(frit_matmul(FLOATS(512, 1024), frit_matrix_transpose(weights)));
    returns(frit_matmul(hidden, FLOATS(1024, 10)));
    frit_update(weights, frit_negative(weights));
    cr_expect_eq(count_method(scheduled(), METHOD_LIBRARY), 0);

    const GpuSchedule *schedule = schedule_for(traced_kernels(), target_with(yes));
    cr_assert_eq(count_method(schedule, METHOD_LIBRARY), 1);
    const CudaStep *command = &schedule->launches.items[1].command;
    cr_assert_eq(command->kind, CUDA_STEP_MATMUL);
    /* The batch moves from call to call, so it is copied. The weights stay put. */
    cr_expect_eq(command->matmul.left.slot, CUDA_IN_WORKSPACE);
    cr_expect_eq(command->matmul.right.slot, 0);
    cr_expect(command->matmul.right.transposed && !command->matmul.left.transposed);
}

Test(gpu_schedule, a_scatter_of_rows_has_many_owners) {
    frit_value *rows = frit_input(traced(), FRIT_INT64, FRIT_SHAPE(1024));
    returns(frit_scatter_add(FLOATS(256, 128), &rows, 1, FLOATS(1024, 128)));
    const GpuSchedule *schedule = scheduled();
    cr_assert_eq(count_method(schedule, METHOD_SCATTER), 1);
    VEC_EACH (step, schedule->steps)
        cr_expect((*step)->method != METHOD_SCATTER || (*step)->blocks >= 128);
}

Test(gpu_schedule, many_sums_into_few_rows_are_split) {
    frit_value *rows = frit_input(traced(), FRIT_INT64, FRIT_SHAPE(1 << 20));
    returns(frit_scatter_add(FLOATS(10), &rows, 1, FLOATS(1 << 20)));
    const GpuSchedule *schedule = scheduled();
    cr_assert_eq(count_method(schedule, METHOD_SCATTER), 1);
    VEC_EACH (step, schedule->steps)
        cr_expect((*step)->method != METHOD_SCATTER || (*step)->shares >= 256);
}

Test(gpu_schedule, a_convolution_reads_its_windows_sixteen_bytes_at_a_time) {
    returns(frit_conv(FLOATS(64, 16, 16, 16), FLOATS(3, 3, 16, 32), NULL, 1));
    const GpuSchedule *schedule = scheduled();
    cr_assert_eq(schedule->steps.items[0]->method, METHOD_TILES);
    cr_expect_eq(count_in_first_step(schedule, is_narrow_operand), 0);
}

static bool share_memory(const GpuSchedule *schedule, const Buffer *a, const Buffer *b) {
    if (a->kind != BUFFER_TEMPORARY || b->kind != BUFFER_TEMPORARY)
        return a == b || a->replaces == b || b->replaces == a;
    int64_t distance = schedule->slots[b->id].offset - schedule->slots[a->id].offset;
    return distance < (int64_t)type_bytes(&a->type) && -distance < (int64_t)type_bytes(&b->type);
}

/* Several steps may write one buffer, each a piece of it. */
static bool conflict(const GpuSchedule *schedule, const GpuStep *a, const GpuStep *b) {
    VEC_EACH (x, a->uses) {
        VEC_EACH (y, b->uses) {
            bool are_pieces =
                x->buffer == y->buffer && x->mode == MODE_WRITE && y->mode == MODE_WRITE;
            if (x->mode != MODE_READ && !are_pieces && share_memory(schedule, x->buffer, y->buffer))
                return true;
        }
    }
    return false;
}

static bool has_race(const GpuSchedule *schedule) {
    bool has_status = !schedule->list->of_kind[BUFFER_CHECK].count;
    VEC_EACH (launch, schedule->launches) {
        VEC_EACH (a, launch->steps) {
            if (changes_argument(*a) && !has_status)
                return true;
            VEC_EACH (b, launch->steps)
                if (a != b && conflict(schedule, *a, *b))
                    return true;
        }
        VEC_EACH (step, launch->steps)
            has_status |= (*step)->method == METHOD_STATUS;
    }
    return !has_status;
}

Test(gpu_schedule, steps_of_one_launch_never_race_in_random_graphs) {
    for (uint64_t seed = 0; seed < 600; seed++) {
        Reference reference = generate_graph_for_gpu((Family)(seed % FAMILY_COUNT), seed);
        Graph *stages[] = {frit_graph_new(), frit_graph_new(), frit_graph_new(), frit_graph_new(),
                           frit_graph_new()};
        simplify(test_arena(), reference.graph, false, stages[0]);
        lower_routines(test_arena(), stages[0], false, 0, stages[1]);
        simplify(test_arena(), stages[1], false, stages[2]);
        split_complex(test_arena(), stages[2], stages[3]);
        simplify(test_arena(), stages[3], false, stages[4]);
        KernelList *list = fuse(test_arena(), stages[4]);
        order_kernels(list);
        GpuTarget *target = target_with(yes);
        if (seed / FAMILY_COUNT % 2)
            *target = (GpuTarget){.busy_blocks = 1, .library_side = 2, .has_library = yes};
        cr_expect_not(has_race(schedule_for(list, target)), "seed %d", (int)seed);
        for (int i = 0; i < COUNT_OF(stages); i++)
            frit_graph_free(stages[i]);
        frit_graph_free(reference.graph);
        arena_free(test_arena());
    }
}

static const char *source(void) {
    Text text = {.arena = test_arena()};
    cuda_print(&text, scheduled()->module);
    return text.chars;
}

Test(cuda_source, constants_are_exact_to_the_bit) {
    frit_value *x = FLOATS(8);
    frit_value *third = frit_multiply(x, frit_float(traced(), 1.0 / 3));
    returns(frit_where(frit_greater(x, frit_float(traced(), 0)), third, frit_float(traced(), NAN)));
    cr_expect(strstr(source(), "__uint_as_float(0x3eaaaaabu)"));
    cr_expect(strstr(source(), "__uint_as_float(0x7fc00000u)"));
}

Test(cuda_source, indices_are_64_bits_only_where_they_must_be) {
    returns(frit_negative(FLOATS(1 << 30)));
    cr_expect_not(strstr(source(), "(long long)"));
    returns(frit_negative(FLOATS(5, 1 << 30)));
    cr_expect(strstr(source(), "(long long)"));
}

Test(gpu_schedule, softmax_and_normalisation_are_one_launch_with_no_workspace) {
    returns(frit_softmax(FLOATS(300, 20000), FRIT_AXES(-1)));
    returns(frit_layer_norm(FLOATS(5000, 70), FLOATS(70), FLOATS(70), FRIT_AXES(-1), 1e-5));
    const GpuSchedule *schedule = scheduled();
    cr_expect_eq(schedule->steps.count, 2);
    cr_expect_eq(schedule->launches.count, 1);
    cr_expect_eq(schedule->workspace_bytes, 0);
}
