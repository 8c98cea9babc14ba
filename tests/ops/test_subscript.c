/* NumPy's general indexing, against NumPy. */
#include "evaluate.h"

TestSuite(subscript, .init = open_graph, .fini = close_graph);

/* clang-format off */
#define AT(i) {FRIT_SUBSCRIPT_POSITION, .position = (i)}
#define RANGE(...) {FRIT_SUBSCRIPT_RANGE, .range = {__VA_ARGS__}}
#define ALL RANGE(0, INT64_MAX, 1)
#define BY(value) {FRIT_SUBSCRIPT_ARRAY, .array = (value)}
#define NEW_AXIS {.kind = FRIT_SUBSCRIPT_NEW_AXIS}
#define ELLIPSIS {.kind = FRIT_SUBSCRIPT_ELLIPSIS}
/* clang-format on */
#define KEY(...) (frit_subscript[]){__VA_ARGS__}, COUNT_OF(((frit_subscript[]){__VA_ARGS__}))

static frit_value *cube(void) {
    return counting(FRIT_SHAPE(2, 3, 4));
}

static frit_value *matrix(void) {
    return counting(FRIT_SHAPE(2, 3));
}

static frit_value *number(int64_t value) {
    return frit_int(graph, value);
}

Test(subscript, positions_ranges_and_new_axes) {
    frit_value *part =
        frit_index(cube(), KEY(AT(-1), RANGE(INT64_MAX, INT64_MIN, -2), NEW_AXIS, RANGE(1, 3, 1)));
    EXPECT_TYPE(part, "float64[2, 1, 2]");
    EXPECT(part, 21, 22, 13, 14);
    EXPECT(frit_index(cube(), KEY(ELLIPSIS, AT(1), AT(2))), 6, 18);
    EXPECT_TYPE(frit_index(number(3), NULL, 0), "int64[]");
    EXPECT(frit_index(matrix(), KEY(ALL, BY(number(-1)))), 2, 5);
}

Test(subscript, adjacent_arrays_stay_in_place) {
    EXPECT(frit_index(cube(), KEY(ALL, BY(INTS(2, 0)), BY(INTS(1, -1)))), 9, 3, 21, 15);
    frit_value *column = frit_reshape(INTS(3, 0), FRIT_SHAPE(2, 1));
    frit_value *part = frit_index(cube(), KEY(NEW_AXIS, ALL, AT(1), BY(column)));
    EXPECT_TYPE(part, "float64[1, 2, 2, 1]");
    EXPECT(part, 7, 4, 19, 16);
}

Test(subscript, separated_arrays_come_first) {
    EXPECT(frit_index(cube(), KEY(AT(0), ALL, BY(INTS(3, 1)))), 3, 7, 11, 1, 5, 9);
    EXPECT(frit_index(cube(), KEY(ALL, BY(INTS(2, 0)), ELLIPSIS, BY(INTS(1, -1)))), 9, 21, 3, 15);
}

Test(subscript, changes) {
    frit_value *x = matrix();
    EXPECT(frit_index_change(x, KEY(ALL, AT(1)), FRIT_CHANGE_SET, FLOATS(8, 9)), 0, 8, 2, 3, 9, 5);
    EXPECT(frit_index_change(x, KEY(AT(1)), FRIT_CHANGE_MULTIPLY, number(2)), 0, 1, 2, 6, 8, 10);
    EXPECT(frit_index_change(x, NULL, 0, FRIT_CHANGE_MIN, number(3)), 0, 1, 2, 3, 3, 3);
    EXPECT(frit_index_change(x, KEY(BY(number(0))), FRIT_CHANGE_MAX, number(1)), 1, 1, 2, 3, 4, 5);
    EXPECT(frit_index_change(x, KEY(AT(0)), FRIT_CHANGE_SET,
                             frit_reshape(FLOATS(7), FRIT_SHAPE(1, 1))),
           7, 7, 7, 3, 4, 5);
}

Test(subscript, duplicates_add_up_or_the_last_wins) {
    frit_subscript key[] = {RANGE(1, 2, 1), BY(INTS(2, 0, -1))};
    EXPECT(frit_index_change(matrix(), key, 2, FRIT_CHANGE_SET, FLOATS(7, 8, 9)), 0, 1, 2, 8, 4, 9);
    EXPECT(frit_index_change(matrix(), key, 2, FRIT_CHANGE_ADD, FLOATS(7, 8, 9)), 0, 1, 2, 11, 4,
           21);
    EXPECT(frit_index_change(matrix(), key, 2, FRIT_CHANGE_MAX, FLOATS(9, 1, 7)), 0, 1, 2, 3, 4, 9);
}

Test(subscript, masks) {
    frit_value *x = matrix();
    frit_value *large = frit_greater(x, number(3));
    frit_value *ends = VECTOR(FRIT_BOOL, 1, 0, 1);
    frit_value *column = frit_reshape(FLOATS(7, 8), FRIT_SHAPE(2, 1));
    EXPECT(frit_index_change(x, KEY(BY(large)), FRIT_CHANGE_SET, number(9)), 0, 1, 2, 3, 9, 9);
    EXPECT(frit_index_change(x, KEY(ALL, BY(ends)), FRIT_CHANGE_ADD, column), 7, 1, 9, 11, 4, 13);
    EXPECT_REFUSED(frit_index(x, KEY(BY(large))), FRIT_ERROR_UNSUPPORTED, "depends on the data");
    EXPECT_REFUSED(frit_index_change(x, KEY(BY(large)), FRIT_CHANGE_SET, FLOATS(1, 2)),
                   FRIT_ERROR_UNSUPPORTED, "depends on the data");
    EXPECT_REFUSED(frit_index_change(x, KEY(BY(ends)), FRIT_CHANGE_SET, number(1)),
                   FRIT_ERROR_INDEX, "mask of shape [3]");
    EXPECT_REFUSED(frit_index_change(x, KEY(BY(INTS(0)), BY(ends)), FRIT_CHANGE_SET, number(1)),
                   FRIT_ERROR_UNSUPPORTED, "another array");
}

Test(subscript, bad_subscripts) {
    frit_value *x = matrix();
    EXPECT_REFUSED(frit_index(x, KEY(ALL, AT(-4))), FRIT_ERROR_INDEX, "index -4 is out of range");
    EXPECT_REFUSED(frit_index(x, KEY(ALL, ALL, ALL)), FRIT_ERROR_INDEX, "too many");
    EXPECT_REFUSED(frit_index(x, KEY(ELLIPSIS, ELLIPSIS)), FRIT_ERROR_INDEX, "ellipsis");
    EXPECT_REFUSED(frit_index(x, KEY(RANGE(0, 1, 0))), FRIT_ERROR_VALUE, "step");
    EXPECT_REFUSED(frit_index(x, KEY(BY(FLOATS(0)))), FRIT_ERROR_INDEX, "not float32");
    EXPECT_REFUSED(frit_index(x, KEY(BY(NULL))), FRIT_ERROR_VALUE, "NULL");
    EXPECT_REFUSED(frit_index(x, NULL, 1), FRIT_ERROR_VALUE, "NULL");
    EXPECT_REFUSED(frit_index(x, KEY({.kind = (frit_subscript_kind)9})), FRIT_ERROR_VALUE, "kind");
    EXPECT_REFUSED(frit_index(x, KEY(BY(INTS(0, 1)), BY(INTS(0, 1, 2)))), FRIT_ERROR_INDEX,
                   "[2] and [3]");
    EXPECT_REFUSED(frit_index(counting(FRIT_SHAPE(1, 1, 1, 1, 1, 1, 1, 1)), KEY(NEW_AXIS)),
                   FRIT_ERROR_LIMIT, "rank");
    EXPECT_REFUSED(frit_index_change(x, KEY(AT(0)), FRIT_CHANGE_SET, FLOATS(1, 2)),
                   FRIT_ERROR_VALUE, "[2] does not broadcast to [3]");
    EXPECT_REFUSED(frit_index_change(x, NULL, 0, (frit_change)9, x), FRIT_ERROR_VALUE, "change");
    EXPECT_FAILED_CALL(frit_index(x, KEY(ALL, BY(INTS(3)))), FRIT_ERROR_INDEX, "axis 1");
}
