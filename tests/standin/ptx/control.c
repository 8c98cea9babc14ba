/* Branches and calls, and the instructions at which threads meet: barriers, shuffles and votes. */
#include "ptx/races.h"

enum { SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_XOR, SHUFFLE_INDEX };
enum { NO_VOTE, ALL, ANY, BALLOT, TALLY };

static const Module *module_of(const Thread *thread) {
    return thread->block->launch->module;
}

static void branch(Thread *thread, const Instruction *in) {
    thread->next = &module_of(thread)->code.items[in->operands[0].constant];
}

static const Function *callee_of(const Thread *thread, const Instruction *call) {
    return &module_of(thread)->functions.items[call->operands[0].constant];
}

static uint64_t parameter_address(const Function *function, int position) {
    return (uint64_t)(function->first_parameter + position + 1) << WINDOW_BITS;
}

static uint64_t passed_variable(const Thread *thread, const Instruction *call, int position) {
    return module_of(thread)->passed.items[call->operands[1].constant + (uint64_t)position];
}

static void call(Thread *thread, const Instruction *in) {
    const Function *callee = callee_of(thread, in);
    bool recurses = thread->call_depth == MAX_CALL_DEPTH;
    for (int i = 0; i < thread->call_depth; i++)
        recurses |= callee_of(thread, thread->calls[i]) == callee;
    if (recurses) {
        thread_fault(thread, "calls recurse or nest too deeply");
        return;
    }
    for (int i = callee->has_result; i < callee->parameter_count; i++)
        copy_variable(thread, parameter_address(callee, i), passed_variable(thread, in, i));
    thread->calls[thread->call_depth++] = in;
    thread->next = &module_of(thread)->code.items[callee->start];
}

static void leave(Thread *thread, const Instruction *in) {
    (void)in;
    thread->state = EXITED;
}

static void give_back(Thread *thread, const Instruction *in) {
    if (!thread->call_depth) {
        leave(thread, in);
        return;
    }
    const Instruction *caller = thread->calls[--thread->call_depth];
    const Function *callee = callee_of(thread, caller);
    if (callee->has_result)
        copy_variable(thread, passed_variable(thread, caller, 0), parameter_address(callee, 0));
    thread->next = caller + 1;
}

static void trap(Thread *thread, const Instruction *in) {
    (void)in;
    thread_fault(thread, "the kernel traps");
}

/* Gives every thread the outcome of a vote on the predicate at `position`. */
static void count_votes(Thread *const *threads, int count, int position) {
    const Instruction *in = threads[0]->current;
    uint64_t outcomes[TALLY + 1] = {0};
    for (int i = 0; i < count; i++) {
        uint64_t vote = get(threads[i], in, position) & 1;
        outcomes[BALLOT] |= vote << threads[i]->number % WARP;
        outcomes[TALLY] += vote;
    }
    outcomes[ALL] = outcomes[TALLY] == (uint64_t)count;
    outcomes[ANY] = outcomes[TALLY] != 0;
    for (int i = 0; i < count; i++)
        put(threads[i], in, 0, outcomes[in->variant]);
}

static void meet_block(Thread *const *threads, int count) {
    threads[0]->block->history.barrier = races_tick();
    if (threads[0]->current->variant != NO_VOTE)
        count_votes(threads, count, 2);
}

static void await_block(Thread *thread, const Instruction *in) {
    (void)in;
    thread->state = AWAITS_BLOCK;
    thread->rendezvous = meet_block;
}

/* The mask is the last operand of every instruction at which a warp meets. */
static void await_warp(Thread *thread, const Instruction *in, Rendezvous rendezvous) {
    thread->state = AWAITS_WARP;
    thread->rendezvous = rendezvous;
    thread->warp_mask = (uint32_t)get(thread, in, in->operand_count - 1);
    if (!(thread->warp_mask >> thread->number % WARP & 1))
        thread_fault(thread, "the mask 0x%08x leaves out the thread itself", thread->warp_mask);
}

static void meet_warp(Thread *const *threads, int count) {
    (void)count;
    threads[0]->block->history.warp_barriers[threads[0]->number / WARP] = races_tick();
}

static void warp_barrier(Thread *thread, const Instruction *in) {
    await_warp(thread, in, meet_warp);
}

static void meet_vote(Thread *const *threads, int count) {
    count_votes(threads, count, 1);
}

static void vote(Thread *thread, const Instruction *in) {
    await_warp(thread, in, meet_vote);
}

/* The lane that a thread reads, or -1 if that is outside its segment of the warp. */
static int source_lane(const Thread *thread, const Instruction *in) {
    int lane = thread->number % WARP;
    int distance = (int)(get(thread, in, 3) % WARP);
    int segment = (int)(get(thread, in, 4) >> 8) & (WARP - 1);
    int limit = (lane & segment) | ((int)(get(thread, in, 4) % WARP) & ~segment);
    if (in->variant == SHUFFLE_UP)
        return lane - distance >= limit ? lane - distance : -1;
    int source = in->variant == SHUFFLE_DOWN  ? lane + distance
                 : in->variant == SHUFFLE_XOR ? lane ^ distance
                                              : (lane & segment) | (distance & ~segment);
    return source <= limit ? source : -1;
}

/* A lane that takes no part gives poison. */
static void meet_shuffle(Thread *const *threads, int count) {
    const Instruction *in = threads[0]->current;
    uint64_t values[WARP];
    for (int lane = 0; lane < WARP; lane++)
        values[lane] = UINT64_MAX;
    for (int i = 0; i < count; i++)
        values[threads[i]->number % WARP] = get(threads[i], in, 2);
    for (int i = 0; i < count; i++) {
        int source = source_lane(threads[i], in);
        put(threads[i], in, 0, values[source < 0 ? threads[i]->number % WARP : source]);
        put(threads[i], in, 1, source >= 0);
    }
}

static void shuffle(Thread *thread, const Instruction *in) {
    await_warp(thread, in, meet_shuffle);
}

/* Kernels run one at a time here, so this only allows what follows. */
static void await_launch(Thread *thread, const Instruction *in) {
    (void)in;
    thread->has_awaited_launch = true;
}

/* clang-format off */
const Opcode control_opcodes[] = {
    {"bra",              0,         0, HINT, branch, 0},
    {"call",             0,        -1, HINT, call, 0},
    {"ret",              0,         0, HINT, give_back, 0},
    {"exit",             0,         0, 0,    leave, 0},
    {"trap",             0,         0, 0,    trap, 0},
    {"bar.sync",         0,         1, HINT, await_block, NO_VOTE},
    {"barrier.sync",     0,         1, HINT, await_block, NO_VOTE},
    {"bar.red.and",      PREDICATE, 3, HINT, await_block, ALL},
    {"bar.red.or",       PREDICATE, 3, HINT, await_block, ANY},
    {"bar.red.popc",     UNSIGNED,  3, HINT, await_block, TALLY},
    {"bar.warp.sync",    0,         1, 0,    warp_barrier, 0},
    {"vote.sync.all",    PREDICATE, 3, 0,    vote, ALL},
    {"vote.sync.any",    PREDICATE, 3, 0,    vote, ANY},
    {"vote.sync.ballot", BITS,      3, 0,    vote, BALLOT},
    {"shfl.sync.up",     BITS,      6, 0,    shuffle, SHUFFLE_UP},
    {"shfl.sync.down",   BITS,      6, 0,    shuffle, SHUFFLE_DOWN},
    {"shfl.sync.bfly",   BITS,      6, 0,    shuffle, SHUFFLE_XOR},
    {"shfl.sync.idx",    BITS,      6, 0,    shuffle, SHUFFLE_INDEX},
    {"griddepcontrol.wait", 0,      0, 0,    await_launch, 0},
    {0},
};
/* clang-format on */
