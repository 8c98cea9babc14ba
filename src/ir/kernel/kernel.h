/* Kernels: what fusion leaves, for any target.
 *
 * A kernel is a box of points, its domain, and a scalar body in the loop IR that says what happens
 * at one point. It has no loops: how the domain is walked is a scheduler's choice.
 *
 * An axis of the domain is either reduced or kept. The points that share a position on the kept
 * axes are a row, and a reduction has one total for each row. */
#ifndef FRIT_IR_KERNEL_KERNEL_H
#define FRIT_IR_KERNEL_KERNEL_H

#include "ir/graph/graph.h"
#include "ir/graph/region.h"
#include "ir/loop/loop.h"

typedef struct Kernel Kernel;
typedef VEC(Kernel *) KernelVec;

typedef enum BufferKind {
    BUFFER_INPUT,
    BUFFER_OUTPUT, /* the graph's outputs, and then its updates */
    BUFFER_CONSTANT,
    BUFFER_CHECK, /* one bool: the call fails if it is false */
    BUFFER_TEMPORARY,
    BUFFER_KIND_COUNT
} BufferKind;

/* A dense, row-major array in memory. */
typedef struct Buffer {
    int id; /* among all buffers */
    BufferKind kind;
    int index; /* among those of its kind */
    Type type;
    const Node *node;        /* whose value it holds */
    struct Buffer *replaces; /* of an output: the input whose memory it takes, if any */
    bool has_versions;       /* it is read between the kernels that modify it */
    /* Of a temporary that has no memory of its own: the one that it lies in, and at what byte. */
    struct Buffer *whole;
    int64_t offset;
    int64_t share_bytes; /* of partial results, which have a row for each share; otherwise 0 */
} Buffer;

typedef VEC(Buffer *) BufferVec;

/* A body has two parts. The inner one happens at every point. The outer one follows a reduction,
 * and happens once for each row. Bits, since a value can serve both. */
typedef enum Part { PART_INNER = 1, PART_OUTER = 2, PART_BOTH = 3 } Part;

/* What a kernel does to a buffer. */
typedef enum Mode {
    MODE_READ,
    MODE_WRITE,
    MODE_MODIFY, /* it changes what an earlier kernel wrote, and so must follow that one */
} Mode;

/* A buffer, and the parameter of the body that points to it. */
typedef struct Binding {
    Buffer *buffer;
    Inst *pointer;
    Mode mode;
} Binding;

/* A load or a store. In a part, every load comes before any store. So the inner part stores in its
 * last pass over a row, and the outer part after that. No load depends on a total. */
typedef struct Access {
    Buffer *buffer;
    Inst *pointer;
    Inst *index;
    Inst *value; /* what is loaded or stored */
    Part parts;
    bool is_store;
} Access;

/* NULL unless the access is a load that has one. */
static inline Inst *access_guard(const Access *access) {
    return access->is_store ? NULL : load_guard(access->value);
}

/* `result`, a parameter of the body, is `term` combined over the reduced axes. */
typedef struct Reduction {
    Op combine;
    Inst *term;
    Inst *factor; /* in a dot, what the term is multiplied by; otherwise NULL */
    Inst *result;
    Scalar start; /* what a total is before its first term */
} Reduction;

typedef enum KernelKind {
    KERNEL_MAP,    /* independent points */
    KERNEL_REDUCE, /* one pass over each row */
    /* Several passes over each row, since work at a point needs a total of its own row, as softmax
     * needs the greatest element. The reduced axes are the last, and cannot be split. */
    KERNEL_MULTIPASS,
    KERNEL_DOT,     /* the axes are any of a batch, then rows, columns and the reduced depth */
    KERNEL_SCATTER, /* each point stores into an array, at an index that it works out */
    KERNEL_CALL,    /* each point calls a native function, for one part of a row of a routine */
    /* These two have no domain. Their accesses only say which buffers they touch. */
    KERNEL_LOOP,
    KERNEL_EXCHANGE,
} KernelKind;

/* A scheduler may split a kernel in two, as passes/schedule/split_reduction.h explains. */
typedef enum Phase {
    PHASE_WHOLE,
    PHASE_ACCUMULATE, /* the inner part, which reduces a share of the terms to partial results */
    PHASE_FINISH,     /* the outer part, on the combined partial results */
} Phase;

enum { MAX_AXES = FRIT_MAX_RANK + 1, LAST_EPOCH = MAX_NODES };

typedef struct KernelScatter {
    Buffer *array;
    bool adds; /* so tasks can share its updates */
} KernelScatter;

typedef struct KernelCall {
    const Node *routine;
    int64_t starts[2]; /* by operand, the element of a row of its buffer at which it starts */
} KernelCall;

/* A loop over a list of kernels. The body's buffers are views of these: an input is the buffer at
 * its position, an update is the input that it replaces, and any other output is one entry of its
 * history. The body's first input, the number of the step, is for the target to supply. */
typedef struct KernelLoop {
    struct KernelList *body;
    int64_t most_steps;
    /* By position, as in ir/graph/region.h. The first is a further bound on the steps, and the
     * second the condition; each is NULL if there is none. */
    Buffer **inputs;
    Buffer **histories;
    int history_count;
    Buffer *steps; /* receives the number taken; may be NULL */
} KernelLoop;

/* Whether it may take fewer than its most steps. */
static inline bool loop_may_end_early(const KernelLoop *loop) {
    return loop->inputs[LOOP_COUNTER] || loop->inputs[LOOP_RUNNING];
}

/* Whether its steps may run in any order: it has a fixed number, and carries nothing between them.
 */
bool loop_is_parallel(const KernelLoop *loop);

/* Arrays that lie side by side as one message, which the host changes in place. The kernel's nodes
 * are collectives of one kind, with a part each; or one callback, whose parts are its operands and
 * then its results. */
typedef struct KernelExchange {
    Buffer *message;
    BufferVec parts;
    int number;     /* among the program's, once that lists it */
    int64_t offset; /* of the message in the program's workspace, once a back end has planned it */
} KernelExchange;

struct Kernel {
    KernelKind kind;
    union {
        int passes; /* of a multipass kernel */
        KernelScatter scatter;
        KernelCall call;
        KernelLoop *loop;
        KernelExchange *exchange;
    };

    int rank;
    int64_t extents[MAX_AXES]; /* each at least 2 */
    AxisSet reduced;
    AxisSet ordered; /* its points go in order along these, as a scatter's updates must */

    Function *body;
    Inst *axes[MAX_AXES]; /* parameters: the position on each axis */
    VEC(Binding) bindings;
    VEC(Reduction) reductions;
    VEC(Access) accesses;

    /* Of a buffer with versions it reads what the kernels of this epoch and earlier ones wrote. */
    int epoch;

    Phase phase;
    const Kernel *whole; /* that it is a phase of, or NULL */
    Inst *is_first_run;  /* a parameter, if it adds to partial results of its earlier runs */

    /* For reports. */
    NodeVec nodes;       /* all that it computes */
    const Kernel *outer; /* the loop whose body it is in, or NULL */
    int number;          /* its place among the program's kernels, once that lists it */

    /* By instruction id, from kernel_finish. */
    unsigned char *parts; /* the parts that need it */
    AxisSet *varies;      /* the axes that it depends on */
    int *known_after;     /* the passes over a row that must end before it is known */
};

/* A whole graph as kernels. After order_kernels, a buffer's writers come before its readers,
 * unless it has versions. */
typedef struct KernelList {
    Arena *arena;
    bool is_body;       /* of a loop, so that its inputs are not the caller's */
    bool communicates;  /* it has an exchange, or a loop in it has */
    double given_bytes; /* of its inputs and constants */
    KernelVec kernels;
    BufferVec buffers;
    BufferVec of_kind[BUFFER_KIND_COUNT];
} KernelList;

/* A new buffer for the node's value. */
Buffer *buffer_new(KernelList *list, BufferKind kind, const Node *node);
/* A new temporary, which reports will trace to the node. */
Buffer *temporary_new(KernelList *list, const Node *node, Type type);

/* A map with an empty body over `shape`, less its axes of extent 1. `position` receives the
 * body's index for every axis of the shape, and the two sets are in terms of the shape too. */
Kernel *kernel_new(Arena *arena, const int64_t *shape, int rank, AxisSet reduced, AxisSet ordered,
                   Inst **position);
Inst *kernel_load(Kernel *kernel, Buffer *buffer, Inst *index, Inst *guard);
/* Says, before any access to the buffer, that the kernel changes what an earlier one wrote. */
void kernel_modify(Kernel *kernel, Buffer *buffer);
void kernel_store(Kernel *kernel, Part part, Buffer *buffer, Inst *index, Inst *value);
/* Records that a loop or an exchange reads or modifies any part of the buffer. */
void kernel_touch(Kernel *kernel, Buffer *buffer, bool modifies);
/* Records that a call reads or writes all of one of the buffer's `rows` equal stretches. */
void kernel_touch_row(Kernel *kernel, Buffer *buffer, Mode mode, Inst *row, int64_t rows);
/* Makes the kernel a reduction, or a dot if there is a factor. Returns the total. */
Inst *kernel_reduce(Kernel *kernel, Op combine, Inst *term, Inst *factor);
/* Ends building: works out what each value depends on, and finds a multipass kernel to be one. */
void kernel_finish(Kernel *kernel);

/* A finished kernel that copies one buffer to another of its size. */
Kernel *kernel_copy(Arena *arena, Buffer *from, Buffer *to);

/* A scatter's store to its array, or its load from there, which is NULL if it replaces. */
const Access *scatter_access(const Kernel *scatter, bool is_store);

/* The kernel that reports know it by. */
static inline const Kernel *kernel_origin(const Kernel *kernel) {
    return kernel->whole ? kernel->whole : kernel;
}

/* The binding of a parameter of the body that is a pointer. */
const Binding *kernel_binding(const Kernel *kernel, const Inst *pointer);

/* Whether it is a loop or an exchange. A call may end in one, cancelled or failed. */
static inline bool kernel_is_control(const Kernel *kernel) {
    return kernel->kind == KERNEL_LOOP || kernel->kind == KERNEL_EXCHANGE;
}

static inline int kernel_passes(const Kernel *kernel) {
    return kernel->kind == KERNEL_MULTIPASS ? kernel->passes : 1;
}

/* The checks whose flags it stores. */
int kernel_check_count(const Kernel *kernel);

/* The axes of a dot's domain. */
static inline int row_axis(const Kernel *dot) {
    return dot->rank - 3;
}

static inline int column_axis(const Kernel *dot) {
    return dot->rank - 2;
}

static inline int depth_axis(const Kernel *dot) {
    return dot->rank - 1;
}

static inline bool is_in_workspace(const Buffer *buffer) {
    return buffer->kind > BUFFER_CONSTANT;
}

/* Of any other buffer: its place in the table of pointers that a call passes. */
int table_position(const KernelList *list, const Buffer *buffer);

/* The buffer that owns this one's memory. */
static inline const Buffer *buffer_whole(const Buffer *buffer) {
    return buffer->whole ? buffer->whole : buffer;
}

/* The pass over a row, from 0, that takes the reduction's terms. */
static inline int kernel_pass_of(const Kernel *kernel, const Reduction *reduction) {
    return kernel->known_after[reduction->term->id];
}

/* Whether the value is a total, or is worked out from totals once for each row. */
static inline bool kernel_follows_totals(const Kernel *kernel, const Inst *value) {
    return kernel->known_after[value->id] && !(kernel->varies[value->id] & kernel->reduced);
}

/* The number of points on a set of axes. */
int64_t kernel_points(const Kernel *kernel, AxisSet axes);

/* The row-major offset, built in `f`, of a position among the points on a set of axes. */
Inst *kernel_offset(const Kernel *kernel, Function *f, Inst *const *position, AxisSet axes);

/* In the units of the op table. A load and two simple ops are cheap: they cost no more than it
 * would to store the value and load it back. */
enum { LOAD_COST = 2, CHEAP = LOAD_COST + 2 };

/* The arithmetic that one point of these parts costs, in the units of the op table. */
int kernel_cost(const Kernel *kernel, Part parts);

/* Whether `index` is linear along the axis, with `stride` set if so. */
bool kernel_stride(const Kernel *kernel, const Inst *index, int axis, int64_t *stride);

/* Whether `axis` and the next can be walked as one, because the body cannot tell. */
bool kernel_axes_merge(const Kernel *kernel, int axis);

/* The float operations of one run, and the bytes that it reads and writes if a cache serves every
 * repeat. A loop has neither. */
double kernel_flops(const Kernel *kernel);
double kernel_bytes(const Kernel *kernel);
double kernel_access_bytes(const Kernel *kernel, const Access *access);
/* The bytes that it reads, or else writes, of one buffer. That is all of the buffer for a loop, for
 * partial results, and for one that the kernel has no access to. */
double kernel_bytes_of(const Kernel *kernel, const Buffer *buffer, bool written);

frit_status kernels_verify(const KernelList *list);
void kernels_print(Text *text, const KernelList *list);
/* As frit_kernel_info has it. */
const char *kernel_kind_name(KernelKind kind);
/* "dot [64, 10] over [784]: add, max" */
void kernel_print_summary(Text *text, const Kernel *kernel);

#endif
