/* What the files of the graph generator share. */
#ifndef FRIT_TESTS_SUPPORT_GENERATOR_H
#define FRIT_TESTS_SUPPORT_GENERATOR_H

#include "ir/graph/build.h"
#include "support/dice.h"
#include "support/generate.h"

typedef struct Generator {
    Dice *dice;
    Reference *reference;
    Graph *graph;
    Family family;
    uint64_t seed;
    NodeVec pool;         /* the values that later steps may use */
    int64_t max_elements; /* of a value in the pool */
    int64_t extents[4];   /* most axes have one of these, so that shapes often agree */
    frit_dtype dtype;     /* most values have this */
    bool whole_numbers;   /* floats are small integers, so that their sums are exact */
    bool extremes;        /* some elements are NaN, infinite, subnormal, or the ends of a range */
    bool has_loops;
    bool is_for_gpu;
    bool bounds_loops; /* each has a bound on its steps, and so a gradient */
    int64_t repeats;   /* how often the loops that are open will run the step in hand */
} Generator;

int64_t random_extent(Generator *g);
Shape random_shape(Generator *g, int rank, int64_t max_elements);
frit_dtype random_dtype(Generator *g, DtypeKind kinds);
AxisSet random_axes(Generator *g, int rank);
void random_permutation(Generator *g, int rank, int *permutation);
/* A way to pick `picked` out of a larger shape, which is returned. */
Shape random_spacing(Generator *g, const Shape *picked, Spacing *spacing);
Array random_array(Generator *g, Type type);

/* A value of the pool, most often a recent one. */
Node *pick_value(Generator *g);
/* A value of this type: from the pool if one can be made to fit, or else new. */
Node *value_of_type(Generator *g, Type type);
/* As build_cast, but a complex value that is to be real becomes the difference of its parts. */
Node *cast_value(Node *x, frit_dtype dtype);
/* Casts the elements of `x`, which has some, and repeats or cuts them to fill the shape. */
Node *fit_value(Node *x, Type type);
/* A value to take the memory of `x`, chosen so that writing it too early would show. */
Node *replacement_for(Generator *g, Node *x);
/* The same value, in a form whose type the public ops leave as it is. */
Node *without_weakness(Node *x);
Shape with_axis(Shape shape, int axis, int64_t extent);
/* Undoes a reduction's loss of axes by broadcasting. */
Node *broadcast_back(Node *reduced, const Shape *shape, AxisSet axes);

/* A step grows the graph from `x`, and returns a new value or NULL. */
typedef Node *(*Step)(Generator *g, Node *x);

Node *step_unary(Generator *g, Node *x);
Node *step_binary(Generator *g, Node *x);
Node *step_convert(Generator *g, Node *x);
Node *step_mark(Generator *g, Node *x);
Node *step_view(Generator *g, Node *x);
Node *step_pad(Generator *g, Node *x);
Node *step_concat(Generator *g, Node *x);
Node *step_gather(Generator *g, Node *x);
Node *step_scatter(Generator *g, Node *x);
Node *step_reduce(Generator *g, Node *x);
Node *step_sweep(Generator *g, Node *x);
Node *step_sort(Generator *g, Node *x);
Node *step_scan(Generator *g, Node *x);
Node *step_fft(Generator *g, Node *x);
Node *step_solve(Generator *g, Node *x);
Node *step_factor(Generator *g, Node *x);
Node *step_dot(Generator *g, Node *x);
Node *step_window(Generator *g, Node *x);
Node *step_convolve(Generator *g, Node *x);
Node *step_check(Generator *g, Node *x);
Node *step_control(Generator *g, Node *x);
Node *step_gradient(Generator *g, Node *y);
Node *step_transform(Generator *g, Node *x);

void take_steps(Generator *g, int count);
/* Ends the test if the graph has failed. */
void require_sound_graph(const Generator *g);

/* Adds a value to the pool, unless it is too large or too little is known of it. */
void offer_value(Generator *g, Node *value);

void generate_training_step(Generator *g);

#endif
