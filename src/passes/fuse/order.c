/* Orders kernels, and makes updates in place safe. It needs the kernels that fusion made, and
 * leaves them in an order that keeps to passes/schedule/dependence.h.
 *
 * This is list scheduling in the order of the trace, with two kinds of wait. A kernel must wait for
 * the writers of what it reads. It should also wait, if it overwrites an input, for the checks and
 * for the other readers of that input. When only waits of the second kind are left, one kernel is
 * freed by sending its result to a temporary, from which a copy does the waiting instead. It is
 * one of the earliest epoch, so that a large array's update is not the one to give way.
 *
 * A buffer with versions has its readers and its writers take turns, by their epochs. */
#include "passes/fuse/fuse.h"

/* By buffer id. The counts are of kernels that have yet to be placed. */
typedef struct BufferState {
    IntVec readers, writers;
    int readers_left, writers_left;
    int replacement; /* of an input: the id of the output that takes its memory, or 0 */
} BufferState;

/* Of kernels, by their positions in the unordered list. An item may have a rank in its high half.
 */
typedef VEC(int64_t) KernelHeap;

typedef enum Readiness { WAITING, HELD, READY, PLACED } Readiness;

typedef struct Orderer {
    KernelList *list;
    Arena *arena;
    VEC(BufferState) buffers;
    VEC(Readiness) readiness; /* by position in the unordered list */
    KernelHeap ready, held;
    int exits_left;
    KernelVec ordered;
} Orderer;

static void heap_push(Arena *arena, KernelHeap *heap, int64_t item) {
    (void)VEC_PUSH(arena, *heap, item);
    int at = heap->count - 1;
    for (; at && heap->items[(at - 1) / 2] > item; at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = item;
}

static int heap_pop_least(KernelHeap *heap) {
    int least = (int)(heap->items[0] & INT32_MAX);
    int64_t last = heap->items[--heap->count];
    int at = 0;
    for (int child = 1; child < heap->count; at = child, child = 2 * at + 1) {
        child += child + 1 < heap->count && heap->items[child + 1] < heap->items[child];
        if (heap->items[child] >= last)
            break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = last;
    return least;
}

static BufferState *state_of(const Orderer *o, const Buffer *buffer) {
    return &o->buffers.items[buffer->id];
}

static int epoch_of(const Orderer *o, int index) {
    return o->list->kernels.items[index]->epoch;
}

static int64_t by_epoch(const Orderer *o, int index) {
    return (int64_t)epoch_of(o, index) << 32 | index;
}

static bool is_read(const Binding *binding) {
    return binding->mode == MODE_READ;
}

static int next_writer(const BufferState *state) {
    return state->writers.items[state->writers.count - state->writers_left];
}

/* The ways in which a call may end in the kernel. */
static int count_exits(const Orderer *o, const Kernel *kernel) {
    return kernel_check_count(kernel) + (kernel_is_control(kernel) && !o->list->is_body);
}

/* Copying an input over itself. */
static bool does_nothing(const Kernel *kernel) {
    if (kernel->accesses.count != 2)
        return false;
    const Access *load = &kernel->accesses.items[0];
    const Access *store = &kernel->accesses.items[1];
    return !load->is_store && store->buffer->replaces == load->buffer &&
           store->value == load->value && store->index == load->index;
}

/* Whether the kernel can overwrite an input as it goes: it reads only the element that it stores.
 */
static bool can_overwrite(const Kernel *kernel, const Buffer *output) {
    VEC_EACH (store, kernel->accesses) {
        if (!store->is_store || store->buffer != output)
            continue;
        VEC_EACH (load, kernel->accesses)
            if (load->buffer == output->replaces &&
                (load->index != store->index ||
                 kernel_binding(kernel, store->pointer)->mode == MODE_MODIFY))
                return false;
    }
    return true;
}

/* Whether the nth reader of a buffer with versions wants one from before the next writer's. */
static bool precedes_next_writer(const Orderer *o, const BufferState *state, int nth) {
    return nth < state->readers.count &&
           epoch_of(o, state->readers.items[nth]) < epoch_of(o, next_writer(state));
}

static int readers_placed(const BufferState *state) {
    return state->readers.count - state->readers_left;
}

/* A buffer's modifiers were enrolled after its first writer, in the order in which they must go. */
static bool waits_for(const Orderer *o, int index, const Binding *binding) {
    const BufferState *state = state_of(o, binding->buffer);
    bool has_versions = binding->buffer->has_versions;
    if (is_read(binding))
        return state->writers_left &&
               (!has_versions || epoch_of(o, next_writer(state)) <= epoch_of(o, index));
    return binding->mode == MODE_MODIFY &&
           (next_writer(state) != index ||
            (has_versions && precedes_next_writer(o, state, readers_placed(state))));
}

static bool must_wait(const Orderer *o, int index) {
    VEC_EACH (binding, o->list->kernels.items[index]->bindings)
        if (waits_for(o, index, binding))
            return true;
    return false;
}

/* An output that the kernel writes in place of an input that is not yet free, or NULL. */
static Buffer *premature_output(const Orderer *o, const Kernel *kernel) {
    VEC_EACH (write, kernel->bindings) {
        const Buffer *input = write->buffer->replaces;
        if (is_read(write) || !input || does_nothing(kernel))
            continue;
        int other_readers = state_of(o, input)->readers_left;
        VEC_EACH (read, kernel->bindings)
            other_readers -= read->buffer == input;
        if (other_readers || o->exits_left || !can_overwrite(kernel, write->buffer))
            return write->buffer;
    }
    return NULL;
}

static void reconsider(Orderer *o, int index) {
    const Kernel *kernel = o->list->kernels.items[index];
    Readiness *readiness = &o->readiness.items[index];
    if (*readiness >= READY || must_wait(o, index))
        return;
    if (!premature_output(o, kernel)) {
        *readiness = READY;
        heap_push(o->arena, &o->ready, index);
    } else if (*readiness == WAITING) {
        *readiness = HELD;
        heap_push(o->arena, &o->held, by_epoch(o, index));
    }
}

static void reconsider_all(Orderer *o, IntVec indices) {
    VEC_EACH (index, indices)
        reconsider(o, *index);
}

static void reconsider_version(Orderer *o, const BufferState *state) {
    for (int nth = readers_placed(state); precedes_next_writer(o, state, nth); nth++)
        reconsider(o, state->readers.items[nth]);
}

static void sort_by_epoch(const Orderer *o, IntVec *indices) {
    KernelHeap heap = {0};
    VEC_EACH (index, *indices)
        heap_push(o->arena, &heap, by_epoch(o, *index));
    for (int i = 0; heap.count; i++)
        indices->items[i] = heap_pop_least(&heap);
}

static void enrol(Orderer *o, int index) {
    while (o->buffers.count < o->list->buffers.count)
        (void)VEC_PUSH(o->arena, o->buffers, (BufferState){0});
    (void)VEC_PUSH(o->arena, o->readiness, WAITING);
    o->exits_left += count_exits(o, o->list->kernels.items[index]);
    VEC_EACH (binding, o->list->kernels.items[index]->bindings) {
        BufferState *state = state_of(o, binding->buffer);
        if (is_read(binding)) {
            (void)VEC_PUSH(o->arena, state->readers, index);
            state->readers_left++;
        } else {
            (void)VEC_PUSH(o->arena, state->writers, index);
            state->writers_left++;
            if (binding->buffer->replaces)
                state_of(o, binding->buffer->replaces)->replacement = binding->buffer->id;
        }
    }
}

static void place(Orderer *o, int index) {
    Kernel *kernel = o->list->kernels.items[index];
    o->readiness.items[index] = PLACED;
    (void)VEC_PUSH(o->arena, o->ordered, kernel);
    VEC_EACH (binding, kernel->bindings) {
        BufferState *state = state_of(o, binding->buffer);
        if (is_read(binding)) {
            if (--state->readers_left <= 1 && state->replacement)
                reconsider_all(o, o->buffers.items[state->replacement].writers);
            if (binding->buffer->has_versions && state->writers_left)
                reconsider(o, next_writer(state));
        } else if (--state->writers_left) {
            if (binding->buffer->has_versions)
                reconsider_version(o, state);
            reconsider(o, next_writer(state));
        } else {
            reconsider_all(o, state->readers);
        }
    }
    int exits = count_exits(o, kernel);
    o->exits_left -= exits;
    for (int other = 0; exits && !o->exits_left && other < o->readiness.count; other++)
        reconsider(o, other);
}

/* Turns the output into a temporary, and adds a kernel that copies it to a new output. */
static void detour(Orderer *o, Buffer *buffer) {
    KernelList *list = o->list;
    Buffer *output = buffer_new(list, BUFFER_TEMPORARY, buffer->node);
    Buffer temporary = *output;
    *output = *buffer;
    output->id = temporary.id;
    temporary.id = buffer->id;
    temporary.has_versions = buffer->has_versions;
    *buffer = temporary;
    list->of_kind[BUFFER_OUTPUT].items[output->index] = output;
    list->of_kind[BUFFER_TEMPORARY].items[buffer->index] = buffer;

    Kernel *copy = kernel_copy(o->arena, buffer, output);
    copy->epoch = LAST_EPOCH;
    (void)VEC_PUSH(o->arena, list->kernels, copy);
    enrol(o, list->kernels.count - 1);
    reconsider_all(o, state_of(o, buffer)->writers);
}

static void free_first_held(Orderer *o) {
    int index = heap_pop_least(&o->held);
    while (o->readiness.items[index] == HELD)
        detour(o, premature_output(o, o->list->kernels.items[index]));
}

void order_kernels(KernelList *list) {
    Orderer o = {.list = list, .arena = list->arena};
    for (int index = 0; index < list->kernels.count; index++)
        enrol(&o, index);
    for (int id = 0; id < o.buffers.count; id++)
        if (list->buffers.items[id]->has_versions)
            sort_by_epoch(&o, &o.buffers.items[id].readers);
    for (int index = 0; index < list->kernels.count; index++)
        reconsider(&o, index);
    while (o.ready.count || o.held.count) {
        if (o.ready.count)
            place(&o, heap_pop_least(&o.ready));
        else
            free_first_held(&o);
    }
    if (o.ordered.count != list->kernels.count)
        arena_fail(o.arena, FRIT_ERROR_INTERNAL, "the kernels depend on each other in a cycle");

    list->kernels.count = 0;
    VEC_EACH (kernel, o.ordered)
        if (!does_nothing(*kernel))
            list->kernels.items[list->kernels.count++] = *kernel;
}
