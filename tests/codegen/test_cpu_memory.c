/* Accesses of any number of lanes, beside pages that fault when touched. */
#include "base/integer.h"
#include "support/rig.h"

#include <criterion/criterion.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const frit_dtype dtypes[] = {FRIT_UINT8, FRIT_INT16, FRIT_FLOAT32, FRIT_INT64};
static const int lane_counts[] = {1, 2, 3, 5, 7, 10, 13, 16, 31, 63};

enum { UNTOUCHED = 0xee };

/* One page between two that fault. */
typedef struct Page {
    char *begin, *end;
} Page;

static Page source, destination;

static Page guarded_page(void) {
    size_t size = (size_t)sysconf(_SC_PAGESIZE);
    char *memory = mmap(NULL, 3 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_neq(memory, MAP_FAILED);
    cr_assert_eq(mprotect(memory + size, size, PROT_READ | PROT_WRITE), 0);
    return (Page){memory + size, memory + 2 * size};
}

static void map_pages(void) {
    source = guarded_page();
    destination = guarded_page();
    for (int i = 0; i < source.end - source.begin; i++)
        source.begin[i] = (char)(1 + i % 101);
}

TestSuite(cpu_memory, .init = map_pages);

/* Lane i reads element first + i * stride of an array with `length` elements, and writes element i;
 * or, to scatter, the other way round. Reads outside the array are guarded. */
typedef struct Access {
    int first, stride, length;
    bool scatters;
} Access;

typedef Access (*Pattern)(int lanes);

static void build_access(Rig *rig, Access access, frit_dtype dtype, int lanes) {
    Function *f = rig->f;
    Inst *dense = index_lanes(f, lanes);
    Inst *spread = index_plus(f, index_times(f, dense, access.stride), access.first);
    Inst *inside = loop_binary(f, OP_AND, loop_binary(f, OP_LE, index_constant(f, 0), spread),
                               loop_binary(f, OP_LT, spread, index_constant(f, access.length)));
    if (access.scatters)
        loop_store(f, rig->out, spread, loop_load(f, dtype, rig->a, dense, NULL));
    else
        loop_store(f, rig->out, dense, loop_load(f, dtype, rig->a, spread, inside));
}

static void check_access(RigCode code, int64_t choice, Access access, ptrdiff_t size, int lanes,
                         bool at_end) {
    ptrdiff_t page_size = source.end - source.begin;
    ptrdiff_t read = size * (access.scatters ? lanes : access.length);
    ptrdiff_t written = size * (access.scatters ? access.length : lanes);
    const char *from = at_end ? source.end - read : source.begin;
    char *to = at_end ? destination.end - written : destination.begin;

    char wanted[2 * MAX_LANES * 8];
    memset(wanted, access.scatters ? UNTOUCHED : 0, sizeof wanted);
    for (int i = 0; i < lanes; i++) {
        int j = access.first + i * access.stride;
        if (j >= 0 && j < access.length)
            memcpy(wanted + size * (access.scatters ? j : i),
                   from + size * (access.scatters ? i : j), (size_t)size);
    }
    memset(destination.begin, UNTOUCHED, (size_t)page_size);
    code(from, NULL, to, choice);
    cr_assert_arr_eq(to, wanted, (size_t)written, "%d lanes of %td bytes", lanes, size);
    cr_assert_eq(at_end ? to[-1] : to[written], (char)UNTOUCHED);
}

/* One function holds every lane count, and `n` chooses among them. */
static void check_lane_counts(const Target *target, Pattern pattern, frit_dtype dtype, int most) {
    Rig *rig = rig_new();
    for (int i = 0; i < COUNT_OF(lane_counts) && lane_counts[i] <= most; i++) {
        loop_if(rig->f, loop_binary(rig->f, OP_EQ, rig->n, index_constant(rig->f, i)));
        build_access(rig, pattern(lane_counts[i]), dtype, lane_counts[i]);
        loop_end(rig->f);
    }
    RigCode code = rig_load(rig, target);
    for (int i = 0; i < COUNT_OF(lane_counts) && lane_counts[i] <= most; i++)
        for (int at_end = 0; at_end <= 1; at_end++)
            check_access(code, i, pattern(lane_counts[i]), dtype_size(dtype), lane_counts[i],
                         at_end);
    rig_free(rig);
}

static void check_pattern(Pattern pattern, int most_lanes) {
    Target targets[MAX_RIG_TARGETS];
    for (int t = runnable_targets(targets) - 1; t >= 0; t--)
        for (int d = 0; d < COUNT_OF(dtypes); d++)
            check_lane_counts(&targets[t], pattern, dtypes[d], most_lanes);
}

static Access copy(int lanes) {
    return (Access){0, 1, lanes, false};
}

static Access padded(int lanes) {
    return (Access){-1, 1, (int)max64(lanes - 2, 0), false};
}

static Access gather(int lanes) {
    return (Access){2 * lanes - 2, -2, 2 * lanes - 1, false};
}

static Access padded_gather(int lanes) {
    return (Access){-2, 2, lanes, false};
}

static Access scatter(int lanes) {
    return (Access){0, 2, 2 * lanes - 1, true};
}

Test(cpu_memory, consecutive_lanes) {
    check_pattern(copy, MAX_LANES);
}

Test(cpu_memory, guarded_consecutive_lanes) {
    check_pattern(padded, 16);
}

Test(cpu_memory, strided_loads) {
    check_pattern(gather, 16);
}

Test(cpu_memory, guarded_gathers) {
    check_pattern(padded_gather, 16);
}

Test(cpu_memory, strided_stores) {
    check_pattern(scatter, 16);
}

Test(cpu_memory, loaded_indices_scatter_in_order_and_guard_at_run_time) {
    enum { LANES = 19, LENGTH = 4 };
    int64_t indices[LANES];
    for (int i = 0; i < LANES; i++)
        indices[i] = i % 5 == 4 ? (int64_t)1 << 40 : i % 5;
    const float table[LENGTH] = {10, 20, 30, 40};
    Target targets[MAX_RIG_TARGETS];
    for (int t = runnable_targets(targets) - 1; t >= 0; t--) {
        Rig *rig = rig_new();
        Function *f = rig->f;
        Inst *lanes = index_lanes(f, LANES);
        Inst *index = loop_load(f, FRIT_INT64, rig->a, lanes, NULL);
        Inst *inside = loop_binary(f, OP_LT, index, rig->n);
        loop_store(f, rig->out, lanes, loop_load(f, FRIT_FLOAT32, rig->b, index, inside));
        loop_store(f, rig->out, index_plus(f, index_min(f, index, rig->n), LANES),
                   loop_cast(f, lanes, FRIT_FLOAT32));
        float out[LANES + LENGTH + 1];
        rig_load(rig, &targets[t])(indices, table, out, LENGTH);
        for (int i = 0; i < LANES; i++)
            cr_expect_eq(out[i], i % 5 == 4 ? 0 : table[i % 5]);
        const float last_writers[] = {15, 16, 17, 18, 14};
        cr_expect_arr_eq(out + LANES, last_writers, sizeof last_writers, "%s", targets[t].cpu);
        rig_free(rig);
    }
}

Test(cpu_memory, a_false_scalar_guard_reads_nothing) {
    Rig *rig = rig_new();
    Function *f = rig->f;
    Inst *guard = loop_cast(f, rig->n, FRIT_BOOL);
    loop_store(f, rig->out, rig_span(rig, 0, 3),
               loop_load(f, FRIT_INT64, rig->a, rig_span(rig, 1, 3), guard));
    loop_prefetch(f, FRIT_INT64, rig->a, index_constant(f, 1 << 20), true);
    loop_prefetch(f, FRIT_INT64, rig->a, index_constant(f, 1 << 21), false);
    loop_return(f, loop_load(f, FRIT_INT64, rig->a, index_constant(f, 0), guard));
    Target target = named_target("cpu");
    RigCode code = rig_load(rig, &target);
    const int64_t x[] = {5, 6, 7, 8};
    int64_t out[3];
    cr_expect_eq(code(x, NULL, out, 1), 5);
    cr_expect(out[0] == 6 && out[1] == 7 && out[2] == 8);
    cr_expect_eq(code(NULL, NULL, out, 0), 0);
    cr_expect(out[0] == 0 && out[1] == 0 && out[2] == 0);
    rig_free(rig);
}

Test(cpu_memory, any_nonzero_byte_is_true) {
    const uint8_t bytes[] = {0, 1, 2, 0x80, 0xff, 0};
    Rig *rig = rig_new();
    Inst *index = rig_span(rig, 0, COUNT_OF(bytes));
    loop_store(rig->f, rig->out, index, loop_load(rig->f, FRIT_BOOL, rig->a, index, NULL));
    Target target = named_target("cpu");
    uint8_t out[COUNT_OF(bytes)];
    rig_load(rig, &target)(bytes, NULL, out, 0);
    const uint8_t wanted[] = {0, 1, 1, 1, 1, 0};
    cr_expect_arr_eq(out, wanted, sizeof wanted);
    rig_free(rig);
}

/* The pointers are biased by far more than 32 bits can index. */
Test(cpu_memory, slots_arrays_and_biased_pointers) {
    const int64_t bias = (int64_t)1 << 40;
    Rig *rig = rig_new();
    Function *f = rig->f;
    Inst *x = loop_offset(f, loop_slot(f, rig->a, 1), index_times(f, rig->n, -4 * bias));
    Inst *array = loop_array(f, 16);
    Inst *far = index_scale_add(f, rig->n, bias, index_lanes(f, 4));
    loop_store(f, array, rig_span(rig, 0, 4), loop_load(f, FRIT_INT32, x, far, NULL));
    Inst *reversed = index_plus(f, index_times(f, index_lanes(f, 4), -1), 3);
    loop_store(f, rig->out, rig_span(rig, 0, 4), loop_load(f, FRIT_INT32, array, reversed, NULL));
    Target target = named_target("cpu");
    const int32_t values[] = {1, 2, 3, 4};
    const void *table[] = {NULL, values};
    int32_t out[4];
    rig_load(rig, &target)((const void *)table, NULL, out, 3);
    const int32_t wanted[] = {4, 3, 2, 1};
    cr_expect_arr_eq(out, wanted, sizeof wanted);
    rig_free(rig);
}
