/* Arenas, and the arrays, sets and text that grow in them. */
#include "base/hash.h"
#include "base/text.h"

#include <criterion/criterion.h>
#include <limits.h>
#include <stdalign.h>
#include <string.h>

static Arena arena;

static void free_arena(void) {
    arena_free(&arena);
}

TestSuite(arena, .fini = free_arena);

Test(arena, blocks_are_zeroed_aligned_and_apart) {
    static const size_t sizes[] = {0, 1, 3, 8191, 17, 3 << 20, 5};
    enum { COUNT = sizeof sizes / sizeof *sizes };
    unsigned char *blocks[COUNT];
    for (int i = 0; i < COUNT; i++) {
        blocks[i] = arena_alloc(&arena, sizes[i], 1);
        cr_assert(blocks[i] && (uintptr_t)blocks[i] % alignof(max_align_t) == 0);
        for (size_t j = 0; j < sizes[i]; j++)
            blocks[i][j] += (unsigned char)i;
    }
    size_t wrong = 0;
    for (int i = 0; i < COUNT; i++)
        for (size_t j = 0; j < sizes[i]; j++)
            wrong += blocks[i][j] != i;
    cr_expect_eq(wrong, 0);
}

static void count_release(void *count) {
    ++*(int *)count;
}

Test(arena, a_shared_block_outlives_its_first_holder) {
    Arena first = {0};
    int releases = 0;
    cr_assert(arena_share(&arena, arena_adopt(&first, count_release, &releases)));
    arena_free(&first);
    cr_expect_eq(releases, 0);
    arena_free(&arena);
    cr_expect_eq(releases, 1);
}

Test(arena, is_ready_again_once_freed) {
    cr_expect_str_eq(arena_string(&arena, "first"), "first");
    arena_free(&arena);
    cr_expect_eq(arena.total, 0);
    cr_expect_str_eq(arena_string(&arena, "second"), "second");
    cr_expect_not_null(arena_copy(&arena, NULL, 0));
}

Test(arena, a_size_that_overflows_is_out_of_memory) {
    cr_expect_null(arena_alloc(&arena, SIZE_MAX / 2 + 2, 2));
    cr_expect_null(arena_alloc(&arena, 1, SIZE_MAX - 3));
    cr_expect_eq(frit_last_status(), FRIT_ERROR_MEMORY);
    cr_expect_not_null(NEW(&arena, int));
}

static void exhaust(void *went_on) {
    arena_alloc(&arena, SIZE_MAX, 2);
    *(bool *)went_on = true;
}

static void exhaust_and_then_give_up(void *went_on) {
    cr_expect_eq(arena_run(&arena, exhaust, went_on), FRIT_ERROR_MEMORY);
    arena_escape(&arena, fail(FRIT_ERROR_LIMIT, "gave up"));
}

Test(arena, a_failure_leaves_only_the_innermost_run) {
    bool went_on = false;
    cr_expect_eq(arena_run(&arena, exhaust_and_then_give_up, &went_on), FRIT_ERROR_LIMIT);
    cr_expect_str_eq(frit_last_error(), "gave up");
    cr_expect_not(went_on);
    cr_expect_null(arena_alloc(&arena, SIZE_MAX, 2));
}

Test(arena, arrays_keep_their_items_as_they_grow) {
    IntVec numbers = {0};
    int visited = 0;
    VEC_EACH (number, numbers)
        visited++;
    for (int i = 0; i < 1000; i++)
        cr_assert(VEC_PUSH(&arena, numbers, i));
    VEC_EACH (number, numbers)
        cr_assert_eq(*number, visited++);
    cr_expect_eq(visited, 1000);
}

Test(arena, an_array_cannot_outgrow_its_count) {
    IntVec numbers = {NULL, INT_MAX / 2 + 1, INT_MAX / 2 + 1};
    cr_expect_not(VEC_PUSH(&arena, numbers, 0));
    cr_expect_eq(frit_last_status(), FRIT_ERROR_MEMORY);
}

static bool same_number(const void *item, const void *key) {
    return *(const int *)item == *(const int *)key;
}

Test(arena, a_set_tells_apart_items_whose_hashes_collide) {
    static int numbers[500];
    HashSet set = {0};
    for (int i = 0; i < 500; i++) {
        numbers[i] = i;
        cr_assert_null(hash_set_find(&set, UINT64_MAX - i % 7, same_number, &i));
        cr_assert(hash_set_add(&arena, &set, UINT64_MAX - i % 7, &numbers[i]));
    }
    for (int i = 0; i < 500; i++)
        cr_assert_eq(hash_set_find(&set, UINT64_MAX - i % 7, same_number, &i), &numbers[i]);
}

Test(arena, a_hash_depends_on_every_byte_and_on_the_length) {
    char bytes[19] = {0};
    uint64_t of_zeros = hash_bytes(0, bytes, sizeof bytes);
    for (size_t i = 0; i < sizeof bytes; i++) {
        cr_expect_neq(hash_bytes(0, bytes, i), of_zeros);
        bytes[i] = 1;
        cr_expect_neq(hash_bytes(0, bytes, sizeof bytes), of_zeros);
        bytes[i] = 0;
    }
}

Test(arena, text_grows) {
    Text text = {.arena = &arena};
    text_append(&text, "%s", "");
    cr_expect_str_eq(text.chars, "");
    for (int i = 0; i < 1000; i++)
        text_append(&text, "%03d", i);
    cr_expect_eq(text.length, 3000);
    cr_expect_eq(strlen(text.chars), 3000);
    cr_expect_str_eq(text.chars + 2991, "997998999");
    cr_expect_arr_eq(text.chars, "000001002", 9);
}
