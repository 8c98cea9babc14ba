/* A module of PTX, decoded for the interpreter, and the launch of one of its kernels.
 *
 * Calls may not recurse, so every register and variable has a fixed place. Those of a kernel count
 * up from zero. Those that any kernel may use, such as a device function's, count down. */
#ifndef FRIT_TESTS_STANDIN_PTX_H
#define FRIT_TESTS_STANDIN_PTX_H

#include "common.h"

/* A piece of the module's text. */
typedef struct Word {
    const char *chars;
    int length;
} Word;

typedef enum Kind {
    PREDICATE = 1,
    BITS = 2,
    UNSIGNED = 4,
    SIGNED = 8,
    FLOAT = 16,
    HALF = 32, /* float16, which only conversions take */
    INTEGER = UNSIGNED | SIGNED,
} Kind;

typedef struct DataType {
    uint8_t kind;
    uint8_t bits;
} DataType;

/* The optional words of a mnemonic. */
typedef enum Modifier {
    NEAREST = 1 << 0,
    TO_ZERO = 1 << 1,
    DOWN = 1 << 2,
    UP = 1 << 3,
    TO_INTEGER = 1 << 4,
    FLUSH = 1 << 5,
    SATURATE = 1 << 6,
    APPROXIMATE = 1 << 7,
    CARRY_OUT = 1 << 8,
    KEEP_NAN = 1 << 9,
    GLOBAL = 1 << 10,
    SHARED = 1 << 11,
    LOCAL = 1 << 12,
    PARAMETER = 1 << 13,
    VECTOR = 1 << 14,
    READ_ONLY = 1 << 15, /* through the cache that does not see writes */
    COHERENT = 1 << 16,  /* volatile, or part of the memory model: never a race */
    RELEASE = 1 << 17,
    HINT = 1 << 18, /* changes nothing here */
    DIRECTED = TO_ZERO | DOWN | UP,
    ROUNDING = NEAREST | DIRECTED,
    SPACE = GLOBAL | SHARED | LOCAL | PARAMETER,
} Modifier;

/* The registers that every thread has. The four coordinates take three each. */
enum {
    ZERO_REGISTER,
    SINK_REGISTER,
    LANE_REGISTER,
    THREAD_INDEX,
    BLOCK_SIZE = THREAD_INDEX + 3,
    BLOCK_INDEX = BLOCK_SIZE + 3,
    GRID_SIZE = BLOCK_INDEX + 3,
    FIXED_REGISTERS = GRID_SIZE + 3,
};

/* A register plus a constant, which covers registers, immediates, addresses and, as only the low
 * bit of a predicate counts, negated predicates. */
typedef struct Operand {
    int64_t slot;
    uint64_t constant;
} Operand;

typedef struct Thread Thread;
typedef struct Instruction Instruction;
typedef void (*Execute)(Thread *thread, const Instruction *instruction);

enum { MAX_OPERANDS = 10, WARP = 32 };

struct Instruction {
    Execute execute;
    DataType type, source_type; /* the first and last types in the mnemonic */
    uint8_t variant;            /* which of the opcodes that share `execute` */
    uint8_t lanes;              /* of the operand in braces, or 1 */
    uint8_t operand_count;
    uint32_t modifiers;
    Operand guard;
    Operand operands[MAX_OPERANDS]; /* in the order written, with braces flattened */
    Word text;
};

/* A variable in shared, local or parameter space. Each lies alone in a window of addresses, so
 * that an overrun cannot reach its neighbour. */
typedef struct Variable {
    Word name;
    Modifier space; /* LOCAL for the parameters of a call */
    int64_t offset;
    uint64_t bytes, alignment;
    bool dynamic; /* shared memory whose size the launch gives */
} Variable;

enum { WINDOW_BITS = 18 };
typedef LIST(Variable) VariableList;

/* How much a kernel has of its own, or all kernels have in common. */
typedef struct Extent {
    int64_t registers, local_bytes, shared_bytes;
} Extent;

typedef struct Function {
    Word name;
    bool is_kernel, has_result;
    int start;                            /* its first instruction, or -1 until it is defined */
    int first_parameter, parameter_count; /* in `privates`; a result comes first */
    uint64_t parameter_bytes;
    int64_t max_threads; /* 0 without launch bounds */
    Extent extent;
} Function;

typedef struct Module {
    char *text;
    LIST(Instruction) code;
    LIST(Function) functions;
    VariableList shareds, privates;
    LIST(uint64_t) passed; /* for each call, the variables of its result and arguments */
    LIST(char) data;       /* the first contents of the global and constant variables */
    Extent common;
} Module;

/* Reports a fault and returns NULL for anything it does not know. `data` is to lie at
 * `data_address`. */
Module *module_parse(const char *text, uint64_t data_address);
void module_free(Module *module);

typedef struct Launch {
    const Module *module;
    const Function *kernel;
    int device;
    unsigned grid[3], block[3];
    uint64_t dynamic_shared_bytes;
    char *parameters;
    bool is_cooperative; /* its blocks run at once, and so may wait for each other */
    bool starts_early;   /* the kernel before it may not have ended until it waits for that */
} Launch;

/* Runs every thread, or reports a fault and returns false. */
bool launch_run(const Launch *launch);

/* A run of device addresses that all allow an access. */
typedef struct Span {
    uint64_t start, bytes;
    char *host;
} Span;

/* The driver supplies this. Returns NULL, or else why the device may not touch the address. */
const char *find_span(int device, uint64_t address, bool write, Span *span);

#endif
