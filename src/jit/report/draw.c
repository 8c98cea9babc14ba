/* The graph in Graphviz's DOT language: a box of ops for each kernel, and the arrays between them.
 * An op that several kernels recompute is in each. A loop's box holds the kernels of its body. */
#include "base/quote.h"
#include "jit/compilation.h"

#include <stdio.h>

/* The whole program, or a loop's body. */
typedef struct Drawing {
    const Compilation *c;
    Text *boxes, *arrows; /* an arrow inside a box would pull both of its ends in */
    const KernelList *list;
    const Kernel *loop;
    const struct Drawing *outer;
    bool *is_drawn; /* by buffer id */
} Drawing;

typedef struct DotName {
    char chars[32];
} DotName;

static void draw_kernels(Drawing *drawing);

static DotName op_name(const Kernel *kernel, const Node *node) {
    DotName name;
    snprintf(name.chars, sizeof name.chars, "k%d_%d", kernel->number, node ? node->id + 1 : 0);
    return name;
}

/* A body's inputs and outputs are views of the arrays around its loop. */
static DotName array_name(const Drawing *drawing, const Buffer *buffer) {
    if (drawing->loop && buffer->kind <= BUFFER_OUTPUT) {
        const KernelLoop *loop = drawing->loop->loop;
        const Buffer *own = buffer->replaces ? buffer->replaces : buffer;
        if (own->kind == BUFFER_OUTPUT)
            return array_name(drawing->outer, loop->histories[own->index]);
        if (own->index && loop->inputs[own->index])
            return array_name(drawing->outer, loop->inputs[own->index]);
        return op_name(drawing->loop, NULL);
    }
    DotName name;
    snprintf(name.chars, sizeof name.chars, "a%d_%d", drawing->loop ? drawing->loop->number + 1 : 0,
             buffer->id);
    drawing->is_drawn[buffer->id] = true;
    return name;
}

static void draw_arrow(const Drawing *drawing, DotName from, DotName to) {
    text_append(drawing->arrows, "%s -> %s;\n", from.chars, to.chars);
}

static bool is_shown(const Node *node) {
    return !node->filler;
}

static bool computes(const Kernel *kernel, const Node *node) {
    VEC_EACH (own, kernel->nodes)
        if (*own == node)
            return is_shown(node);
    return false;
}

/* The node for arrows that belong to no one op: the kernel's last op, or else a placeholder. */
static DotName hub(const Kernel *kernel) {
    const Node *last = kernel->nodes.count ? kernel->nodes.items[kernel->nodes.count - 1] : NULL;
    return op_name(kernel, last && is_shown(last) ? last : NULL);
}

static void draw_load(const Drawing *drawing, const Kernel *kernel, const Buffer *buffer) {
    bool has_user = false;
    VEC_EACH (node, kernel->nodes)
        for (int i = 0; i < (*node)->operand_count; i++)
            if ((*node)->operands[i] == buffer->node) {
                draw_arrow(drawing, array_name(drawing, buffer), op_name(kernel, *node));
                has_user = true;
            }
    if (!has_user)
        draw_arrow(drawing, array_name(drawing, buffer), hub(kernel));
}

static void draw_ops(const Drawing *drawing, const Kernel *kernel) {
    bool needs_hub = true;
    VEC_EACH (entry, kernel->nodes) {
        const Node *node = *entry;
        needs_hub = !is_shown(node);
        if (!is_shown(node))
            continue;
        text_append(drawing->boxes, "%s [label=\"%s\"%s];\n", op_name(kernel, node).chars,
                    node_name(node), node_is_work(node) ? "" : ", style=dashed");
        for (int i = 0; i < node->operand_count; i++)
            if (computes(kernel, node->operands[i]))
                draw_arrow(drawing, op_name(kernel, node->operands[i]), op_name(kernel, node));
    }
    if (needs_hub)
        text_append(drawing->boxes, "%s [label=\"%s\"];\n", hub(kernel).chars,
                    kernel->nodes.count ? "fill" : "copy");
    VEC_EACH (access, kernel->accesses) {
        const Node *node = access->buffer->node;
        if (access->is_store)
            draw_arrow(drawing, computes(kernel, node) ? op_name(kernel, node) : hub(kernel),
                       array_name(drawing, access->buffer));
        else
            draw_load(drawing, kernel, access->buffer);
    }
}

static void draw_kernel(const Drawing *drawing, const Kernel *kernel) {
    const frit_kernel_info *info = &drawing->c->program->kernels.items[kernel->number];
    Text *text = drawing->boxes;
    text_append(text, "subgraph cluster_%d {\nlabel=\"#%d ", kernel->number, kernel->number);
    if (kernel->kind == KERNEL_LOOP)
        text_append(text, "%s", info->summary);
    else
        text_append(text, "%s\\n%.0f FLOP, %.0f B", info->kind, info->flops, info->bytes);
    Text lines = {.arena = text->arena};
    print_source_lines(&lines, info);
    if (lines.chars) {
        text_append(text, "\\n");
        text_append_escaped(text, lines.chars, ESCAPE_DOT);
    }
    text_append(text, "\";\nfillcolor=\"%s\";\n",
                kernel->kind == KERNEL_LOOP ? "#fff6dd" : "#e8f0fa");
    if (kernel->kind == KERNEL_LOOP) {
        text_append(text, "%s [label=\"step\"];\n", op_name(kernel, NULL).chars);
        draw_kernels(&(Drawing){drawing->c, text, drawing->arrows, kernel->loop->body, kernel,
                                drawing, NULL});
    } else {
        draw_ops(drawing, kernel);
    }
    text_append(text, "}\n");
}

static void draw_kernels(Drawing *drawing) {
    static const char *const kinds[BUFFER_KIND_COUNT] = {"argument", "output", "constant", "check"};
    drawing->is_drawn = NEW_ARRAY(drawing->boxes->arena, bool, drawing->list->buffers.count);
    VEC_EACH (kernel, drawing->list->kernels)
        draw_kernel(drawing, *kernel);
    VEC_EACH (entry, drawing->list->buffers) {
        const Buffer *buffer = *entry;
        if (!drawing->is_drawn[buffer->id])
            continue;
        text_append(drawing->boxes, "%s [shape=box, label=\"", array_name(drawing, buffer).chars);
        if (kinds[buffer->kind])
            text_append(drawing->boxes, "%s %d\\n", kinds[buffer->kind], buffer->index);
        text_append(drawing->boxes, "%s\"];\n", type_text(&buffer->type).chars);
    }
}

void draw_program(const Compilation *c, Text *text) {
    Text arrows = {.arena = text->arena};
    text_append(text, "strict digraph program {\n"
                      "graph [fontname=\"sans-serif\", fontsize=10, style=\"rounded,filled\"];\n"
                      "node [fontname=\"sans-serif\", fontsize=11, height=0.3];\n");
    draw_kernels(&(Drawing){.c = c, .boxes = text, .arrows = &arrows, .list = c->kernels});
    text_append(text, "%s}\n", arrows.chars ? arrows.chars : "");
}
