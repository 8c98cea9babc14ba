/* A running thread and its block, as instructions see them. */
#ifndef FRIT_TESTS_STANDIN_THREAD_H
#define FRIT_TESTS_STANDIN_THREAD_H

#include "ptx/ptx.h"

enum { MAX_THREADS = 1024, MAX_CALL_DEPTH = 8, CACHED_SPANS = 64 };

/* The values of the race detector's clock at which a block did things. */
typedef struct History {
    uint64_t start, barrier, fence, warp_barriers[MAX_THREADS / WARP];
    uint64_t poll; /* a volatile read of global memory */
    uint64_t
        acquired; /* an atomic, or a poll that a fence has followed; 0 if there has been none */
    int turn;     /* its latest, in the detector's list */
} History;

typedef struct Block {
    const Launch *launch;
    uint32_t number;
    unsigned index[3];
    Thread *threads;
    int thread_count;
    char *shared; /* offset 0 of the shared variables; dynamic memory follows them */
    History history;
    Span spans[2][CACHED_SPANS]; /* to read and to write, by a hash of the instruction */
    bool failed, has_ended;
} Block;

/* In a cooperative launch, a thread that has polled memory rests until its block's next turn. */
typedef enum ThreadState {
    UNBORN,
    RUNNING,
    HAS_POLLED,
    AWAITS_WARP,
    AWAITS_BLOCK,
    EXITED
} ThreadState;

/* Completes an instruction that `count` threads have all reached. */
typedef void (*Rendezvous)(Thread *const *threads, int count);

struct Thread {
    uint64_t *registers; /* only the bits that an instruction's type covers mean anything */
    const Instruction *next;
    ThreadState state;
    int number; /* within the block */
    Block *block;
    char *locals;
    bool carry;
    bool has_awaited_launch;
    const Instruction *current;
    Rendezvous rendezvous; /* while it waits */
    uint32_t warp_mask;
    int call_depth;
    const Instruction *calls[MAX_CALL_DEPTH];
};

/* Reports a fault at the current instruction, and ends the launch. */
void thread_fault(Thread *thread, const char *format, ...) __attribute__((format(printf, 2, 3)));

typedef struct Opcode {
    const char *name;
    int kinds;    /* a mask, or 0 if it has no type */
    int operands; /* with those in braces as one; -1 if it varies */
    uint32_t modifiers;
    Execute execute;
    uint8_t variant;
} Opcode;

/* Each ends with a row of zeros. */
extern const Opcode integer_opcodes[], float_opcodes[], memory_opcodes[], control_opcodes[];

/* The variant of a comparison: the outcomes for which it is true. */
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

/* Copies between two local variables of one size, given their addresses. */
void copy_variable(Thread *thread, uint64_t to, uint64_t from);

static inline uint64_t get(const Thread *thread, const Instruction *instruction, int position) {
    const Operand *operand = &instruction->operands[position];
    return thread->registers[operand->slot] + operand->constant;
}

static inline void put(Thread *thread, const Instruction *instruction, int position,
                       uint64_t value) {
    thread->registers[instruction->operands[position].slot] = value;
}

/* The low bits of `value`, extended as the type asks. */
static inline uint64_t extend(DataType type, uint64_t value) {
    int spare = 64 - type.bits;
    return type.kind == SIGNED ? (uint64_t)((int64_t)(value << spare) >> spare)
                               : value << spare >> spare;
}

static inline uint64_t get_integer(const Thread *thread, const Instruction *instruction,
                                   int position) {
    return extend(instruction->source_type, get(thread, instruction, position));
}

static inline bool integer_less(DataType type, uint64_t a, uint64_t b) {
    return type.kind == SIGNED ? (int64_t)a < (int64_t)b : a < b;
}

/* The sum of two floats, given and returned as bits, as an atomic addition forms it. */
uint64_t add_float_bits(DataType type, uint64_t a, uint64_t b);

#endif
