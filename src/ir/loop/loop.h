/* The loop IR: functions of nested loops over scalars and short vectors, in SSA form.
 *
 * The builder numbers values, and places each pure instruction in the outermost loop that has its
 * operands, so code is free of repeated and invariant work as it is made, and emitters only
 * translate. Builders allocate inside an arena_run and never return NULL. */
#ifndef FRIT_IR_LOOP_LOOP_H
#define FRIT_IR_LOOP_LOOP_H

#include "base/digest.h"
#include "base/hash.h"
#include "base/text.h"
#include "ir/op.h"

typedef struct Inst Inst;
typedef struct Function Function;
typedef VEC(Inst *) InstVec;

/* Operands are listed first, then what `number` holds. Where an instruction has vector operands
 * they have its number of lanes, and a scalar operand stands for the same value in every lane. */
typedef enum InstKind {
    /* Leaves, which are in no block's list. */
    INST_CONSTANT,  /* number: a Scalar */
    INST_PARAMETER, /* number: its position */
    INST_COUNTER,   /* the int64 that a `for` steps */
    INST_LANE,      /* the int64 vector 0, 1, 2, ... */

    /* Index arithmetic, in int64, which never overflows. ir/loop/index.h builds these. */
    INST_AFFINE,    /* number + the sum of coefficients[i] * operands[i] */
    INST_QUOTIENT,  /* x, which is not negative; number: a positive divisor */
    INST_REMAINDER, /* the same */

    /* Arithmetic. */
    INST_APPLY, /* the elementwise `op`; a call, if op_is_in_libm */
    INST_FMA,   /* a, b, c: a * b + c, in one rounding where the target can; integers too */
    /* The same, where the bits of each float32 of a and b are two bfloat16: both products are
     * added. It may flush subnormals. */
    INST_PAIR_FMA,
    INST_PATCH, /* rare, usual, operands: libm's `op` in lanes where `rare`, else `usual` */
    INST_FOLD,  /* a vector: its lanes combined by `op`, as a fixed tree */
    /* a, b, of a power of two of lanes: a0, b0, a1, b1, ... from their first halves if `number` is
     * 0, and from their second halves if it is 1. */
    INST_INTERLEAVE,
    /* a vector: its lanes from `number` on; any past its end have no value. A GPU takes one. */
    INST_EXTRACT,

    /* Memory. An access is to element `index + number` of an array of the instruction's type,
     * aligned as one element. With a scalar index the lanes are consecutive elements; with a
     * vector index each lane has its own. A bool is a byte, stored as 0 or 1, true unless 0. */
    INST_LOAD,     /* pointer, index[, guard]: lanes with a false guard read nothing and give 0 */
    INST_STORE,    /* pointer, index, value; it has the type of what is stored */
    INST_PREFETCH, /* pointer, index: a hint, harmless anywhere; for writing, unless `read_only` */
    INST_ARRAY,    /* a pointer to stack memory, aligned as a cache line; number: its bytes */
    INST_SLOT,     /* table: the pointer at position `number` in a table of pointers */
    INST_OFFSET,   /* pointer, bytes: another pointer, which may lie outside the array */

    /* Registers that loops may change. */
    INST_VARIABLE, /* it has the type of its contents */
    INST_GET,      /* variable */
    INST_SET,      /* variable, value */

    /* Control. */
    /* begin, end, step: runs `body` while `counter` is below end; the step is positive.
     * number: how many times a GPU unrolls it */
    INST_FOR,
    INST_IF,   /* a scalar bool: runs `body` if it is true */
    INST_CALL, /* arguments: calls `callee`, and has the int64 that it returns */
    /* context: calls the hook `int64_t (*)(void *context, int64_t number)` that is the context's
     * first field, and has its result. number: a SyncKind. */
    INST_SYNC,
    INST_RETURN, /* an int64; last in its block. A function that runs off its end returns 0. */

    /* On a GPU, where every thread runs the function. All the threads of a block must reach a
     * barrier, and all those of a warp a shuffle or a vote. */
    INST_BLOCK_INDEX,  /* this block's number in the launch */
    INST_BLOCK_COUNT,  /* the blocks of the launch */
    INST_THREAD_INDEX, /* this thread's number in its block */
    INST_SHARED,       /* a pointer to memory that the block shares; number: its bytes */
    INST_BARRIER,      /* waits for the block, and shows it this thread's stores */
    INST_GRID_BARRIER, /* the same for all the blocks, which must be running at once */
    INST_SHUFFLE,      /* x: the x of the thread whose number differs by the bits of `number` */
    INST_VOTE,         /* a scalar bool: the uint32 with a bit for each thread of the warp */
    INST_COUNT_BITS,   /* a uint32: how many of its bits are set */
    INST_AWAIT_LAUNCH, /* waits until the kernel before has ended, and its stores show */
    INST_KIND_COUNT
} InstKind;

typedef struct InstInfo {
    const char *name; /* NULL for a leaf or an INST_APPLY */
    bool has_effect;  /* it is kept even if nothing uses it */
    bool is_void;     /* it has no result */
} InstInfo;

extern const InstInfo inst_table[INST_KIND_COUNT];

typedef struct Block {
    InstVec insts;
    struct Block *parent;
    int depth;
    bool conditional; /* the body of an `if`: nothing is hoisted out of it */
    bool closed;
} Block;

/* The least and greatest value that an int64 can have. */
typedef struct Range {
    int64_t low, high;
} Range;

/* A CPU's code is cached by module_digest, which must cover every field that its emitter reads. */
struct Inst {
    InstKind kind;
    int id; /* below the function's inst_count; greater than that of any operand */
    frit_dtype dtype;
    int lanes; /* 1 for a scalar; any count up to MAX_LANES */
    bool is_pointer;
    bool read_only; /* of a pointer: loads through it may be merged and hoisted */
    int alignment;  /* in bytes, of a pointer or of an access's first lane; 0 if unknown */
    Op op;
    int64_t number;
    int operand_count;
    Inst **operands;
    const int64_t *coefficients;
    Range range;  /* of a pointer: the elements that are there, as a hint */
    Block *block; /* where it is defined */
    Block *body;
    Inst *counter;
    Function *callee;
};

enum { MAX_LANES = 64, WARP_THREADS = 32, SHARED_ALIGNMENT = 16 };

struct Function {
    Arena *arena;
    const char *name; /* its symbol; NULL until it is added to a module */
    InstVec parameters;
    Block body;
    int inst_count;
    int size;          /* the instructions that module_add left, and those inlined since */
    int call_count;    /* the places that call it, from module_choose_inlined */
    bool is_inlined;   /* on a CPU, its code stands in each caller, and it has no symbol */
    bool is_external;  /* it is in no module, and has only a name and parameters */
    int block_threads; /* of a function that a GPU launches; 0 for any other */
    bool is_outlined;  /* on a GPU, its callers share one copy of it */
    /* The builder's state. */
    Block *current;
    InstVec open; /* the loops and conditionals being built */
    HashSet values;
};

/* Functions, each after those that it calls. */
typedef struct Module {
    VEC(Function *) functions;
    HashSet unique;
} Module;

Function *function_new(Arena *arena);

/* Finishes a function: drops its unused instructions, names it and adds it to the module. If the
 * module has an equal function already, that one is returned instead. */
Function *module_add(Module *module, Function *function);

/* For a CPU's module, once it is complete. What it chooses has no call and no return. */
void module_choose_inlined(Module *module);

Inst *loop_pointer_parameter(Function *f, bool read_only);
Inst *loop_index_parameter(Function *f, Range range);
/* A scalar of any type and value. */
Inst *loop_parameter(Function *f, frit_dtype dtype);

Inst *loop_constant(Function *f, frit_dtype dtype, Scalar value);
/* `dtype` is a float type, or holds `value` exactly. */
Inst *loop_number(Function *f, frit_dtype dtype, double value);

/* An elementwise op on op_table[op].operand_count operands; `dtype` is that of the result. */
Inst *loop_apply(Function *f, Op op, frit_dtype dtype, Inst *const *operands);
Inst *loop_unary(Function *f, Op op, Inst *x);
Inst *loop_binary(Function *f, Op op, Inst *a, Inst *b);
Inst *loop_select(Function *f, Inst *condition, Inst *if_true, Inst *if_false);
Inst *loop_cast(Function *f, Inst *x, frit_dtype dtype);
Inst *loop_bitcast(Function *f, Inst *x, frit_dtype dtype);
Inst *loop_fma(Function *f, Inst *a, Inst *b, Inst *c);
Inst *loop_pair_fma(Function *f, Inst *a, Inst *b, Inst *c);
Inst *loop_patch(Function *f, Op op, Inst *rare, Inst *usual, Inst *const *operands);
Inst *loop_fold(Function *f, Op combine, Inst *vector);
Inst *loop_interleave(Function *f, Inst *a, Inst *b, int lanes, bool second_halves);
Inst *loop_extract(Function *f, Inst *vector, int first, int lanes);

/* These have the lanes of `index` (and of `guard`, which may be NULL). They find out whether the
 * lanes are consecutive. */
Inst *loop_load(Function *f, frit_dtype dtype, Inst *pointer, Inst *index, Inst *guard);
void loop_store(Function *f, Inst *pointer, Inst *index, Inst *value);
void loop_prefetch(Function *f, frit_dtype dtype, Inst *pointer, Inst *index, bool read_only);

/* Whether it is a `pow` whose exponent is a constant whole or half number, of a size up to 256, for
 * which a few products serve. If so, sets `exponent`. */
bool is_short_power(const Inst *inst, double *exponent);

/* As in op.def, for an INST_APPLY. */
int inst_cost(const Inst *inst);

/* NULL unless the instruction is a load that has one. */
static inline Inst *load_guard(const Inst *inst) {
    return inst->kind == INST_LOAD && inst->operand_count > 2 ? inst->operands[2] : NULL;
}

Inst *loop_array(Function *f, int64_t bytes);
Inst *loop_slot(Function *f, Inst *table, int position);
Inst *loop_offset(Function *f, Inst *pointer, Inst *bytes);

/* A variable of `lanes` lanes, set to `initial`. */
Inst *loop_variable(Function *f, Inst *initial, int lanes);
Inst *loop_get(Function *f, Inst *variable);
void loop_set(Function *f, Inst *variable, Inst *value);

/* Each opens a block that loop_end closes. loop_for returns the counter. */
Inst *loop_for(Function *f, Inst *begin, Inst *end, Inst *step);
void loop_if(Function *f, Inst *condition);
void loop_end(Function *f);
/* Of the loop that was opened last. */
void loop_unroll(Function *f, int times);
/* A bound, from the ranges of the loop's operands. */
double loop_most_trips(const Inst *loop);

Inst *loop_call(Function *f, Function *callee, Inst *const *arguments);
Inst *loop_sync(Function *f, Inst *context, int64_t number);
void loop_return(Function *f, Inst *value);

Inst *loop_block_index(Function *f, int64_t blocks);
Inst *loop_block_count(Function *f, int64_t most);
Inst *loop_thread_index(Function *f);
Inst *loop_shared(Function *f, int64_t bytes);
void loop_barrier(Function *f);
void loop_grid_barrier(Function *f);
Inst *loop_shuffle(Function *f, Inst *x, int bits);
Inst *loop_vote(Function *f, Inst *condition);
Inst *loop_count_bits(Function *f, Inst *bits);
void loop_await_launch(Function *f);

/* The value like `pattern`, which has no effect: one already in scope, or else a new one. */
Inst *loop_value(Function *f, const Inst *pattern);

/* Whether two instructions are alike but for their operands; and a hash that covers those too. */
bool inst_same_operation(const Inst *a, const Inst *b);
uint64_t inst_hash(const Inst *inst);

void module_digest(Digester *digester, const Module *module);
frit_status module_verify(const Module *module);
/* As an operand: "%7", or a constant's value. */
void inst_print_name(Text *text, const Inst *inst);
void function_print(Text *text, const Function *function);
void module_print(Text *text, const Module *module);

#endif
