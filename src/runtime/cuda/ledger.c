#include "runtime/cuda/ledger.h"

#include "base/integer.h"
#include "runtime/cuda/gpu.h"
#include "runtime/record.h"

#include <stdlib.h>
#include <string.h>

enum { REUSE_TRIES = 8 };

struct CudaOutcome {
    Outcome outcome;
    int index;        /* of its verdict, while it is pending */
    uint64_t used_by; /* the serial of the latest call to list it as a source */
    uint64_t culprit; /* once it has failed: the serial of the call whose check did */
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
    CheckBlock *block = calloc(1, sizeof *block);
    if (!block) {
        fail(FRIT_ERROR_MEMORY, "out of memory: wanted %zu bytes for checks", sizeof *block);
        return NULL;
    }
    VEC_EACH (check, executable->checks) {
        ProgramCheck copy = {check->status, arena_string(&block->arena, check->message)};
        if (!copy.message || !VEC_PUSH(&block->arena, block->checks, copy)) {
            block_free(block);
            return NULL;
        }
    }
    return block;
}

frit_status ledger_add_checks(Ledger *ledger, const Executable *executable, uint32_t *base) {
    *base = 0;
    if (!executable->checks.count)
        return FRIT_OK;
    CheckBlock *block = block_new(executable);
    if (!block)
        return FRIT_ERROR_MEMORY;
    CheckBlock **link = &ledger->blocks;
    for (; *link && (*link)->base < *base + (uint32_t)block->checks.count; link = &(*link)->next)
        *base = (*link)->base + (uint32_t)(*link)->checks.count;
    block->base = *base;
    block->next = *link;
    *link = block;
    return FRIT_OK;
}

static ProgramCheck failed_check(const Ledger *ledger, Verdict verdict) {
    uint32_t number = verdict.base + verdict.status - 1;
    for (const CheckBlock *block = ledger->blocks; block; block = block->next)
        if (number - block->base < (uint32_t)block->checks.count)
            return block->checks.items[number - block->base];
    return (ProgramCheck){FRIT_ERROR_INTERNAL, "a kernel reported a check that does not exist"};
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
    size_t bytes = sizeof(LedgerPage) + LEDGER_LOG_ENTRIES * sizeof(Verdict);
    if (driver_check(driver.allocate(&page, bytes), "allocate memory for checks"))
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
        *outcome = (CudaOutcome){.outcome = {1, OUTCOME_PENDING, NULL}, .index = index};
    return outcome;
}

/* The list takes the caller's reference. */
static void add_unreported(Ledger *ledger, CudaOutcome *outcome, Verdict verdict) {
    ProgramCheck check = failed_check(ledger, verdict);
    outcome->culprit = verdict.serial;
    outcome->status = check.status;
    outcome->outcome.message = strdup(check.message);
    outcome->outcome.state = OUTCOME_FAILED;
    outcome->next_unreported = ledger->unreported;
    ledger->unreported = outcome;
}

/* Reads the log, through the room that the host's copy of the page has for verdicts. */
static frit_status settle_log(Gpu *gpu, int64_t count) {
    Ledger *ledger = &gpu->ledger;
    Verdict *entries = ledger->copy->verdicts;
    for (int64_t i = 0; i < count; i++) {
        CUdeviceptr address = ledger->page + sizeof(LedgerPage) + (size_t)i * sizeof(Verdict);
        size_t bytes = (size_t)min64(count - i, LEDGER_VERDICTS) * sizeof(Verdict);
        if (i % LEDGER_VERDICTS == 0 && gpu_download(gpu, entries, address, bytes))
            return frit_last_status();
        CudaOutcome *orphan = outcome_new(0);
        if (!orphan)
            return frit_last_status();
        add_unreported(ledger, orphan, entries[i % LEDGER_VERDICTS]);
    }
    return FRIT_OK;
}

/* Waits for every pending outcome, which frees all the verdicts. */
static frit_status settle_all(Gpu *gpu) {
    Ledger *ledger = &gpu->ledger;
    const LedgerPage *page = ledger->copy;
    if (!ledger->used)
        return FRIT_OK;
    if (gpu_download(gpu, ledger->copy, ledger->page, bytes_before(ledger->used)))
        return frit_last_status();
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
    ledger->used = ledger->cursor = ledger->reuses = 0;
    if (is_clean)
        return FRIT_OK;
    return clear_page(gpu, ledger->page) ? frit_last_status()
                                         : settle_log(gpu, (int64_t)page->logged);
}

void ledger_remove_checks(Gpu *gpu, const Executable *executable, uint32_t base) {
    if (!executable->checks.count || settle_all(gpu))
        return;
    CheckBlock **link = &gpu->ledger.blocks;
    while ((*link)->base != base)
        link = &(*link)->next;
    CheckBlock *block = *link;
    *link = block->next;
    block_free(block);
}

/* Fails with what went wrong, which from now on counts as reported for all the calls it stopped. */
static frit_status report(Ledger *ledger, const Outcome *failed) {
    const CudaOutcome *failure = (const CudaOutcome *)failed;
    uint64_t culprit = failure->culprit;
    frit_status status =
        fail(failure->status, "%s", failed->message ? failed->message : "a check failed");
    for (CudaOutcome **link = &ledger->unreported; *link;) {
        CudaOutcome *outcome = *link;
        if (outcome->culprit != culprit) {
            link = &outcome->next_unreported;
            continue;
        }
        *link = outcome->next_unreported;
        outcome->outcome.state = OUTCOME_REPORTED;
        outcome_release(&outcome->outcome);
    }
    return status;
}

static frit_status report_known(Ledger *ledger, const frit_buffer *buffer) {
    if (outcome_has_failed(buffer->origin))
        return report(ledger, buffer->origin);
    if (outcome_state(buffer->change) == OUTCOME_FAILED)
        return report(ledger, buffer->change);
    return FRIT_OK;
}

frit_status ledger_report(Gpu *gpu, const Outcome *outcome) {
    if (settle_all(gpu))
        return frit_last_status();
    return report(&gpu->ledger, outcome);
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
    return gpu_leave(gpu, status ? status : report_known(&gpu->ledger, buffer));
}

static frit_status report_earliest(Ledger *ledger) {
    const CudaOutcome *earliest = ledger->unreported;
    for (const CudaOutcome *other = earliest; other; other = other->next_unreported)
        if (other->culprit < earliest->culprit)
            earliest = other;
    return earliest ? report(ledger, &earliest->outcome) : FRIT_OK;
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
    bool is_full = ledger->used == LEDGER_VERDICTS || ledger->reuses == LEDGER_LOG_ENTRIES;
    if (is_full && settle_all(gpu))
        return frit_last_status();
    *opening = (Opening){.base = base, .serial = ++ledger->serial};
    for (int i = 0; i < call->argument_count; i++) {
        if (report_known(ledger, call->arguments[i]))
            return frit_last_status();
        add_source(ledger, opening, call->arguments[i]->origin);
        add_source(ledger, opening, call->arguments[i]->change);
    }
    if (!call->executable->checks.count && !opening->source_count)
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
    if (entered->index == ledger->used) {
        ledger->used++;
    } else {
        ledger->reuses++;
        outcome_release(&ledger->pending[entered->index]->outcome);
    }
    ledger->pending[entered->index] = entered;
}
