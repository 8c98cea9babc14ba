#include "passes/schedule/cpu/frame.h"

#include "base/integer.h"
#include "ir/graph/region.h"
#include "ir/loop/index.h"

/* The threads that may run the schedule, together or each by itself. */
static int workers_of(const Schedule *schedule) {
    int workers = schedule->threads;
    for (const Schedule *body = schedule; body->outer; body = body->outer)
        workers = (int)max64(workers, body->loop->workers);
    return workers;
}

Frame new_frame(const Schedule *schedule) {
    Function *f = function_new(schedule->arena);
    Frame frame = {.schedule = schedule, .f = f};
    frame.table = loop_pointer_parameter(f, true);
    frame.workspace = loop_pointer_parameter(f, false);
    frame.context = loop_pointer_parameter(f, false);
    frame.worker = loop_index_parameter(f, (Range){0, workers_of(schedule) - 1});
    frame.thread = workers_of(schedule) > schedule->threads ? index_constant(f, 0) : frame.worker;
    frame.threads = loop_index_parameter(f, (Range){1, schedule->threads});
    return frame;
}

int64_t slot_offset(const Schedule *owner, const Slot *slot) {
    int64_t offset = slot->offset + (slot->is_private ? owner->shared_bytes : 0);
    for (const Schedule *body = owner; body->outer; body = body->outer)
        offset += body->loop->body_workspace.offset;
    return offset;
}

/* A body that is planned for one thread is run by thread 0, unless a parallel loop around it gives
 * each worker a copy of its memory. */
Inst *slot_pointer(const Frame *frame, const Schedule *owner, const Slot *slot) {
    int64_t offset = slot_offset(owner, slot);
    int64_t stride = slot->is_private && owner->threads > 1 ? owner->private_bytes : 0;
    for (const Schedule *body = owner; body->outer; body = body->outer)
        stride += body->loop->workers ? schedule_workspace_bytes(body) : 0;
    return loop_offset(frame->f, frame->workspace,
                       index_sum(frame->f, &frame->worker, &stride, 1, offset));
}

static Inst *body_buffer_pointer(const Frame *frame, const Schedule *body, const Buffer *buffer) {
    Function *f = frame->f;
    const KernelLoop *loop = body->loop->kernel->loop;
    if (buffer->replaces)
        buffer = buffer->replaces;
    if (buffer->kind == BUFFER_INPUT && buffer->index != LOOP_COUNTER)
        return buffer_pointer(frame, body->outer, loop->inputs[buffer->index]);
    Inst *counter = slot_pointer(frame, body, &body->counter);
    if (buffer->kind == BUFFER_INPUT)
        return counter;
    Inst *step = loop_load(f, FRIT_INT64, counter, index_constant(f, 0), NULL);
    return loop_offset(f, buffer_pointer(frame, body->outer, loop->histories[buffer->index]),
                       index_times(f, step, (int64_t)type_bytes(&buffer->type)));
}

Inst *buffer_pointer(const Frame *frame, const Schedule *owner, const Buffer *buffer) {
    if (is_in_workspace(buffer))
        return slot_pointer(frame, owner, &owner->slots[buffer->id]);
    if (owner->outer)
        return body_buffer_pointer(frame, owner, buffer);
    return loop_slot(frame->f, frame->table, table_position(owner->list, buffer));
}
