/* The text of kernels. */
#include "ir/graph/region.h"
#include "ir/kernel/kernel.h"

#include <inttypes.h>

static void print_extents(Text *text, const Kernel *kernel, AxisSet axes) {
    const char *separator = "";
    text_append(text, "[");
    for (int axis = 0; axis < kernel->rank; axis++) {
        if (axis_in(axes, axis)) {
            text_append(text, "%s%" PRId64, separator, kernel->extents[axis]);
            separator = ", ";
        }
    }
    text_append(text, "]");
}

/* Each kind of work once, with a count if it recurs. */
static void print_work(Text *text, const Kernel *kernel) {
    const NodeVec *nodes = &kernel->nodes;
    const char *separator = ": ";
    bool *counted = NEW_ARRAY(text->arena, bool, nodes->count);
    for (int i = 0; i < nodes->count; i++) {
        const Node *node = nodes->items[i];
        if (counted[i] || !node_is_work(node))
            continue;
        int count = 0;
        for (int j = i; j < nodes->count; j++) {
            if (node_name(nodes->items[j]) == node_name(node)) {
                counted[j] = true;
                count++;
            }
        }
        text_append(text, "%s%s", separator, node_name(node));
        if (count > 1)
            text_append(text, " x%d", count);
        separator = ", ";
    }
    if (*separator == ':')
        text_append(text, ": copy");
}

static void print_loop_summary(Text *text, const KernelLoop *loop) {
    if (loop->most_steps == INT64_MAX)
        text_append(text, "loop");
    else
        text_append(text, "loop of %s%" PRId64 " step%s", loop_may_end_early(loop) ? "up to " : "",
                    loop->most_steps, loop->most_steps == 1 ? "" : "s");
}

const char *kernel_kind_name(KernelKind kind) {
    static const char *const names[] = {
        [KERNEL_MAP] = "map",           [KERNEL_REDUCE] = "reduce",   [KERNEL_MULTIPASS] = "reduce",
        [KERNEL_DOT] = "dot",           [KERNEL_SCATTER] = "scatter", [KERNEL_LOOP] = "loop",
        [KERNEL_EXCHANGE] = "exchange", [KERNEL_CALL] = "call"};
    return names[kind];
}

void kernel_print_summary(Text *text, const Kernel *kernel) {
    if (kernel->kind == KERNEL_LOOP) {
        print_loop_summary(text, kernel->loop);
        return;
    }
    if (kernel->kind == KERNEL_EXCHANGE) {
        text_append(text, "exchange of %d array%s: %s", kernel->exchange->parts.count,
                    kernel->exchange->parts.count == 1 ? "" : "s",
                    node_name(kernel->nodes.items[0]));
        return;
    }
    text_append(text, "%s ", kernel_kind_name(kernel->kind));
    print_extents(text, kernel, ~kernel->reduced);
    if (kernel->reduced) {
        text_append(text, " over ");
        print_extents(text, kernel, kernel->reduced);
    }
    if (kernel->kind == KERNEL_MULTIPASS)
        text_append(text, " in %d passes", kernel->passes);
    print_work(text, kernel);
}

static void print_buffer(Text *text, const Buffer *buffer) {
    static const char *const kinds[BUFFER_KIND_COUNT] = {"input", "output", "constant", "check",
                                                         "temporary"};
    text_append(text, "%s %d", kinds[buffer->kind], buffer->index);
}

static void print_kernel(Text *text, const Kernel *kernel) {
    kernel_print_summary(text, kernel);
    text_append(text, "\n");
    if (kernel->kind == KERNEL_LOOP) {
        text_append(text, "{\n");
        kernels_print(text, kernel->loop->body);
        text_append(text, "}\n");
    } else {
        function_print(text, kernel->body);
    }
    VEC_EACH (binding, kernel->bindings) {
        text_append(text, "  %%%d is ", binding->pointer->id);
        print_buffer(text, binding->buffer);
        if (binding->buffer->replaces) {
            text_append(text, " in place of ");
            print_buffer(text, binding->buffer->replaces);
        }
        text_append(text, ", %s\n", type_text(&binding->buffer->type).chars);
    }
    VEC_EACH (reduction, kernel->reductions) {
        text_append(text, "  %%%d is the %s over ", reduction->result->id,
                    op_table[reduction->combine].name);
        inst_print_name(text, reduction->term);
        if (reduction->factor) {
            text_append(text, " * ");
            inst_print_name(text, reduction->factor);
        }
        text_append(text, "\n");
    }
    VEC_EACH (access, kernel->accesses) {
        if (!access->is_store)
            continue;
        text_append(text, "  %s %%%d[", access->parts == PART_INNER ? "store" : "then store",
                    access->pointer->id);
        inst_print_name(text, access->index);
        text_append(text, "] = ");
        inst_print_name(text, access->value);
        text_append(text, "\n");
    }
}

void kernels_print(Text *text, const KernelList *list) {
    for (int i = 0; i < list->kernels.count; i++) {
        text_append(text, "kernel %d: ", i);
        print_kernel(text, list->kernels.items[i]);
    }
}
