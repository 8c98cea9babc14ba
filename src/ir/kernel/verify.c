/* The rules of an ordered list of kernels. Each test returns the rule that is broken, or NULL. */
#include "ir/kernel/kernel.h"

/* What the kernels so far have done to a buffer. */
typedef struct History {
    bool written;
    bool read; /* by a kernel that does not write it */
    bool replaced;
} History;

typedef struct Verifier {
    History *history; /* by buffer id */
    bool changed_argument;
} Verifier;

static const char *check_load(Verifier *verifier, const Access *load) {
    History *history = &verifier->history[load->buffer->id];
    bool is_given = load->buffer->kind == BUFFER_INPUT || load->buffer->kind == BUFFER_CONSTANT;
    bool is_reload = !load->pointer->read_only;
    history->read |= !is_reload;
    if (history->replaced)
        return "it reads an input that has been overwritten";
    if (!is_given && !history->written && !load->buffer->replaces)
        return "it reads a buffer that has not been written";
    return NULL;
}

static const char *check_store(Verifier *verifier, const Access *store) {
    const Buffer *buffer = store->buffer;
    verifier->history[buffer->id].written = true;
    if (buffer->replaces) {
        verifier->history[buffer->replaces->id].replaced = true;
        verifier->changed_argument = true;
    }
    if (buffer->kind == BUFFER_INPUT || buffer->kind == BUFFER_CONSTANT)
        return "it writes an input or a constant";
    if (verifier->history[buffer->id].read && !buffer->has_versions)
        return "it writes a buffer that has been read";
    if (buffer->kind == BUFFER_CHECK && verifier->changed_argument)
        return "it checks after an argument has changed";
    return NULL;
}

static const char *check_access(const Kernel *kernel, const Access *access) {
    Range range = access->index->range;
    if (access->value->dtype != access->buffer->type.dtype)
        return "an access is not of its buffer's type";
    if (!access_guard(access) &&
        (range.high < 0 || range.low >= shape_elements(&access->buffer->type.shape)))
        return "an access lies outside its buffer";
    if (kernel->known_after[access->is_store ? access->index->id : access->value->id])
        return "where it reads or writes depends on a total";
    if ((access->parts & PART_OUTER) &&
        ((kernel->varies[access->index->id] | kernel->varies[access->value->id]) & kernel->reduced))
        return "the outer part depends on a reduced axis";
    return NULL;
}

static const char *check_kernel(Verifier *verifier, const Kernel *kernel) {
    const char *broken = NULL;
    if (!kernel->reductions.count != !kernel->reduced)
        return "its reductions and its reduced axes disagree";
    AxisSet kept = all_axes(kernel->rank) & ~kernel->reduced;
    if (kernel->kind == KERNEL_MULTIPASS && (kept & (kept + 1)))
        return "it has several passes, and its reduced axes are not its last";
    VEC_EACH (access, kernel->accesses) {
        broken = broken ? broken : check_access(kernel, access);
        if (!broken && !access->is_store)
            broken = check_load(verifier, access);
    }
    VEC_EACH (access, kernel->accesses)
        if (!broken && access->is_store)
            broken = check_store(verifier, access);
    return broken;
}

frit_status kernels_verify(const KernelList *list) {
    Verifier verifier = {.history = NEW_ARRAY(list->arena, History, list->buffers.count)};
    for (int i = 0; i < list->kernels.count; i++) {
        const Kernel *kernel = list->kernels.items[i];
        const char *broken = check_kernel(&verifier, kernel);
        if (kernel_is_control(kernel) && verifier.changed_argument && !list->is_body)
            broken = "it may be cancelled after an argument has changed";
        if (!broken && kernel->kind == KERNEL_LOOP && kernels_verify(kernel->loop->body))
            broken = frit_last_error();
        if (broken)
            return fail(FRIT_ERROR_INTERNAL, "malformed kernel %d: %s", i, broken);
    }
    return FRIT_OK;
}
