/* frit_tasks: measures what each thread of a team would do between barriers, on one core.
 *
 * It compiles a graph for the team, and runs each thread as a coroutine, up to its next barrier and
 * then the next thread. So the team may be larger than the machine. bench/cores.py simulates a
 * schedule from the times. */
#include "base/system/clock.h"
#include "runtime/program.h"

#include <frit/frit.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

enum { STACK_BYTES = 1 << 20, FIRST_ARGUMENT = 4 };

typedef struct Coroutine {
    CallContext context;
    ucontext_t registers;
    char *stack;
    int64_t start, end; /* of its latest turn, in nanoseconds */
} Coroutine;

static struct {
    Launch code;
    void *const *table;
    void *workspace;
    int64_t result;
    bool has_ended;
    ucontext_t scheduler;
    Coroutine *threads;
    int64_t *times; /* of each turn, by stage and then thread: the least of all calls */
    int64_t turns;
} team;

static void require(bool succeeded, const char *message) {
    if (succeeded)
        return;
    fprintf(stderr, "frit_tasks: %s\n", message ? message : frit_last_error());
    exit(EXIT_FAILURE);
}

static void *resized(void *memory, size_t bytes) {
    void *moved = realloc(memory, bytes);
    require(moved, "out of memory");
    return moved;
}

static int64_t yield_at_barrier(CallContext *context, int64_t kind) {
    Coroutine *self = (Coroutine *)context;
    if (kind == SYNC_POLL)
        return ENTRY_DONE;
    self->end = clock_nanoseconds();
    swapcontext(&self->registers, &team.scheduler);
    self->start = clock_nanoseconds();
    return ENTRY_DONE;
}

static void run_thread(int thread) {
    Coroutine *self = &team.threads[thread];
    self->start = clock_nanoseconds();
    team.result =
        team.code.entry(team.table, team.workspace, &self->context, thread, team.code.threads);
    self->end = clock_nanoseconds();
    team.has_ended = true;
}

static void begin_thread(int thread) {
    Coroutine *self = &team.threads[thread];
    getcontext(&self->registers);
    self->registers.uc_stack = (stack_t){.ss_sp = self->stack, .ss_size = STACK_BYTES};
    self->registers.uc_link = &team.scheduler;
    makecontext(&self->registers, (void (*)(void))run_thread, 1, thread);
}

static void record(int64_t turn, int64_t time) {
    if (turn == team.turns) {
        team.times = resized(team.times, (size_t)++team.turns * sizeof *team.times);
        team.times[turn] = time;
    }
    if (time < team.times[turn])
        team.times[turn] = time;
}

/* Stands in for the program's entry. All threads pass the same barriers, so they end together. */
static int64_t take_turns(void *const *table, void *workspace, CallContext *context, int64_t thread,
                          int64_t threads) {
    (void)context, (void)thread, (void)threads;
    team.table = table;
    team.workspace = workspace;
    team.has_ended = false;
    for (int i = 0; i < team.code.threads; i++)
        begin_thread(i);
    for (int64_t turn = 0; !team.has_ended || turn % team.code.threads; turn++) {
        Coroutine *next = &team.threads[turn % team.code.threads];
        swapcontext(&team.scheduler, &next->registers);
        record(turn, next->end - next->start);
    }
    return team.result;
}

static Program *compile(const char *path, int threads) {
    require(!frit_set_threads(threads), NULL);
    frit_graph *graph = frit_graph_load(path);
    Program *program = graph ? frit_compile(graph, NULL) : NULL;
    require(program, NULL);
    frit_graph_free(graph);
    team.code = program->executable.launch;
    program->executable.launch =
        (Launch){.entry = take_turns, .threads = 1, .flush_subnormals = team.code.flush_subnormals};
    team.threads = resized(NULL, (size_t)team.code.threads * sizeof *team.threads);
    for (int i = 0; i < team.code.threads; i++)
        team.threads[i] =
            (Coroutine){.context.sync = yield_at_barrier, .stack = resized(NULL, STACK_BYTES)};
    return program;
}

/* Shared storage is copied on write, so every call starts from the same values. */
static void call(const Program *program, frit_buffer *const *arguments, int count) {
    int handle_count = count + program->result_count;
    frit_buffer **handles = resized(NULL, (size_t)handle_count * sizeof(frit_buffer *));
    for (int i = 0; i < count; i++)
        handles[i] = frit_buffer_share(arguments[i]);
    require(!frit_program_run(program, handles, count, handles + count, program->result_count),
            NULL);
    for (int i = 0; i < handle_count; i++)
        frit_buffer_free(handles[i]);
    free((void *)handles);
}

/* Prints the program's report, and then a line of JSON with the nanoseconds of every turn. */
int main(int argc, char **argv) {
    require(argc >= FIRST_ARGUMENT, "usage: frit_tasks GRAPH.frit THREADS CALLS [ARGUMENT.npy]...");
    Program *program = compile(argv[1], (int)strtol(argv[2], NULL, 10));
    int count = argc - FIRST_ARGUMENT;
    frit_buffer **arguments = resized(NULL, (size_t)argc * sizeof(frit_buffer *));
    for (int i = 0; i < count; i++)
        require((arguments[i] = frit_buffer_load(argv[FIRST_ARGUMENT + i])), NULL);
    for (int64_t calls = strtol(argv[3], NULL, 10); calls > 0; calls--)
        call(program, arguments, count);
    printf("%s{\"team\": %d, \"turns\": [", program->report, team.code.threads);
    for (int64_t turn = 0; turn < team.turns; turn++)
        printf("%s%" PRId64, turn ? ", " : "", team.times[turn]);
    printf("]}\n");
    for (int i = 0; i < count; i++)
        frit_buffer_free(arguments[i]);
    free((void *)arguments);
    frit_program_free(program);
    return EXIT_SUCCESS;
}
