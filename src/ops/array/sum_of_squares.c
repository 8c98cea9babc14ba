/* As in Blue's algorithm for the Euclidean norm, one pass over the elements keeps three sums: the
 * plain one, one of shrunken elements and one of magnified ones. The plain one says which to use.
 */
#include "ir/graph/stand_in.h"
#include "ops/array/array.h"

/* For each float type. */
typedef struct Ranges {
    double shrink;  /* leaves room for 2^32 squares of the greatest float */
    double magnify; /* makes the square of the least subnormal normal */
    double small;   /* from here on, 2^40 squares that underflow cannot change a plain sum */
} Ranges;

static const Ranges float32_ranges = {0x1p-80, 0x1p86, 0x1p-63};
static const Ranges float64_ranges = {0x1p-528, 0x1p563, 0x1p-930};

static Node *plus_squares(Node *total, Node *x, AxisSet axes) {
    Node *sum = x ? build_reduce(OP_ADD, square(x), axes & all_axes(node_rank(x))) : NULL;
    return combine_optional(OP_ADD, total, sum);
}

/* |x| * unit, but raised to where its square is normal, since subnormals can be slow. */
static Node *in_units(Node *x, double unit) {
    double least = sqrt(least_normal(x->type.dtype)) / unit;
    return scale(at_least(absolute(x), least), unit);
}

static SumOfSquares choose(Node *condition, Node *total, double unit, SumOfSquares otherwise) {
    return (SumOfSquares){build_select(condition, total, otherwise.total),
                          build_select(condition, build_like(total, unit), otherwise.unit)};
}

SumOfSquares sum_of_squares(Node *const *arrays, int count, AxisSet axes, double negligible) {
    for (int i = 0; i < count; i++)
        if (!arrays[i])
            return (SumOfSquares){0};
    Ranges ranges = arrays[0]->type.dtype == FRIT_FLOAT32 ? float32_ranges : float64_ranges;
    Node *plain = NULL;
    Node *shrunken = NULL;
    Node *magnified = NULL;
    for (int i = 0; i < count; i++) {
        plain = plus_squares(plain, arrays[i], axes);
        shrunken = plus_squares(shrunken, in_units(arrays[i], ranges.shrink), axes);
        magnified = plus_squares(magnified, scale(arrays[i], ranges.magnify), axes);
    }
    SumOfSquares squares = {plain, ones_like(plain)};
    squares = choose(is_infinite(plain), shrunken, ranges.shrink, squares);
    if (negligible < ranges.small)
        squares = choose(less(plain, build_like(plain, ranges.small)), magnified, ranges.magnify,
                         squares);

    /* The sums that are not chosen may be infinite, which would make a derivative NaN. */
    Node *path = NULL;
    for (int i = 0; i < count; i++)
        path = plus_squares(
            path, multiply(arrays[i], spread(squares.unit, arrays[i]->type.shape, axes)), axes);
    return (SumOfSquares){differentiated_as(squares.total, path), squares.unit};
}
