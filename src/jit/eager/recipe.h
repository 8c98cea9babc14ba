/* Recipes: the graph of one op, as a short list of steps on strided arrays. */
#ifndef FRIT_JIT_EAGER_RECIPE_H
#define FRIT_JIT_EAGER_RECIPE_H

#include "ir/graph/graph.h"
#include "jit/eager/walk.h"
#include "runtime/buffer.h"

#include <frit/evaluate.h>

enum { MOST_RECIPE_STEPS = 96 };

/* Addresses count from a base: nothing, an operand, or what a step has made. */
enum {
    BASE_ZERO,
    BASE_FIRST_OPERAND,
    BASE_FIRST_STEP = BASE_FIRST_OPERAND + FRIT_MAX_OPERANDS,
    BASE_COUNT = BASE_FIRST_STEP + MOST_RECIPE_STEPS,
};

typedef struct BasedAddress {
    int base;
    int64_t offset;
} BasedAddress;

/* A walk, or else a node that the interpreter runs on dense operands. */
typedef struct RecipeStep {
    KernelWalk *walk;
    const Node *node;
    size_t bytes; /* that it makes */
    int stream_count;
    BasedAddress streams[MOST_STREAMS];
} RecipeStep;

typedef struct Recipe {
    Graph *graph; /* whose arena holds the recipe */
    Node *result;
    int inputs[FRIT_MAX_OPERANDS]; /* for each input of the graph, its position as an operand */
    bool is_weak;
    /* The rest is set only if this is. If not, frit_evaluate takes the graph. */
    bool has_steps;
    bool is_exact; /* the interpreter gives the same bits */
    bool has_kernels;
    /* It is one walk along one row, which serves operands of any length. */
    bool is_one_row;
    int step_count; /* the last makes the result; with none, that is a view */
    RecipeStep *steps[MOST_RECIPE_STEPS];
    BasedAddress view;
    int64_t view_strides[FRIT_MAX_RANK]; /* in bytes */
} Recipe;

/* plan.c: gives steps to a recipe that has its graph, if it can. */
void plan_steps(Recipe *recipe, const frit_operation *operation, const frit_operand *operands);

/* run.c: the result, which has `type`. That differs from the graph's only if it is one row. */
frit_buffer *run_recipe(Recipe *recipe, const frit_operation *operation,
                        const frit_operand *operands, int count, const Type *type);

#endif
