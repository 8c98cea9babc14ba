/* Finds a program's largest arrays, for the message that a call gives when memory runs out. */
#include "jit/compilation.h"
#include "passes/schedule/cpu/schedule.h"

enum { LISTED = 4 };

/* In descending order of size, and then NULL. */
typedef struct Largest {
    const Buffer *buffers[LISTED];
} Largest;

static void consider(Largest *largest, const Buffer *buffer) {
    for (int i = 0; i < LISTED && buffer; i++) {
        const Buffer *held = largest->buffers[i];
        if (!held || type_bytes(&buffer->type) > type_bytes(&held->type)) {
            largest->buffers[i] = buffer;
            buffer = held;
        }
    }
}

/* Only buffers with memory of their own count. A loop body's inputs and outputs are views, and of a
 * temporary that is private to a thread, only one tile ever exists. */
static void consider_list(Largest *largest, const KernelList *list, const Slot *slots) {
    VEC_EACH (entry, list->buffers) {
        const Buffer *buffer = *entry;
        bool has_memory = buffer->kind == BUFFER_TEMPORARY
                              ? !buffer->whole && (!slots || !slots[buffer->id].is_private)
                              : !list->is_body && !buffer->replaces && buffer->kind != BUFFER_CHECK;
        if (has_memory)
            consider(largest, buffer);
    }
}

static void consider_cpu(Largest *largest, const Schedule *schedule) {
    consider_list(largest, schedule->list, schedule->slots);
    VEC_EACH (step, schedule->steps)
        if ((*step)->body)
            consider_cpu(largest, (*step)->body);
}

static void consider_gpu(Largest *largest, const KernelList *list) {
    consider_list(largest, list, NULL);
    VEC_EACH (kernel, list->kernels)
        if ((*kernel)->kind == KERNEL_LOOP)
            consider_gpu(largest, (*kernel)->loop->body);
}

static void print_array(Text *text, const Buffer *buffer) {
    text_append(text, "\n  %zu bytes: %s, ", type_bytes(&buffer->type),
                type_text(&buffer->type).chars);
    if (buffer->kind == BUFFER_INPUT) {
        text_append(text, "argument %d", buffer->index);
        return;
    }
    if (buffer->kind == BUFFER_OUTPUT)
        text_append(text, "result %d", buffer->index);
    else
        text_append(text, "a %s", buffer->kind == BUFFER_CONSTANT ? "constant" : "temporary");
    text_append(text, "%s", location_suffix(&buffer->node->location).chars);
}

void describe_largest_arrays(Compilation *c, const Schedule *schedule) {
    Largest largest = {0};
    if (schedule)
        consider_cpu(&largest, schedule);
    else
        consider_gpu(&largest, c->kernels);
    Text text = {.arena = &c->arena};
    for (int i = 0; i < LISTED && largest.buffers[i]; i++)
        print_array(&text, largest.buffers[i]);
    if (largest.buffers[0])
        c->program->largest_arrays = keep_string(c, text.chars);
}
