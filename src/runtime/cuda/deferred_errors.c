#include "runtime/cuda/deferred_errors.h"

#include "base/integer.h"
#include "runtime/cuda/gpu.h"
#include "runtime/record.h"

#include <stdlib.h>
#include <string.h>

enum { REUSE_TRIES = 8 };

struct CudaOutcome {
    Outcome outcome;
    int index;            /* of its status, while it is pending */
    uint64_t used_by;     /* the serial of the latest call to list it as a source */
    uint64_t failed_call; /* once it has failed: the serial of the call whose check did */
    frit_status status;
    CudaOutcome *next_unreported;
};

_Static_assert(sizeof(CudaOutcome) <= RECORD_BYTES, "an outcome is a record");

/* A program's checks, which are numbered from `base`. They are copies, since a program that is
 * freed while its GPU cannot be entered never removes them. */
struct CheckBlock {
    Arena arena;
    uint32_t base;
    VEC(ProgramCheck) checks;
    CheckBlock *next;
};

static void block_free(CheckBlock *block) {
    arena_free(&block->arena);
    free(block);
}

static CheckBlock *block_new(const Executable *executable) {
    CheckBlock *block = allocate_zeroed(sizeof *block, "checks");
    if (!block)
        return NULL;
    VEC_EACH (check, executable->checks) {
        ProgramCheck copy = {check->status, arena_string(&block->arena, check->message)};
        if (!copy.message || !VEC_PUSH(&block->arena, block->checks, copy)) {
            block_free(block);
            return NULL;
        }
    }
    return block;
}

frit_status deferred_add_checks(DeferredErrors *errors, const Executable *executable,
                                uint32_t *base) {
    *base = 0;
    if (!executable->checks.count)
        return FRIT_OK;
    CheckBlock *block = block_new(executable);
    if (!block)
        return FRIT_ERROR_MEMORY;
    CheckBlock **link = &errors->blocks;
    for (; *link && (*link)->base < *base + (uint32_t)block->checks.count; link = &(*link)->next)
        *base = (*link)->base + (uint32_t)(*link)->checks.count;
    block->base = *base;
    block->next = *link;
    *link = block;
    return FRIT_OK;
}

static ProgramCheck failed_check(const DeferredErrors *errors, ErrorStatus status) {
    uint32_t number = status.base + status.code - 1;
    for (const CheckBlock *block = errors->blocks; block; block = block->next)
        if (number - block->base < (uint32_t)block->checks.count)
            return block->checks.items[number - block->base];
    return (ProgramCheck){FRIT_ERROR_INTERNAL, "a kernel reported a check that does not exist"};
}

static size_t bytes_before(int slot) {
    return offsetof(StatusPage, statuses) + (size_t)slot * sizeof(ErrorStatus);
}

static frit_status open_page(Gpu *gpu) {
    DeferredErrors *errors = &gpu->errors;
    if (!errors->copy)
        errors->copy = NEW(&errors->arena, StatusPage);
    if (!errors->pending)
        errors->pending = NEW_ARRAY(&errors->arena, CudaOutcome *, STATUS_SLOTS);
    if (!errors->copy || !errors->pending)
        return FRIT_ERROR_MEMORY;
    CUdeviceptr page = 0;
    size_t bytes = sizeof(StatusPage) + ERROR_LOG_ENTRIES * sizeof(ErrorStatus);
    if (driver_check(driver.allocate(&page, bytes), "allocate memory for checks"))
        return frit_last_status();
    if (gpu_clear(gpu, page, sizeof(StatusPage))) {
        driver.free(page);
        return frit_last_status();
    }
    errors->page = page;
    return FRIT_OK;
}

static CudaOutcome *outcome_new(int index) {
    CudaOutcome *outcome = record_new();
    if (outcome)
        *outcome = (CudaOutcome){.outcome = {1, OUTCOME_PENDING, NULL}, .index = index};
    return outcome;
}

/* The list takes the caller's reference. */
static void add_unreported(DeferredErrors *errors, CudaOutcome *outcome, ErrorStatus status) {
    ProgramCheck check = failed_check(errors, status);
    outcome->failed_call = status.serial;
    outcome->status = check.status;
    outcome->outcome.message = strdup(check.message);
    outcome->outcome.state = OUTCOME_FAILED;
    outcome->next_unreported = errors->unreported;
    errors->unreported = outcome;
}

/* Reads the log, through the room that the host's copy of the page has for statuses. */
static frit_status settle_log(Gpu *gpu, int64_t count) {
    DeferredErrors *errors = &gpu->errors;
    ErrorStatus *entries = errors->copy->statuses;
    for (int64_t i = 0; i < count; i++) {
        CUdeviceptr address = errors->page + sizeof(StatusPage) + (size_t)i * sizeof(ErrorStatus);
        size_t bytes = (size_t)min64(count - i, STATUS_SLOTS) * sizeof(ErrorStatus);
        if (i % STATUS_SLOTS == 0 && gpu_download(gpu, entries, address, bytes))
            return frit_last_status();
        CudaOutcome *orphan = outcome_new(0);
        if (!orphan)
            return frit_last_status();
        add_unreported(errors, orphan, entries[i % STATUS_SLOTS]);
    }
    return FRIT_OK;
}

/* Waits for every pending outcome, which frees all the statuses. */
static frit_status settle_all(Gpu *gpu) {
    DeferredErrors *errors = &gpu->errors;
    const StatusPage *page = errors->copy;
    if (!errors->used)
        return FRIT_OK;
    if (gpu_download(gpu, errors->copy, errors->page, bytes_before(errors->used)))
        return frit_last_status();
    bool is_clean = !page->logged;
    for (int i = 0; i < errors->used; i++) {
        if (page->statuses[i].code == CUDA_STATUS_FINE) {
            errors->pending[i]->outcome.state = OUTCOME_FINE;
            outcome_release(&errors->pending[i]->outcome);
        } else {
            add_unreported(errors, errors->pending[i], page->statuses[i]);
            is_clean = false;
        }
    }
    errors->used = errors->cursor = errors->reuses = 0;
    if (is_clean)
        return FRIT_OK;
    return gpu_clear(gpu, errors->page, sizeof(StatusPage))
               ? frit_last_status()
               : settle_log(gpu, (int64_t)page->logged);
}

void deferred_remove_checks(Gpu *gpu, const Executable *executable, uint32_t base) {
    if (!executable->checks.count || settle_all(gpu))
        return;
    CheckBlock **link = &gpu->errors.blocks;
    while ((*link)->base != base)
        link = &(*link)->next;
    CheckBlock *block = *link;
    *link = block->next;
    block_free(block);
}

/* Fails with what went wrong, which from now on counts as reported for all the calls it stopped. */
static frit_status report(DeferredErrors *errors, const Outcome *failed) {
    const CudaOutcome *failure = (const CudaOutcome *)failed;
    uint64_t failed_call = failure->failed_call;
    frit_status status =
        fail(failure->status, "%s", failed->message ? failed->message : "a check failed");
    for (CudaOutcome **link = &errors->unreported; *link;) {
        CudaOutcome *outcome = *link;
        if (outcome->failed_call != failed_call) {
            link = &outcome->next_unreported;
            continue;
        }
        *link = outcome->next_unreported;
        outcome->outcome.state = OUTCOME_REPORTED;
        outcome_release(&outcome->outcome);
    }
    return status;
}

static frit_status report_known(DeferredErrors *errors, const frit_buffer *buffer) {
    if (outcome_has_failed(buffer->origin))
        return report(errors, buffer->origin);
    if (outcome_state(buffer->change) == OUTCOME_FAILED)
        return report(errors, buffer->change);
    return FRIT_OK;
}

frit_status deferred_report(Gpu *gpu, const Outcome *outcome) {
    return settle_all(gpu) ? frit_last_status() : report(&gpu->errors, outcome);
}

static frit_status settle_buffer(Gpu *gpu, const frit_buffer *buffer) {
    bool is_pending = outcome_state(buffer->origin) == OUTCOME_PENDING ||
                      outcome_state(buffer->change) == OUTCOME_PENDING;
    return is_pending ? settle_all(gpu) : FRIT_OK;
}

frit_status cuda_settle(Device *device, const frit_buffer *buffer) {
    Gpu *gpu = gpu_of(device);
    return gpu_enter(gpu) ? frit_last_status() : gpu_leave(gpu, settle_buffer(gpu, buffer));
}

frit_status cuda_verify(const frit_buffer *buffer) {
    Gpu *gpu = gpu_of(buffer->storage->device);
    if (gpu_enter(gpu))
        return frit_last_status();
    frit_status status = settle_buffer(gpu, buffer);
    return gpu_leave(gpu, status ? status : report_known(&gpu->errors, buffer));
}

frit_status deferred_verify_arguments(Gpu *gpu, const Call *call) {
    for (int i = 0; i < call->argument_count; i++)
        if (settle_buffer(gpu, call->arguments[i]) ||
            report_known(&gpu->errors, call->arguments[i]))
            return frit_last_status();
    return FRIT_OK;
}

static frit_status report_earliest(DeferredErrors *errors) {
    const CudaOutcome *earliest = errors->unreported;
    for (const CudaOutcome *other = earliest; other; other = other->next_unreported)
        if (other->failed_call < earliest->failed_call)
            earliest = other;
    return earliest ? report(errors, &earliest->outcome) : FRIT_OK;
}

frit_status cuda_synchronize(Device *device) {
    Gpu *gpu = gpu_of(device);
    if (!gpu_is_open(gpu))
        return FRIT_OK;
    if (gpu_enter(gpu))
        return frit_last_status();
    frit_status status = settle_all(gpu);
    if (gpu_leave_and_return_loans(gpu, status ? status : gpu_wait(gpu)) || gpu_enter(gpu))
        return frit_last_status();
    return gpu_leave(gpu, report_earliest(&gpu->errors));
}

/* A slot that no buffer refers to, or else the first unused one. */
static int find_slot(DeferredErrors *errors) {
    for (int i = 0; i < REUSE_TRIES && i < errors->used; i++) {
        errors->cursor = (errors->cursor + 1) % errors->used;
        if (errors->pending[errors->cursor]->outcome.references == 1)
            return errors->cursor;
    }
    return errors->used;
}

static void add_source(const DeferredErrors *errors, StatusSetup *setup, Outcome *source) {
    CudaOutcome *outcome = (CudaOutcome *)source;
    if (outcome_state(source) != OUTCOME_PENDING || outcome->used_by == errors->serial)
        return;
    outcome->used_by = errors->serial;
    setup->sources[setup->source_count++] = errors->page + bytes_before(outcome->index);
}

frit_status deferred_prepare(Gpu *gpu, Call *call, uint32_t base, StatusSetup *setup) {
    DeferredErrors *errors = &gpu->errors;
    bool is_full = errors->used == STATUS_SLOTS || errors->reuses == ERROR_LOG_ENTRIES;
    if (is_full && settle_all(gpu))
        return frit_last_status();
    *setup = (StatusSetup){.base = base, .serial = ++errors->serial};
    for (int i = 0; i < call->argument_count; i++) {
        if (report_known(errors, call->arguments[i]))
            return frit_last_status();
        add_source(errors, setup, call->arguments[i]->origin);
        add_source(errors, setup, call->arguments[i]->change);
    }
    if (!call->executable->checks.count && !setup->source_count)
        return FRIT_OK;
    if (!errors->page && open_page(gpu))
        return frit_last_status();
    CudaOutcome *outcome = outcome_new(find_slot(errors));
    if (!outcome)
        return frit_last_status();
    call->outcome = &outcome->outcome;
    setup->status = errors->page + bytes_before(outcome->index);
    setup->page = errors->page;
    return FRIT_OK;
}

void deferred_track(DeferredErrors *errors, Outcome *outcome) {
    CudaOutcome *entered = (CudaOutcome *)outcome_retain(outcome);
    if (entered->index == errors->used) {
        errors->used++;
    } else {
        errors->reuses++;
        outcome_release(&errors->pending[entered->index]->outcome);
    }
    errors->pending[entered->index] = entered;
}
