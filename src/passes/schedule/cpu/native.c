/* Lowers a call kernel: a loop over the tile's rows and parts, around one call of its function. */
#include "passes/schedule/cpu/lower.h"

#include "ir/routine/routine.h"

#include <string.h>

enum { JOB_FIELDS = sizeof(NativeJob) / sizeof(int64_t), NATIVE_ARRAYS = 4 };

static Function *declare_native(Arena *arena, const char *name) {
    Function *callee = function_new(arena);
    callee->name = arena_format(arena, "native_%s", name);
    callee->is_external = true;
    loop_pointer_parameter(callee, true);
    loop_parameter(callee, FRIT_INT64);
    for (int i = 0; i <= NATIVE_ARRAYS; i++)
        loop_pointer_parameter(callee, false);
    return callee;
}

static Inst *job_on_stack(Function *f, NativeJob job) {
    int64_t fields[JOB_FIELDS];
    memcpy(fields, &job, sizeof job);
    Inst *memory = loop_array(f, sizeof job);
    for (int i = 0; i < JOB_FIELDS; i++)
        loop_store(f, memory, index_constant(f, i), index_constant(f, fields[i]));
    return memory;
}

/* The kernel's accesses are those of its result, which is operand -1, and then of each operand. */
static Inst *row_pointer(Lowering *l, int operand, Inst *row) {
    const KernelCall *call = &l->kernel->call;
    const Buffer *buffer = l->kernel->accesses.items[1 + operand].buffer;
    int64_t bytes = routine_has_table_at(call->routine, operand)
                        ? 0
                        : (int64_t)type_bytes(&buffer->type) / routine_rows(call->routine);
    int64_t start = operand < 0 ? 0 : call->starts[operand] * dtype_size(buffer->type.dtype);
    return loop_offset(l->f, step_argument(l, ARG_BUFFER, buffer),
                       index_plus(l->f, index_times(l->f, row, bytes), start));
}

/* Each thread has its own, unless the points are fewer, as one large matrix is. */
static Inst *scratch_pointer(Lowering *l, const NativeCall *call, Inst *point) {
    int64_t bytes = round_up(call->scratch_bytes, CACHE_LINE);
    int64_t points = routine_rows(l->kernel->call.routine) * call->job.parts;
    l->step->shares_scratch = points <= l->step->band->tasks;
    l->step->scratch.bytes = l->step->shares_scratch ? points * bytes : bytes;
    return loop_offset(l->f, step_argument(l, ARG_SCRATCH, NULL),
                       index_times(l->f, point, l->step->shares_scratch ? bytes : 0));
}

static void call_here(Lowering *l, const NativeCall *call, Inst *job) {
    Function *f = l->f;
    Inst *point = result_offset(l);
    Inst *row = index_quotient(f, point, call->job.parts);
    Inst *arguments[] = {job,
                         l->step->takes_team ? step_argument(l, ARG_THREAD, NULL)
                                             : index_remainder(f, point, call->job.parts),
                         step_argument(l, ARG_CONTEXT, NULL),
                         row_pointer(l, -1, row),
                         row_pointer(l, 0, row),
                         row_pointer(l, l->kernel->call.routine->operand_count - 1, row),
                         scratch_pointer(l, call, point)};
    Inst *answer = loop_call(f, declare_native(f->arena, call->name), arguments);
    loop_if(f, loop_binary(f, OP_NE, answer, index_constant(f, 0)));
    loop_return(f, answer);
    loop_end(f);
}

static void call_along(Lowering *l, int axis, const NativeCall *call, Inst *job) {
    if (axis == l->kernel->rank) {
        if (!l->step->takes_team) /* whose threads must stop together */
            poll_here(l, (int64_t)call->cycles);
        call_here(l, call, job);
        return;
    }
    for (Strips strip = strips_of(l->f, axis_span(l, axis), 1); next_strip(&strip);) {
        l->position[axis] = strip.at;
        call_along(l, axis + 1, call, job);
    }
}

void lower_call(Lowering *l) {
    NativeCall call = routine_call(l->kernel->call.routine);
    call.job.polls = l->polls;
    Inst *job = job_on_stack(l->f, call.job);
    if (l->step->takes_team)
        loop_store(l->f, job, index_constant(l->f, offsetof(NativeJob, parts) / sizeof(int64_t)),
                   step_argument(l, ARG_THREADS, NULL));
    call_along(l, 0, &call, job);
}
