/* Routines: the ops that are not loops over a box, such as a sort. Each is one file of this folder.
 *
 * A routine works on the axes of its operands from `routine.axis` on, and those before are a batch.
 * Each of its results is a node, which `routine.mode` tells from the others. So every pass sees
 * plain values, and a result that nothing needs costs nothing.
 *
 * After autodiff, each is lowered for the target: to other primitives, which fuse, or on a CPU to
 * routines that remain. Those become calls of a native function, for each row of the batch. */
#ifndef FRIT_IR_ROUTINE_ROUTINE_H
#define FRIT_IR_ROUTINE_ROUTINE_H

#include "ir/graph/graph.h"
#include "native/native.h"

enum { MOST_ROUTINE_PARTS = 64 };

typedef struct NativeCall {
    NativeFunction *function;
    const char *name;
    NativeJob job;
    double cycles; /* for a whole row */
} NativeCall;

#define NATIVE(word) .function = native_##word, .name = #word

typedef struct RoutineRules {
    /* The rule that the node's types and attributes break, or NULL. Its axis is in range. */
    const char *(*check)(const Node *node);
    /* Its meaning. The node is not empty. */
    NativeCall (*call)(const Node *node);
    /* As a DerivativeRule of passes/autodiff/autodiff.h. */
    Node *(*derive)(Node *node, Node **tangents);
    /* The cotangent of its last operand. Needed if `derive` applies the op to a tangent. */
    Node *(*transpose)(const Node *node, Node *cotangent);
    /* The same value, for so many threads of a CPU. If that is 0, no routine may remain. */
    Node *(*lower)(Node *node, int threads);
    /* The axes after its own are a batch too, so vmap can leave lanes on any. */
    bool has_inner_batch;
} RoutineRules;

extern const RoutineRules scan_rules, sort_rules;

/* NULL unless the op is a routine. */
static inline const RoutineRules *routine_rules(Op op) {
    static const RoutineRules *const rules[OP_COUNT] = {
        [OP_SCAN] = &scan_rules, [OP_SORT] = &sort_rules};
    return rules[op];
}

/* Splitting complex values (passes/split_complex.h) makes a routine's complex arrays real, with a
 * last axis of two. It sets bit 0 of `routine.interleaved` if the result was complex, and bit 1 + i
 * if operand i was. This gives the node with its old types, which is all that its rules see. */
enum { MOST_TRACED_OPERANDS = 7 };

typedef struct TracedRoutine {
    Node nodes[1 + MOST_TRACED_OPERANDS];
    Node *operands[MOST_TRACED_OPERANDS];
} TracedRoutine;

const Node *routine_as_traced(const Node *node, TracedRoutine *room);

/* The rows of its batch. */
int64_t routine_rows(const Node *node);
/* The routine's call, with the fields that all have alike. */
NativeCall routine_call(const Node *node);
/* The same routine, with each row cut into parts that threads can share. */
Node *routine_in_parts(const Node *node, int64_t parts);

/* The first `count` elements along the last axis, or their positions, as `mode` of native_sort
 * says. It takes any type. */
Node *build_sort(Node *x, int mode, int64_t count);
/* It takes any type but bool for a sum or a product. */
Node *build_scan(ScanMode mode, Node *x, int axis);
/* y[i] = factors[i] * y[i - 1] + terms[i], with y[0] = terms[0]. */
Node *build_linear_scan(Node *factors, Node *terms, int axis);

#endif
