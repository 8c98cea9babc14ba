#include "runtime/cuda/ledger.h"

#include "runtime/cuda/gpu.h"
#include "runtime/record.h"

#include <string.h>

enum { REUSE_TRIES = 8 };

struct CudaOutcome {
    Outcome outcome;
    int index;        /* of its verdict, while it is pending */
    uint64_t used_by; /* the serial of the latest call to list it as a source */
    Verdict failure;
    CudaOutcome *next_unreported;
};

_Static_assert(sizeof(CudaOutcome) <= RECORD_BYTES, "an outcome is a record");

static bool has_checks_at(const Ledger *ledger, int base, const Program *program) {
    for (int i = 0; i < program->checks.count; i++) {
        const ProgramCheck *known = &ledger->checks.items[base + i];
        const ProgramCheck *check = &program->checks.items[i];
        if (known->status != check->status || strcmp(known->message, check->message) != 0)
            return false;
    }
    return true;
}

frit_status ledger_add_checks(Ledger *ledger, const Program *program, uint32_t *base) {
    for (*base = 0; (int)*base + program->checks.count <= ledger->checks.count; ++*base)
        if (has_checks_at(ledger, (int)*base, program))
            return FRIT_OK;
    *base = (uint32_t)ledger->checks.count;
    VEC_EACH (check, program->checks) {
        ProgramCheck copy = {check->status, arena_string(&ledger->arena, check->message)};
        if (!copy.message || !VEC_PUSH(&ledger->arena, ledger->checks, copy))
            return FRIT_ERROR_MEMORY;
    }
    return FRIT_OK;
}

static size_t bytes_before(int verdict) {
    return offsetof(LedgerPage, verdicts) + (size_t)verdict * sizeof(Verdict);
}

static frit_status clear_page(Gpu *gpu, CUdeviceptr page) {
    return gpu_queued(gpu, driver.fill(page, 0, sizeof(LedgerPage), gpu->stream), "clear memory");
}

static frit_status open_page(Gpu *gpu) {
    Ledger *ledger = &gpu->ledger;
    if (!ledger->copy)
        ledger->copy = NEW(&ledger->arena, LedgerPage);
    if (!ledger->pending)
        ledger->pending = NEW_ARRAY(&ledger->arena, CudaOutcome *, LEDGER_VERDICTS);
    if (!ledger->copy || !ledger->pending)
        return FRIT_ERROR_MEMORY;
    CUdeviceptr page = 0;
    if (driver_check(driver.allocate(&page, sizeof(LedgerPage)), "allocate memory for checks"))
        return frit_last_status();
    if (clear_page(gpu, page)) {
        driver.free(page);
        return frit_last_status();
    }
    ledger->page = page;
    return FRIT_OK;
}

static CudaOutcome *outcome_new(int index) {
    CudaOutcome *outcome = record_new();
    if (outcome)
        *outcome = (CudaOutcome){.outcome = {1, OUTCOME_PENDING}, .index = index};
    return outcome;
}

/* The list takes the caller's reference. */
static void add_unreported(Ledger *ledger, CudaOutcome *outcome, Verdict verdict) {
    outcome->failure = verdict;
    outcome->outcome.state = OUTCOME_FAILED;
    outcome->next_unreported = ledger->unreported;
    ledger->unreported = outcome;
}

/* Waits for every pending outcome, which frees all the verdicts. */
static frit_status settle_all(Gpu *gpu) {
    Ledger *ledger = &gpu->ledger;
    const LedgerPage *page = ledger->copy;
    if (!ledger->used)
        return FRIT_OK;
    if (gpu_download(gpu, ledger->copy, ledger->page, bytes_before(ledger->used)))
        return frit_last_status();
    for (uint64_t i = 0; i < page->logged && i < LEDGER_LOG_ENTRIES; i++) {
        CudaOutcome *orphan = outcome_new(0);
        if (!orphan)
            return frit_last_status();
        add_unreported(ledger, orphan, page->log[i]);
    }
    bool is_clean = !page->logged;
    for (int i = 0; i < ledger->used; i++) {
        if (page->verdicts[i].status == CUDA_STATUS_FINE) {
            ledger->pending[i]->outcome.state = OUTCOME_FINE;
            outcome_release(&ledger->pending[i]->outcome);
        } else {
            add_unreported(ledger, ledger->pending[i], page->verdicts[i]);
            is_clean = false;
        }
    }
    ledger->used = ledger->cursor = 0;
    return is_clean ? FRIT_OK : clear_page(gpu, ledger->page);
}

/* Fails with what went wrong, which from now on counts as reported for all the calls it stopped. */
static frit_status report(Ledger *ledger, Verdict failure) {
    for (CudaOutcome **link = &ledger->unreported; *link;) {
        CudaOutcome *outcome = *link;
        if (outcome->failure.serial != failure.serial) {
            link = &outcome->next_unreported;
            continue;
        }
        *link = outcome->next_unreported;
        outcome->outcome.state = OUTCOME_REPORTED;
        outcome_release(&outcome->outcome);
    }
    uint32_t index = failure.base + failure.status - 1;
    if (index >= (uint32_t)ledger->checks.count)
        return fail(FRIT_ERROR_INTERNAL, "a kernel reported check %u, which does not exist", index);
    return fail(ledger->checks.items[index].status, "%s", ledger->checks.items[index].message);
}

static frit_status report_known(Ledger *ledger, const Buffer *buffer) {
    if (outcome_has_failed(buffer->origin))
        return report(ledger, ((const CudaOutcome *)buffer->origin)->failure);
    if (outcome_state(buffer->change) == OUTCOME_FAILED)
        return report(ledger, ((const CudaOutcome *)buffer->change)->failure);
    return FRIT_OK;
}

frit_status ledger_report(Gpu *gpu, const Outcome *outcome) {
    if (settle_all(gpu))
        return frit_last_status();
    return report(&gpu->ledger, ((const CudaOutcome *)outcome)->failure);
}

static frit_status settle_buffer(Gpu *gpu, const Buffer *buffer) {
    bool is_pending = outcome_state(buffer->origin) == OUTCOME_PENDING ||
                      outcome_state(buffer->change) == OUTCOME_PENDING;
    return is_pending ? settle_all(gpu) : FRIT_OK;
}

frit_status cuda_settle(Device *device, const Buffer *buffer) {
    Gpu *gpu = gpu_of(device);
    return gpu_enter(gpu) ? frit_last_status() : gpu_leave(gpu, settle_buffer(gpu, buffer));
}

frit_status cuda_verify(const Buffer *buffer) {
    Gpu *gpu = gpu_of(buffer->storage->device);
    if (gpu_enter(gpu))
        return frit_last_status();
    frit_status status = settle_buffer(gpu, buffer);
    return gpu_leave(gpu, status ? status : report_known(&gpu->ledger, buffer));
}

static frit_status report_earliest(Ledger *ledger) {
    const CudaOutcome *earliest = ledger->unreported;
    for (const CudaOutcome *other = earliest; other; other = other->next_unreported)
        if (other->failure.serial < earliest->failure.serial)
            earliest = other;
    return earliest ? report(ledger, earliest->failure) : FRIT_OK;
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
    return gpu_leave(gpu, report_earliest(&gpu->ledger));
}

/* A verdict that only the ledger refers to, or else the first unused one. */
static int find_verdict(Ledger *ledger) {
    for (int i = 0; i < REUSE_TRIES && i < ledger->used; i++) {
        ledger->cursor = (ledger->cursor + 1) % ledger->used;
        if (ledger->pending[ledger->cursor]->outcome.references == 1)
            return ledger->cursor;
    }
    return ledger->used;
}

static void add_source(const Ledger *ledger, Opening *opening, Outcome *source) {
    CudaOutcome *outcome = (CudaOutcome *)source;
    if (outcome_state(source) != OUTCOME_PENDING || outcome->used_by == ledger->serial)
        return;
    outcome->used_by = ledger->serial;
    opening->sources[opening->source_count++] = ledger->page + bytes_before(outcome->index);
}

frit_status ledger_prepare(Gpu *gpu, Call *call, uint32_t base, Opening *opening) {
    Ledger *ledger = &gpu->ledger;
    if (ledger->used == LEDGER_VERDICTS && settle_all(gpu))
        return frit_last_status();
    *opening = (Opening){.base = base, .serial = ++ledger->serial};
    for (int i = 0; i < call->program->arguments.count; i++) {
        if (report_known(ledger, call->arguments[i]))
            return frit_last_status();
        add_source(ledger, opening, call->arguments[i]->origin);
        add_source(ledger, opening, call->arguments[i]->change);
    }
    if (!call->program->checks.count && !opening->source_count)
        return FRIT_OK;
    if (!ledger->page && open_page(gpu))
        return frit_last_status();
    CudaOutcome *outcome = outcome_new(find_verdict(ledger));
    if (!outcome)
        return frit_last_status();
    call->outcome = &outcome->outcome;
    opening->verdict = ledger->page + bytes_before(outcome->index);
    opening->page = ledger->page;
    return FRIT_OK;
}

void ledger_commit(Ledger *ledger, Outcome *outcome) {
    CudaOutcome *entered = (CudaOutcome *)outcome_retain(outcome);
    if (entered->index == ledger->used)
        ledger->used++;
    else
        outcome_release(&ledger->pending[entered->index]->outcome);
    ledger->pending[entered->index] = entered;
}
