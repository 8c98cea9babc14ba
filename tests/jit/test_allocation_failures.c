/* Fails each of frit's own allocations in turn, through a trace, a compile and a call. The linker
 * sends them here. LLVM's are left alone, since it cannot survive a failure. */
#include "base/arena.h"
#include "temporary_cache.h"

#include <stdarg.h>

TestSuite(allocation_failures, .init = make_temporary_cache, .fini = remove_temporary_cache);

typedef enum Allocator { NEITHER, HEAP, ARENA } Allocator;

static _Thread_local Allocator failing; /* Criterion has threads of its own */
static int64_t until_failure;
static int64_t live_blocks;

static bool fails_now(Allocator allocator) {
    return failing == allocator && until_failure-- == 0;
}

#ifndef ARENAS_ONLY
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_aligned_alloc(size_t alignment, size_t size);
void __real_free(void *memory);

static void *counted(void *memory) {
    live_blocks += failing && memory;
    return memory;
}

void *__wrap_malloc(size_t size) {
    return fails_now(HEAP) ? NULL : counted(__real_malloc(size));
}

void *__wrap_calloc(size_t count, size_t size) {
    return fails_now(HEAP) ? NULL : counted(__real_calloc(count, size));
}

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
    return fails_now(HEAP) ? NULL : counted(__real_aligned_alloc(alignment, size));
}

static int print_to_heap(char **text, const char *format, va_list arguments) {
    int length = fails_now(HEAP) ? -1 : vasprintf(text, format, arguments);
    counted(length < 0 ? NULL : *text);
    return length;
}

int __wrap_asprintf(char **text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = print_to_heap(text, format, arguments);
    va_end(arguments);
    return length;
}

/* What a fortified build calls instead. */
int __wrap___asprintf_chk(char **text, int level, const char *format, ...) {
    (void)level;
    va_list arguments;
    va_start(arguments, format);
    int length = print_to_heap(text, format, arguments);
    va_end(arguments);
    return length;
}

void __wrap_free(void *memory) {
    live_blocks -= failing && memory;
    __real_free(memory);
}
#endif

/* Any request to an arena may be the one that needs a new chunk. An impossible size stands in. */
void *__real_arena_alloc(Arena *arena, size_t count, size_t size);
void *__real_arena_copy(Arena *arena, const void *data, size_t size);
bool __real_vec_grow(Arena *arena, void *items, int count, int *capacity, size_t size);

void *__wrap_arena_alloc(Arena *arena, size_t count, size_t size) {
    return fails_now(ARENA) ? __real_arena_alloc(arena, 1, SIZE_MAX)
                            : __real_arena_alloc(arena, count, size);
}

void *__wrap_arena_copy(Arena *arena, const void *data, size_t size) {
    return __real_arena_copy(arena, data, fails_now(ARENA) ? SIZE_MAX : size);
}

bool __wrap_vec_grow(Arena *arena, void *items, int count, int *capacity, size_t size) {
    if (count == *capacity && fails_now(ARENA))
        return __real_arena_alloc(arena, 1, SIZE_MAX) != NULL;
    return __real_vec_grow(arena, items, count, capacity, size);
}

/* The gradient of sum(w w w w), with the products in a loop. */
static void gradient_of_power(const frit_trace *trace) {
    frit_value *w = trace->arguments[0];
    frit_value *power = w;
    frit_region *loop = frit_scan_begin(trace->graph, 3, false, &power, 1);
    power = frit_matmul(power, w);
    frit_scan_end(loop, &power, NULL, 0);
    frit_value *gradient = NULL;
    frit_grad(frit_sum(power, FRIT_ALL_AXES, false), &w, 1, &gradient);
    frit_output(trace->graph, gradient);
}

/* At twice the identity, each of the four factors adds 2 * 2 * 2 to every element. */
static frit_status attempt(frit_function *function, frit_buffer *w) {
    frit_buffer *result = NULL;
    float gradient[4] = {0};
    frit_status status = frit_function_call(function, &w, 1, &result, 1);
    if (!status)
        status = frit_buffer_read(result, gradient, sizeof gradient);
    frit_buffer_free(result);
    for (int i = 0; i < 4 && !status; i++)
        status = gradient[i] == 32 ? FRIT_OK : FRIT_ERROR_INTERNAL;
    return status;
}

/* Returns the number of allocations. The same function is tried again after one in `retry`. */
static int64_t fail_each(Allocator allocator, bool is_cold, int retry) {
    frit_buffer *w = frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(2, 2), (float[]){2, 0, 0, 2});
    frit_function *first = frit_function_new(gradient_of_power, NULL, NULL);
    cr_assert_eq(attempt(first, w), FRIT_OK, "%s", frit_last_error());
    int64_t turn = 0;
    for (bool has_failed = true; has_failed; turn++) {
        cr_assert(!is_cold || !frit_cache_clear());
        until_failure = turn;
        live_blocks = 0;
        failing = allocator;
        frit_function *function = frit_function_new(gradient_of_power, NULL, NULL);
        frit_status status = function ? attempt(function, w) : frit_last_status();
        has_failed = until_failure < 0;
        frit_status next = function && turn % retry == 0 ? attempt(function, w) : FRIT_OK;
        frit_function_free(function);
        failing = NEITHER;
        if (next || live_blocks || (status && !(has_failed && status == FRIT_ERROR_MEMORY)))
            cr_assert_fail("allocation %d: status %d, then %d, and %d blocks left: %s", (int)turn,
                           status, next, (int)live_blocks, frit_last_error());
    }
    frit_function_free(first);
    frit_buffer_free(w);
    return turn;
}

#ifndef ARENAS_ONLY
Test(allocation_failures, on_the_heap_with_an_empty_disk_cache) {
    cr_expect_gt(fail_each(HEAP, true, 1), 20);
}

Test(allocation_failures, on_the_heap_with_a_warm_disk_cache) {
    cr_expect_gt(fail_each(HEAP, false, 1), 20);
}
#endif

Test(allocation_failures, in_arenas) {
    cr_expect_gt(fail_each(ARENA, false, 10), 500);
}
