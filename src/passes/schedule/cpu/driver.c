/* The code between the kernels: a function for each band, which walks its tasks and tiles; one for
 * each loop; and an entry point that calls the bands with barriers between the stages. Each returns
 * zero to go on, or else what the entry is to return. */
#include "base/integer.h"
#include "base/sync_kind.h"
#include "ir/graph/region.h"
#include "passes/schedule/cpu/frame.h"
#include "passes/schedule/cpu/lower.h"
#include "passes/schedule/workspace.h"

/* Where a band's function is in its loops. */
typedef struct Tile {
    Inst *number; /* of the task, in the band */
    Inst *task;   /* the same among those that share the rows of its piece */
    Inst *begin, *end, *is_first;
} Tile;

static Function *stages_function(const Schedule *schedule);

/* Kernels index a buffer as if it were whole. So the pointer to a private one, which holds only the
 * tile's rows, is moved back to where row 0 would be. Partial results are indexed as one share. */
static Inst *tile_pointer(const Frame *frame, const Buffer *buffer, const Step *step,
                          const Tile *tile) {
    Function *f = frame->f;
    Inst *pointer = buffer_pointer(frame, frame->schedule, buffer);
    if (buffer->share_bytes && step->kernel->phase == PHASE_ACCUMULATE)
        return loop_offset(f, pointer, index_times(f, tile->task, buffer->share_bytes));
    if (!frame->schedule->slots[buffer->id].is_private)
        return pointer;
    int64_t row_bytes = (int64_t)type_bytes(&buffer->type) / step->band->rows;
    return loop_offset(f, pointer, index_times(f, tile->begin, -row_bytes));
}

static Inst *argument(const Frame *frame, const Step *step, const Arg *wanted, const Tile *tile) {
    const Schedule *schedule = frame->schedule;
    switch (wanted->kind) {
    case ARG_BUFFER:
        return tile_pointer(frame, wanted->buffer, step, tile);
    case ARG_SCRATCH:
        return slot_pointer(frame, schedule, &step->scratch);
    case ARG_BEGIN:
        return tile->begin;
    case ARG_END:
        return tile->end;
    case ARG_PIECE:
        return index_remainder(frame->f, tile->number, step_pieces(step));
    case ARG_CONTEXT:
        return frame->context;
    case ARG_THREAD:
        return frame->thread;
    case ARG_THREADS:
        return frame->threads;
    default:
        return tile->is_first;
    }
}

static void return_if(Function *f, Inst *condition, Inst *result) {
    loop_if(f, condition);
    loop_return(f, result);
    loop_end(f);
}

static void return_unless_zero(Function *f, Inst *result) {
    return_if(f, loop_binary(f, OP_NE, result, index_constant(f, 0)), result);
}

static Inst *load_scalar(const Frame *frame, const Buffer *buffer) {
    return loop_load(frame->f, buffer->type.dtype, buffer_pointer(frame, frame->schedule, buffer),
                     index_constant(frame->f, 0), NULL);
}

/* A loop's step that the threads take together is marked by the first alone. */
static void mark(const Frame *frame, const Step *step, MarkKind kind) {
    Function *f = frame->f;
    const Schedule *outermost = frame->schedule;
    while (outermost->outer)
        outermost = outermost->outer;
    if (!outermost->marks_steps)
        return;
    bool is_joint = kind == MARK_LOOP_STEP && step->body->threads > 1;
    if (is_joint)
        loop_if(f, loop_binary(f, OP_EQ, frame->thread, index_constant(f, 0)));
    loop_sync(f, frame->context, sync_mark(kernel_origin(step->kernel)->number, kind));
    if (is_joint)
        loop_end(f);
}

static void record_steps(const Frame *frame, const KernelLoop *loop, Inst *steps) {
    Function *f = frame->f;
    Inst *zero = index_constant(f, 0);
    if (!loop->steps)
        return;
    loop_if(f, loop_binary(f, OP_EQ, frame->thread, zero));
    loop_store(f, buffer_pointer(frame, frame->schedule, loop->steps), zero, steps);
    loop_end(f);
}

/* Run by every thread if the body is planned for several. So is a parallel loop, whose steps are
 * dealt out in turn, since neighbours often take about as long. Any other is run by one thread. */
static Function *loop_function(const Schedule *schedule, const Step *step) {
    const KernelLoop *loop = step->kernel->loop;
    Function *body = stages_function(step->body);
    Frame frame = new_frame(schedule);
    Function *f = frame.f;
    Inst *zero = index_constant(f, 0);
    Inst *bound = index_constant(f, loop->most_steps);
    if (loop->inputs[LOOP_COUNTER])
        bound = index_min(f, bound, load_scalar(&frame, loop->inputs[LOOP_COUNTER]));
    record_steps(&frame, loop, zero);

    Inst *counter = step->workers ? loop_for(f, frame.thread, bound, frame.threads)
                                  : loop_for(f, zero, bound, index_constant(f, 1));
    if (loop->inputs[LOOP_RUNNING])
        return_if(f, loop_unary(f, OP_NOT, load_scalar(&frame, loop->inputs[LOOP_RUNNING])), zero);
    /* No thread may change the condition until all have read it. */
    if (step->body->threads == 1 || loop->inputs[LOOP_RUNNING])
        return_unless_zero(f,
                           loop_sync(f, frame.context,
                                     step->body->threads == 1 ? SYNC_POLL : SYNC_WAIT_OR_CANCEL));
    mark(&frame, step, MARK_LOOP_STEP);
    loop_store(f, slot_pointer(&frame, step->body, &step->body->counter), zero, counter);
    Inst *arguments[] = {frame.table, frame.workspace, frame.context, frame.worker,
                         step->body->threads == 1 ? index_constant(f, 1) : frame.threads};
    return_unless_zero(f, loop_call(f, body, arguments));
    record_steps(&frame, loop, index_plus(f, counter, 1));
    loop_end(f);
    return module_add(schedule->module, f);
}

/* Leaves a band if `answer` says that the call is cancelled. The other threads may not know, so
 * this one goes on to the barrier, which tells them all. A body that runs on one thread has none.
 */
static void leave_band_if(const Frame *frame, Inst *answer) {
    Function *f = frame->f;
    Inst *zero = index_constant(f, 0);
    bool is_alone = frame->schedule->outer && frame->schedule->threads == 1;
    return_if(f, loop_binary(f, OP_NE, answer, zero), is_alone ? answer : zero);
}

static bool polls(const Step *step) {
    VEC_EACH (wanted, step->args)
        if (wanted->kind == ARG_CONTEXT)
            return true;
    return false;
}

static bool polls_between_tiles(const Schedule *schedule, const Band *band) {
    return band->cycles > POLL_CYCLES && may_cancel(schedule, band->stage);
}

/* An exchange is always in a serial band, so thread 0 makes it. */
static void call_exchange(const Frame *frame, const Step *step) {
    KernelExchange *exchange = step->kernel->exchange;
    exchange->offset = slot_offset(frame->schedule, &frame->schedule->slots[exchange->message->id]);
    mark(frame, step, MARK_BEGIN);
    Inst *answer = loop_sync(frame->f, frame->context, sync_exchange(exchange->number));
    mark(frame, step, MARK_END);
    leave_band_if(frame, answer);
}

static void call_step(const Frame *frame, const Step *step, const Tile *tile) {
    Function *f = frame->f;
    if (step->body) {
        leave_band_if(frame,
                      loop_call(f, loop_function(frame->schedule, step), f->parameters.items));
        return;
    }
    if (step->kernel->kind == KERNEL_EXCHANGE) {
        call_exchange(frame, step);
        return;
    }
    Inst **arguments = NEW_ARRAY(f->arena, Inst *, step->args.count);
    for (int i = 0; i < step->args.count; i++)
        arguments[i] = argument(frame, step, &step->args.items[i], tile);
    mark(frame, step, MARK_BEGIN);
    Inst *answer = loop_call(f, step->function, arguments);
    mark(frame, step, MARK_END);
    if (polls(step))
        leave_band_if(frame, answer);
}

/* The first row of a task. Granules are shared out evenly, and the first tasks take the spare. */
static Inst *first_row(Function *f, const Band *band, Inst *task) {
    int64_t granules = ceil_div(band->rows, band->granule);
    Inst *spare = index_min(f, task, index_constant(f, granules % row_tasks(band)));
    Inst *row =
        index_times(f, index_scale_add(f, task, granules / row_tasks(band), spare), band->granule);
    return index_min(f, row, index_constant(f, band->rows));
}

/* The workers of a parallel loop learn of a cancel one by one, so a barrier tells them all. */
static Function *team_function(const Schedule *schedule, const Step *step) {
    if (step->takes_team) {
        Frame frame = new_frame(schedule);
        call_step(&frame, step, &(Tile){0});
        return module_add(schedule->module, frame.f);
    }
    Function *loop = loop_function(schedule, step);
    if (!step->workers)
        return loop;
    Frame frame = new_frame(schedule);
    loop_call(frame.f, loop, frame.f->parameters.items);
    return_unless_zero(frame.f, loop_sync(frame.f, frame.context, SYNC_LONG_WAIT));
    return module_add(schedule->module, frame.f);
}

/* Opens a loop over this thread's tasks. Task 0 is on the band's first thread, modulo the team that
 * the call was granted. */
static Inst *begin_tasks(const Frame *frame, const Band *band) {
    Function *f = frame->f;
    Inst *first = frame->thread;
    if (band->first_thread) {
        Inst *turns = index_times(f, frame->threads, band->first_thread);
        Inst *place = index_add(f, turns, index_plus(f, frame->thread, -band->first_thread));
        first = loop_binary(f, OP_MAX, loop_binary(f, OP_REM, place, frame->threads),
                            index_constant(f, 0));
    }
    return loop_for(f, first, index_constant(f, band->tasks), frame->threads);
}

static Function *band_function(const Schedule *schedule, const Band *band) {
    if (band->kind == BAND_TEAM)
        return team_function(schedule, band->steps.items[0]);
    Frame frame = new_frame(schedule);
    Function *f = frame.f;
    Inst *number = begin_tasks(&frame, band);
    int pieces = step_pieces(band->longest);
    Inst *task = pieces > 1 ? index_quotient(f, number, pieces) : number;
    int64_t share = ceil_div(ceil_div(band->rows, band->granule), row_tasks(band)) * band->granule;
    Span rows = {first_row(f, band, task), first_row(f, band, index_plus(f, task, 1)), share,
                 band->rows};
    for (Blocks block = blocks_of(f, rows, band->tile); next_block(&block);) {
        Tile tile = {number, task, block.span.begin, block.span.end,
                     loop_binary(f, OP_EQ, block.span.begin, rows.begin)};
        if (polls_between_tiles(schedule, band))
            leave_band_if(&frame, loop_sync(f, frame.context, SYNC_POLL));
        VEC_EACH (step, band->steps)
            call_step(&frame, *step, &tile);
    }
    loop_end(f);
    return module_add(schedule->module, f);
}

/* The barrier after a stage. All threads see the same flags, so they leave together. */
static Function *barrier_function(const Schedule *schedule, int stage) {
    Frame frame = new_frame(schedule);
    Function *f = frame.f;
    SyncKind kind = may_cancel(schedule, stage) ? SYNC_WAIT_OR_CANCEL : SYNC_WAIT;
    return_unless_zero(f, loop_sync(f, frame.context, kind));
    if (stage == schedule->last_check) {
        if (schedule->list->of_kind[BUFFER_CHECK].count)
            return_unless_zero(f, first_failed_check(f, schedule->list, frame.workspace));
        if (schedule->list->communicates && !schedule->outer)
            return_unless_zero(f, loop_sync(f, frame.context, SYNC_COMMIT));
    }
    return module_add(schedule->module, f);
}

static bool needs_barrier_after(const Schedule *schedule, int stage) {
    if (schedule->outer)
        return schedule->threads > 1;
    return stage < schedule->stages.count - 1 || stage == schedule->last_check;
}

/* Calls the parts in order, through a tree of functions, so that none is slow to compile. */
static Function *sequence(const Schedule *schedule, Function *const *parts, int count) {
    if (count == 1)
        return parts[0];
    int group = 1;
    while (group * LONGEST_SEQUENCE < count)
        group *= LONGEST_SEQUENCE;
    Frame frame = new_frame(schedule);
    Function *f = frame.f;
    for (int first = 0; first < count; first += group) {
        Function *callee = sequence(schedule, parts + first, (int)min64(group, count - first));
        return_unless_zero(f, loop_call(f, callee, f->parameters.items));
    }
    return module_add(schedule->module, f);
}

static Function *stages_function(const Schedule *schedule) {
    VEC(Function *) parts = {0};
    for (int stage = 0; stage < schedule->stages.count; stage++) {
        VEC_EACH (band, schedule->stages.items[stage].bands)
            (void)VEC_PUSH(schedule->arena, parts, band_function(schedule, *band));
        if (needs_barrier_after(schedule, stage))
            (void)VEC_PUSH(schedule->arena, parts, barrier_function(schedule, stage));
    }
    return sequence(schedule, parts.items, parts.count);
}

void build_driver(Schedule *schedule) {
    schedule->entry = stages_function(schedule);
}
