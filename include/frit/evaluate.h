/* Computing at once, for a binding that runs ops as they are called. */
#ifndef FRIT_EVALUATE_H
#define FRIT_EVALUATE_H

#include <frit/buffer.h>
#include <frit/ops.h>

/* Runs the graph's checks, and stores a new buffer for each of `values` in `results`, or NULL
 * throughout after a failure. The graph's own outputs, updates and donations play no part, no
 * argument changes, and tracing can go on afterwards. A weak float gives a weak buffer.
 *
 * `arguments` has an entry for each input of the graph, which is NULL if its contents are not
 * known. Checks that depend on such an input are left out; a value that does is
 * FRIT_ERROR_UNSUPPORTED. The carries and position of a loop that has not ended are not known,
 * and the checks of a loop or branch that has not ended are left out.
 *
 * The work is done on the device of the arguments, or else the CPU. Small work on the CPU is
 * interpreted. Other work is compiled, and the process keeps the latest programs for
 * graphs that differ in nothing but their constants. The choice depends only on the graph. Several
 * threads may evaluate at once, each a graph of its own. */
FRIT_API frit_status frit_evaluate(frit_graph *graph, frit_buffer *const *arguments,
                                   int argument_count, frit_value *const *values, int count,
                                   frit_buffer **results);

/* ---- One op ---- */

enum { FRIT_MAX_OPERANDS = 4 };

/* An array, or a host number, which is weakly typed. */
typedef struct frit_operand {
    const frit_buffer *buffer; /* NULL for a number */
    frit_dtype dtype;          /* of a number: complex128, float64, int64 or bool */
    union {
        double real;
        double parts[2]; /* real and imaginary */
        int64_t integer;
        bool truth;
    } number;
} frit_operand;

typedef struct frit_operation {
    /* Makes the result from the operands, with the functions of frit/ops.h. What it builds may
     * depend only on the operands' types and on the bytes of `statics`. */
    frit_value *(*build)(frit_graph *graph, frit_value *const *operands, void *user);
    const void *statics;
    size_t statics_size;
    /* Whether each result comes from the operands' elements at its own position, by a formula that
     * is the same for any shape. New lengths then need no new `build`. */
    bool is_elementwise;
    /* Whether a result that only rearranges an operand may be a view of it. */
    bool may_view;
    /* Unless NULL, called at most once, after any `build`, before work that may take over a few
     * microseconds. From then on other threads may change or free the operands' handles. */
    void (*before_long_work)(void *user);
    void *user;
    /* Whether such work, or a compile, fails with FRIT_ERROR_CANCELLED before it begins. A host can
     * then try an op on a thread that must not wait, and repeat it on another. */
    bool must_be_brief;
} frit_operation;

/* Gives what frit_evaluate would for the operation's graph, but for the last bits of sums and math
 * functions. Those depend only on the operands. NULL after a failure.
 *
 * Each thread remembers what `build` made for recent operands, and does not call it again for
 * others of the same types. On the CPU, the work goes to kernels that serve any length. */
FRIT_API frit_buffer *frit_apply(const frit_operation *operation, const frit_operand *operands,
                                 int count);

/* Whether frit_apply can run the graph, by frit_graph_call, about as fast as its program would on a
 * CPU. For a binding that is handed each op as a graph, that saves a compile for each new shape. */
FRIT_API bool frit_graph_is_brief(const frit_graph *graph);

/* ---- Parts of a buffer on the CPU ----
 *
 * Subscripts are those of frit_index, but for arrays. Those, and buffers on a GPU, are
 * FRIT_ERROR_UNSUPPORTED. */

/* A view: it shares the buffer's memory, and keeps all of that alive, until either is changed. As
 * ever, changing one does not change the other. A part of borrowed memory is a copy. */
FRIT_API frit_buffer *frit_buffer_index(const frit_buffer *buffer, const frit_subscript *subscripts,
                                        int count);

/* Whether it shares memory in that way. A part of a few elements does not. */
FRIT_API bool frit_buffer_is_view(const frit_buffer *buffer);

/* Stores `values` in the part, converted and broadcast as by frit_full. That costs only the part,
 * unless the memory is shared, as with a view. A failure changes nothing. */
FRIT_API frit_status frit_buffer_assign(frit_buffer *buffer, const frit_subscript *subscripts,
                                        int count, const frit_operand *values);

#endif
