/* Buffers: contents, sharing, layouts and bad input. */
#include "handmade.h"

#include <stdlib.h>

Test(buffer, new_memory_is_zero_even_when_reused) {
    frit_buffer_free(vector(1, 2, 3, 4));
    frit_buffer *zeros = frit_buffer_new(FRIT_FLOAT32, FRIT_SHAPE(2, 2), NULL);
    cr_expect(holds(zeros, 0, 0, 0, 0));
    cr_expect_eq(frit_buffer_dtype(zeros), FRIT_FLOAT32);
    cr_expect_eq(frit_buffer_shape(zeros).rank, 2);
    cr_expect_eq(frit_buffer_bytes(zeros), 16);
    frit_buffer_free(zeros);
}

Test(buffer, host_numbers_are_weak_scalars) {
    frit_buffer *numbers[] = {frit_buffer_from_float(0.1), frit_buffer_from_int(-7),
                              frit_buffer_from_bool(true)};
    const frit_dtype dtypes[] = {FRIT_FLOAT64, FRIT_INT64, FRIT_BOOL};
    const double values[] = {0.1, -7, 1};
    for (int i = 0; i < 3; i++) {
        double item = 0;
        cr_assert_eq(frit_buffer_item(numbers[i], &item), FRIT_OK);
        cr_expect_eq(item, values[i]);
        cr_expect(frit_buffer_is_weak(numbers[i]) && frit_buffer_dtype(numbers[i]) == dtypes[i]);
    }
    free_buffers(numbers, 3);
}

Test(buffer, a_part_is_written_in_place_unless_the_memory_is_shared) {
    frit_buffer *owned = vector(1, 2, 3, 4);
    frit_buffer *shared = frit_buffer_share(owned);
    const float data[] = {8, 9};
    const int64_t back[] = {-2};
    cr_assert_eq(frit_buffer_write_part(owned, (int64_t[]){3}, back, FRIT_SHAPE(2), data, 8), 0);
    cr_expect(holds(owned, 1, 9, 3, 8) && holds(shared, 1, 2, 3, 4));
    const void *memory = frit_buffer_data(owned);
    cr_assert_eq(frit_buffer_write_part(owned, (int64_t[]){2}, back, FRIT_SHAPE(2), data, 8), 0);
    cr_expect_eq(frit_buffer_data(owned), memory);

    cr_expect_eq(frit_buffer_write_part(owned, (int64_t[]){1}, back, FRIT_SHAPE(2), data, 8),
                 FRIT_ERROR_INDEX);
    cr_expect_eq(frit_buffer_write_part(owned, (int64_t[]){3}, back, FRIT_SHAPE(2), data, 4),
                 FRIT_ERROR_VALUE);
    cr_expect_eq(frit_buffer_write_part(owned, NULL, back, FRIT_SHAPE(2), data, 8),
                 FRIT_ERROR_VALUE);
    cr_expect(holds(owned, 9, 9, 8, 8));
    free_buffers((frit_buffer *[]){owned, shared}, 2);
}

Test(buffer, a_write_is_seen_by_no_other_holder) {
    float data[] = {1, 2, 3, 4};
    const float nines[] = {9, 9, 9, 9};
    frit_buffer *owned = vector(1, 2, 3, 4);
    frit_buffer *shared = frit_buffer_share(owned);
    frit_buffer *borrowed = frit_buffer_borrow(FRIT_FLOAT32, FRIT_SHAPE(4), data, NULL, NULL, NULL);
    cr_assert_eq(frit_buffer_write(owned, nines, sizeof nines), FRIT_OK);
    cr_assert_eq(frit_buffer_write(borrowed, nines, sizeof nines), FRIT_OK);
    cr_expect(holds(owned, 9, 9, 9, 9) && holds(borrowed, 9, 9, 9, 9));
    cr_expect(holds(shared, 1, 2, 3, 4) && data[0] == 1);

    const void *memory = frit_buffer_data(shared);
    cr_assert_eq(frit_buffer_write(shared, nines, sizeof nines), FRIT_OK);
    cr_expect_eq(frit_buffer_data(shared), memory, "the last holder writes in place");
    free_buffers((frit_buffer *[]){owned, shared, borrowed}, 3);
}

static void count_release(void *count) {
    ++*(int *)count;
}

Test(buffer, the_owner_is_released_once_after_the_last_holder) {
    float data = 1;
    int releases = 0;
    cr_expect_null(
        frit_buffer_borrow(FRIT_FLOAT32, FRIT_SHAPE(-1), &data, NULL, count_release, &releases));
    frit_buffer *first =
        frit_buffer_borrow(FRIT_FLOAT32, FRIT_SCALAR, &data, NULL, count_release, &releases);
    frit_buffer *second = frit_buffer_share(first);
    frit_buffer_free(first);
    cr_expect_eq(releases, 0);
    frit_buffer_free(second);
    cr_expect_eq(releases, 1);
}

Test(buffer, bad_input_is_named) {
    float data[8] = {0};
    double item = 0;
    EXPECT_ERROR(status_of(frit_buffer_new(99, FRIT_SCALAR, NULL)), FRIT_ERROR_TYPE, "99");
    EXPECT_ERROR(status_of(frit_buffer_new(FRIT_INT8, FRIT_SHAPE(2, -1), NULL)), FRIT_ERROR_VALUE,
                 "[2, -1]");
    EXPECT_ERROR(status_of(frit_buffer_new(FRIT_INT8, FRIT_SHAPE(INT64_MAX, 4), NULL)),
                 FRIT_ERROR_LIMIT, "2^48");
    EXPECT_ERROR(status_of(frit_buffer_borrow(FRIT_INT8, FRIT_SHAPE(2), NULL, NULL, NULL, NULL)),
                 FRIT_ERROR_VALUE, "NULL");
    EXPECT_ERROR(status_of(frit_buffer_borrow(FRIT_INT8, FRIT_SHAPE(2), data,
                                              (int64_t[]){INT64_MIN}, NULL, NULL)),
                 FRIT_ERROR_VALUE, "strides");
    frit_buffer *x = frit_buffer_borrow(FRIT_FLOAT32, FRIT_SHAPE(4), data, (int64_t[]){8}, 0, NULL);
    EXPECT_ERROR(status_of(frit_buffer_data(x)), FRIT_ERROR_VALUE, "not row-major");
    EXPECT_ERROR(frit_buffer_read(x, data, 15), FRIT_ERROR_VALUE, "is 16 bytes, not 15");
    EXPECT_ERROR(frit_buffer_write(x, NULL, 16), FRIT_ERROR_VALUE, "NULL");
    EXPECT_ERROR(frit_buffer_item(x, &item), FRIT_ERROR_VALUE, "one element");
    EXPECT_ERROR(frit_buffer_item(NULL, &item), FRIT_ERROR_VALUE, "NULL");
    EXPECT_ERROR(frit_buffer_read(NULL, data, 0), FRIT_ERROR_VALUE, "NULL");
    cr_expect_eq(frit_buffer_bytes(NULL), 0);
    frit_buffer_free(NULL);
    frit_buffer_free(x);
}

/* Strides that mostly nest, in a random order, with gaps, reversals and broadcasts. */
static void random_layout(Shape *shape, int64_t *strides, int64_t size) {
    shape->rank = rand() % 5;
    int64_t span = size;
    int first = rand() % 2 ? 0 : rand() % 4;
    for (int i = 0; i < shape->rank; i++) {
        int axis = shape->rank - 1 - (first + i) % shape->rank;
        shape->dims[axis] = 1 + rand() % (shape->rank <= 2 ? 70 : 5);
        span += rand() % 4 ? 0 : rand() % 9;
        strides[axis] = rand() % 4 ? span : rand() % 2 * -span;
        span *= shape->dims[axis];
    }
}

Test(buffer, any_layout_reads_as_indexing_would) {
    static char memory[1 << 18];
    static char gathered[1 << 16];
    srand(1);
    for (size_t i = 0; i < sizeof memory; i++)
        memory[i] = (char)rand();
    for (int trial = 0; trial < 2000; trial++) {
        frit_dtype dtype = FRIT_INT8 + rand() % 4;
        size_t size = frit_dtype_size(dtype);
        Shape shape = {0};
        int64_t strides[FRIT_MAX_RANK];
        random_layout(&shape, strides, (int64_t)size);
        const char *origin = memory + sizeof memory / 2 + rand() % 9;
        frit_buffer *view = frit_buffer_borrow(dtype, shape, origin, strides, NULL, NULL);
        cr_assert_eq(frit_buffer_read(view, gathered, frit_buffer_bytes(view)), FRIT_OK);
        int wrong = 0;
        for (int64_t element = 0; element < shape_elements(&shape); element++) {
            const char *source = origin;
            int64_t rest = element;
            for (int axis = shape.rank - 1; axis >= 0; rest /= shape.dims[axis--])
                source += rest % shape.dims[axis] * strides[axis];
            wrong += memcmp(source, gathered + (size_t)element * size, size) != 0;
        }
        cr_assert_eq(wrong, 0, "trial %d, shape %s", trial, shape_text(&shape).chars);
        frit_buffer_free(view);
    }
}
