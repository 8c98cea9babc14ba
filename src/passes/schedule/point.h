/* A kernel's body at one position. A scheduler decides the loops; at each place in them, a `Point`
 * turns the scalar body into code, which is vector code if the position has lanes. */
#ifndef FRIT_PASSES_SCHEDULE_POINT_H
#define FRIT_PASSES_SCHEDULE_POINT_H

#include "ir/kernel/kernel.h"
#include "ir/target.h"

/* The function that a kernel is being lowered into. */
typedef struct Site {
    const Kernel *kernel;
    Function *f;
    const Target *math_target; /* what to expand math functions for; NULL leaves them as they are */
    /* The function's pointer to one of the kernel's buffers. */
    Inst *(*pointer)(void *context, const Binding *binding);
    void *context;
    Kernel *into; /* in place of those two, if the function is another kernel's body */
} Site;

typedef struct Point {
    Site site;
    Inst **values; /* by the id in the body */
} Point;

/* `position` has an index for each axis of the kernel. */
Point point_at(Site site, Inst *const *position);
/* A point in the body of a kernel that is being built, which gains the loads. */
Point point_in_kernel(const Kernel *kernel, Kernel *into, Inst *const *position);
Inst *point_value(Point *point, const Inst *body_value);
/* Works out what the part stores. point_store does this first, as a store may overwrite an input.
 */
void point_prepare_stores(Point *point, Part part);
void point_store(Point *point, Part part);
/* For a point in a kernel: the stores of `part` become that kernel's, in its part `as`. */
void point_copy_stores(Point *point, Part part, Part as);

/* One pass of the inner part. Returns the term of each reduction that is in it, and NULL for the
 * others. The last pass makes the stores. */
Inst **point_terms(Point *point, int pass);
/* Gives the point the total of each reduction, or NULL for one that is not yet known. */
void point_learn(Point *point, Inst *const *totals);
/* The outer part, given the total of each reduction. */
void point_finish(Point *point, Inst *const *totals);

/* What a dot's operand is stored as: itself, or the float of 16 bits that it widens. */
static inline const Inst *before_widening(const Inst *operand) {
    bool widens = operand->kind == INST_APPLY && operand->op == OP_CAST &&
                  dtype_is_half(operand->operands[0]->dtype);
    return widens ? operand->operands[0] : operand;
}

#endif
