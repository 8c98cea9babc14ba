/* Runs a program on buffers.
 *
 * A call first gets all that it needs without changing any argument, then has the device execute
 * the program, and only on success hands out the results. So any failure leaves the arguments as
 * they were. Where the device has only queued the work, the buffers that it writes get its Outcome.
 */
#include "runtime/call.h"
#include "runtime/program.h"

#include <string.h>

enum { STACK_WORDS = 512 }; /* the arrays of a call that needs more come from the pool */

static bool is_changed(const Call *call, int index) {
    return call->program->arguments.items[index].use != ARGUMENT_READ;
}

static frit_status use_copy(Call *call, int index) {
    if (!call->copies[index])
        call->copies[index] = buffer_copy_storage(call->arguments[index], call->device);
    if (!call->copies[index])
        return frit_last_status();
    call->table[index] = call->copies[index]->data;
    call->has_copies = true;
    return FRIT_OK;
}

/* Borrowed memory may be a view of the contents of another argument. */
static bool views_changed_memory(const Call *call, const frit_buffer *view) {
    for (int i = 0; i < call->argument_count; i++)
        if (is_changed(call, i) && !call->copies[i]) {
            const Storage *storage = call->arguments[i]->storage;
            if ((uintptr_t)view->storage->data - (uintptr_t)storage->data < storage->capacity)
                return true;
        }
    return false;
}

/* Where, among its first `count` arguments, the call changes this handle; or -1. No other thread
 * may use a handle that is being changed, so `claim` marks each with its position, and there is no
 * search. A stale mark from another call is told by the argument at that position. */
static int changed_at(const Call *call, const frit_buffer *buffer, int count) {
    int position = buffer->position;
    return position < count && call->arguments[position] == buffer && is_changed(call, position)
               ? position
               : -1;
}

/* Makes sure that an argument which is changed comes once, and has memory that may be written. */
static frit_status claim(Call *call, int index) {
    frit_buffer *buffer = call->arguments[index];
    if (changed_at(call, buffer, index) >= 0)
        return fail(FRIT_ERROR_VALUE,
                    "arguments %d and %d are the same buffer, which a call cannot donate or "
                    "update twice; pass frit_buffer_share of it as one of them",
                    buffer->position, index);
    buffer->position = index;
    bool is_writable =
        storage_is_exclusive(buffer->storage) && buffer->storage->device == call->device;
    return is_writable ? FRIT_OK : use_copy(call, index);
}

/* Makes sure that an argument which is only read is dense, and apart from all that is written. */
static frit_status protect_read(Call *call, int index) {
    const frit_buffer *buffer = call->arguments[index];
    int changed = changed_at(call, buffer, call->argument_count);
    if (changed >= 0 && use_copy(call, changed))
        return frit_last_status();
    if (buffer->layout == LAYOUT_STRIDED && buffer_is_view(buffer)) {
        const Storage *dense = view_row_major(buffer);
        call->table[index] = dense ? dense->data : NULL;
        return dense ? FRIT_OK : frit_last_status();
    }
    /* A host number goes to a GPU in one word of the call, unless it is too wide for that. */
    if (buffer->storage->device != call->device && buffer->type.dtype == FRIT_COMPLEX128)
        return use_copy(call, index);
    if (buffer->storage->borrowed &&
        (buffer->layout != LAYOUT_DENSE || views_changed_memory(call, buffer)))
        return use_copy(call, index);
    return FRIT_OK;
}

static frit_status bind_arguments(Call *call) {
    const ProgramArgument *wanted = call->program->arguments.items;
    int count = call->argument_count;
    frit_buffer *const *arguments = call->arguments;
    void **table = call->table;
    memset(call->copies, 0, (size_t)count * sizeof(Storage *));
    for (int i = 0; i < count; i++) {
        table[i] = arguments[i]->storage->data;
        if (wanted[i].use != ARGUMENT_READ && claim(call, i))
            return frit_last_status();
    }
    for (int i = 0; i < count; i++)
        if (wanted[i].use == ARGUMENT_READ && protect_read(call, i))
            return frit_last_status();
    return FRIT_OK;
}

/* Whether a result is the very handle that was donated for it. */
static bool is_moved(const Call *call, int result) {
    return call->movable && call->program->outputs.items[result].replaces >= 0;
}

static frit_status bind_outputs(Call *call) {
    const Program *program = call->program;
    const ProgramOutput *outputs = program->outputs.items;
    int count = program->outputs.count;
    void **table = call->table;
    void **slots = table + program->arguments.count;
    for (int i = 0; i < count; i++)
        if (outputs[i].replaces >= 0)
            slots[i] = table[outputs[i].replaces];
    bind_constants(call->executable, table);
    for (int i = 0; i < program->result_count; i++) {
        int donor = outputs[i].replaces;
        frit_buffer *result =
            is_moved(call, i) ? call->arguments[donor] : buffer_handle(&outputs[i].type);
        if (!result)
            return frit_last_status();
        call->results[call->result_count++] = result;
        if (donor >= 0)
            continue;
        result->storage = storage_new(call->device, type_bytes(&outputs[i].type));
        if (!result->storage)
            return frit_last_status();
        slots[i] = result->storage->data;
    }
    return FRIT_OK;
}

static void attach_outcome(Call *call) {
    for (int i = 0; i < call->argument_count; i++)
        if (is_changed(call, i))
            outcome_assign(&call->arguments[i]->change, call->outcome);
    for (int i = 0; i < call->result_count; i++)
        call->results[i]->origin = outcome_retain(call->outcome);
}

/* If the call worked, changed arguments get their copies. All other copies are dropped. */
static void settle_copies(Call *call, bool failed) {
    for (int i = 0; i < call->argument_count; i++) {
        if (!failed && call->copies[i] && is_changed(call, i))
            buffer_set_storage(call->arguments[i], call->copies[i]);
        else
            storage_release(call->copies[i]);
    }
}

/* Gives results the memory that was donated for them, and frees what else was. */
static void consume_donations(Call *call) {
    const Program *program = call->program;
    for (int i = 0; i < program->result_count; i++) {
        int donor = program->outputs.items[i].replaces;
        if (donor >= 0)
            call->results[i]->storage = buffer_consume(call->arguments[donor]);
    }
    for (int i = 0; i < program->arguments.count; i++)
        if (program->arguments.items[i].use == ARGUMENT_DONATED && call->arguments[i]->storage)
            storage_release(buffer_consume(call->arguments[i]));
}

/* The same, where the handles go with their memory. */
static void move_donations(Call *call) {
    const Program *program = call->program;
    for (int i = 0; i < program->result_count; i++) {
        int donor = program->outputs.items[i].replaces;
        if (donor >= 0)
            call->movable[donor] = NULL;
    }
    for (int i = 0; i < program->arguments.count; i++)
        if (call->movable[i] && program->arguments.items[i].use == ARGUMENT_DONATED) {
            frit_buffer_free(call->movable[i]);
            call->movable[i] = NULL;
        }
}

static frit_status perform(Call *call, frit_buffer **results) {
    bool failed = bind_arguments(call) || bind_outputs(call) || call->device->kind->execute(call);
    frit_status status = failed ? frit_last_status() : FRIT_OK;
    if (!failed && call->device->kind->queue)
        attach_outcome(call);
    outcome_release(call->outcome);
    if (call->has_copies)
        settle_copies(call, failed);
    if (!failed)
        (call->movable ? move_donations : consume_donations)(call);
    for (int i = 0; i < call->result_count; i++) {
        if (!failed) {
            results[i] = call->results[i];
            /* A moved handle may have been of a complex type, and now be of its parts'. */
            results[i]->type = call->program->outputs.items[i].type;
            results[i]->weak = call->program->outputs.items[i].is_weak;
        } else if (!is_moved(call, i)) {
            frit_buffer_free(call->results[i]);
        }
    }
    return status;
}

frit_status call_failed(frit_buffer **results, int result_count) {
    for (int i = 0; results && i < result_count; i++)
        results[i] = NULL;
    return frit_last_status();
}

static frit_status validate_call(const Program *program, frit_buffer **results, int result_count) {
    if (result_count != program->result_count)
        return fail(FRIT_ERROR_VALUE, "the program has %d results, but the call has room for %d",
                    program->result_count, result_count);
    if (result_count && !results)
        return fail(FRIT_ERROR_VALUE, "the array for %d results is NULL", result_count);
    if (!program->executable.launch.entry && !program->executable.cuda)
        return fail(FRIT_ERROR_UNSUPPORTED,
                    "the program was compiled for %s, which this processor cannot run",
                    program->target);
    return FRIT_OK;
}

/* Where the call runs, given the device of its arrays, if it has any; or NULL with an error. */
static Device *choose_device(const CudaPlan *cuda, Device *device) {
    if (!device)
        return cuda ? cuda_device(cuda->ordinal) : &cpu_device;
    if ((device == &cpu_device) == !cuda)
        return device;
    return fail_null(FRIT_ERROR_VALUE,
                     "the program was compiled for %s, but its arguments are on %s",
                     cuda ? "CUDA" : "the CPU", device->name);
}

static frit_status run(const Program *program, Device *device, frit_buffer *const *arguments,
                       frit_buffer **movable, frit_buffer **results, int result_count) {
    const Executable *executable = &program->executable;
    if (validate_call(program, results, result_count) ||
        !(device = choose_device(executable->cuda, device)))
        return frit_last_status();
    CancelToken *token = current_cancel_token();
    if (cancel_token_is_cancelled(token))
        return fail_cancelled();
    size_t slots = (size_t)table_length(executable);
    size_t words = slots + program->arguments.count + result_count;
    void *stack[STACK_WORDS];
    Storage *spill = words > STACK_WORDS ? storage_new(&cpu_device, words * sizeof(void *)) : NULL;
    if (words > STACK_WORDS && !spill)
        return frit_last_status();
    void **memory = spill ? (void **)spill->data : stack;
    Call call = {.executable = executable,
                 .device = device,
                 .token = token,
                 .table = memory,
                 .arguments = arguments,
                 .argument_count = program->arguments.count,
                 .copies = (Storage **)(memory + slots),
                 .program = program,
                 /* Queued work may fail later, and a donated handle then gets its contents back. */
                 .movable = device->kind->queue ? NULL : movable,
                 .results = (frit_buffer **)(memory + slots + program->arguments.count)};
    frit_status status = perform(&call, results);
    if (spill)
        storage_release(spill);
    if (status == FRIT_ERROR_MEMORY && program->largest_arrays)
        fail(status, "%s. The call's planned peak is %zu bytes. Its largest arrays:%s",
             frit_last_error(), program->peak_bytes, program->largest_arrays);
    return status;
}

/* Makes the call, unless its arguments were refused. Either way, other ranks hear how it went. */
static inline frit_status run_and_vote(const Program *program, bool is_refused, Device *device,
                                       frit_buffer *const *arguments, frit_buffer **movable,
                                       frit_buffer **results, int result_count) {
    bool votes = program && program->executable.has_collectives;
    if (!program || (votes && transaction_begin()))
        return call_failed(results, result_count);
    frit_status status = FRIT_OK;
    if (is_refused || run(program, device, arguments, movable, results, result_count))
        status = call_failed(results, result_count);
    return votes ? transaction_end(status) : status;
}

frit_status program_run(const Program *program, Device *device, frit_buffer *const *arguments,
                        frit_buffer **results, int result_count) {
    return run_and_vote(program, false, device, arguments, NULL, results, result_count);
}

static frit_status validate_arguments(const Program *program, frit_buffer *const *arguments,
                                      int count, Device **device) {
    if (!program)
        return fail(FRIT_ERROR_VALUE, "the program is NULL");
    if (count != program->arguments.count)
        return fail(FRIT_ERROR_VALUE, "the program takes %d arguments, but was given %d",
                    program->arguments.count, count);
    if (buffers_validate(arguments, count, device))
        return frit_last_status();
    for (int i = 0; i < count; i++) {
        const Type *wanted = &program->arguments.items[i].type;
        const Type *given = &arguments[i]->type;
        if (!type_equal(given, wanted))
            return fail(given->dtype == wanted->dtype ? FRIT_ERROR_VALUE : FRIT_ERROR_TYPE,
                        "argument %d is %s, but the program was compiled for %s", i,
                        type_text(given).chars, type_text(wanted).chars);
    }
    return FRIT_OK;
}

frit_status frit_program_run(const frit_program *program, frit_buffer *const *arguments,
                             int argument_count, frit_buffer **results, int result_count) {
    Device *device = NULL;
    bool is_refused = validate_arguments(program, arguments, argument_count, &device);
    return run_and_vote(program, is_refused, device, arguments, NULL, results, result_count);
}

frit_status frit_program_run_moving(const frit_program *program, frit_buffer **arguments,
                                    int argument_count, frit_buffer **results, int result_count) {
    Device *device = NULL;
    bool is_refused = validate_arguments(program, arguments, argument_count, &device);
    return run_and_vote(program, is_refused, device, arguments, arguments, results, result_count);
}
