/* Routines: the ops that are not loops over a box, such as a sort. Each is one file of this folder.
 *
 * A routine works on the axes of its operands from `routine.axis` on, and those before are a batch.
 * It has one value, so no pass knows of tuples. Results that can be had apart, as a sort's values
 * and positions can, are nodes that `routine.mode` tells from each other. Those of one computation,
 * such as a factorisation, are packed end to end in one node, and each is a view of that. Their
 * derivatives are composites around the views, so a result that nothing needs has none.
 *
 * After autodiff, each is lowered for the target: to other primitives, which fuse, or on a CPU to
 * routines that remain. Those become calls of a native function, for each row of the batch. */
#ifndef FRIT_IR_ROUTINE_ROUTINE_H
#define FRIT_IR_ROUTINE_ROUTINE_H

#include "ir/graph/graph.h"
#include "native/native.h"

enum { MOST_ROUTINE_PARTS = 64, MOST_PACKED_RESULTS = 4 };

typedef struct NativeCall {
    NativeFunction *function;
    const char *name;
    NativeJob job;
    double cycles;         /* for a whole row */
    int64_t scratch_bytes; /* for one part of one row */
    /* Then it is never cut, and the routine's parts are the threads that LAPACK may use. */
    bool calls_lapack;
    /* If over 1, it can take a whole team (native/team.h), and has work for so many threads. */
    int64_t team;
} NativeCall;

#define NATIVE(word) .function = native_##word, .name = #word

typedef struct RoutineRules {
    /* The rule that the node's types and attributes break, or NULL. Its axis is in range. */
    const char *(*check)(const Node *node);
    /* Its meaning. The node is not empty. */
    NativeCall (*call)(const Node *node);
    /* As a DerivativeRule of passes/autodiff/autodiff.h. If it packs results, derive_packed. */
    Node *(*derive)(Node *node, Node **tangents);
    /* The cotangent of its last operand. Needed if `derive` applies the op to a tangent. */
    Node *(*transpose)(const Node *node, Node *cotangent);
    /* The same value, for so many threads of a CPU. If that is 0, no routine may remain. */
    Node *(*lower)(Node *node, int threads);
    /* If not NULL, this makes a constant that the function reads whole for every row, in `graph`.
     * Lowering makes it a second operand, so transforms and graph files never see it. */
    Node *(*table)(Graph *graph, const Node *node);
    /* The axes after its own are a batch too, so vmap can leave lanes on any. */
    bool has_inner_batch;
    /* A program is faster than the interpreter's calls, so long eager work is worth compiling. */
    bool is_faster_compiled;
} RoutineRules;

extern const RoutineRules cholesky_rules, lu_rules, substitute_rules;
extern const RoutineRules eig_rules, eigh_rules, qr_rules, svd_rules;
extern const RoutineRules fft_rules, scan_rules, sort_rules;

/* NULL unless the op is a routine. */
static inline const RoutineRules *routine_rules(Op op) {
    static const RoutineRules *const rules[OP_COUNT] = {
        [OP_CHOLESKY] = &cholesky_rules,
        [OP_LU] = &lu_rules,
        [OP_SUBSTITUTE] = &substitute_rules,
        [OP_EIG] = &eig_rules,
        [OP_EIGH] = &eigh_rules,
        [OP_QR] = &qr_rules,
        [OP_SVD] = &svd_rules,
        [OP_FFT] = &fft_rules,
        [OP_SCAN] = &scan_rules,
        [OP_SORT] = &sort_rules,
    };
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

static inline bool routine_has_table_at(const Node *node, int position) {
    return position == 1 && routine_rules(node->op)->table;
}

/* The rows of its batch. */
int64_t routine_rows(const Node *node);
/* The routine's call, with the fields that all have alike. */
NativeCall routine_call(const Node *node);
/* For all the rows, on one thread. */
double routine_cycles(const Node *node);
/* The same routine, with each row cut into parts that threads can share. */
Node *routine_in_parts(const Node *node, int64_t parts);

/* ---- Several results in one node ---- */

/* The routine on `x`, whose derivative does not reach it. It has the batch's axes, and then one of
 * `length` elements. Results that are integers are held there as floats. */
Node *build_packed(Op op, int mode, Node *x, int axis, frit_dtype dtype, int64_t length);
/* The next result of the packed node from `*start`, which moves on. `shape` is that of one row. */
Node *unpack(Node *packed, int64_t *start, Shape shape);
/* For a lowering: the routine's value, given results that have its batch and its element type. */
Node *pack(const Node *routine, Node *const *results, int count);
/* Fails the graph. Only a graph file can differentiate a packed node itself. */
Node *derive_packed(Node *node, Node **tangents);

/* ---- Builders ---- */

/* The first `count` elements along the last axis, or their positions, as `mode` of native_sort
 * says. It takes any type. */
Node *build_sort(Node *x, int mode, int64_t count);
/* The positions of a stable sort along the last axis, in any order that `goes_before` has, without
 * a routine. It takes `count` arrays of keys, in a list with room for as many more, and spoils
 * that.
 */
typedef Node *GoesBefore(Node *const *first, Node *const *second, const void *context);
Node *order_by_network(Node **keys, int count, GoesBefore *goes_before, const void *context);
/* Of a signal of n points along the axis, as `mode` of native_fft says. */
Node *build_fft(Node *x, int axis, int mode, int64_t n);
/* It takes any type but bool for a sum or a product. */
Node *build_scan(ScanMode mode, Node *x, int axis);
/* y[i] = factors[i] * y[i - 1] + terms[i], with y[0] = terms[0]. */
Node *build_linear_scan(Node *factors, Node *terms, int axis);

#endif
