/* The graph in Graphviz's DOT language: a box of ops for each kernel, and the arrays between them.
 * An op that several kernels recompute is in each. A loop's box holds the kernels of its body. */
#include "base/quote.h"
#include "jit/compilation.h"

#include <stdio.h>

/* The whole program, or a loop's body. */
typedef struct Sheet {
    const Compilation *c;
    Text *boxes, *arrows; /* an arrow inside a box would pull both of its ends in */
    const KernelList *list;
    const Kernel *loop;
    const struct Sheet *outer;
    bool *is_drawn; /* by buffer id */
} Sheet;

typedef struct Name {
    char chars[32];
} Name;

static void draw_kernels(Sheet *sheet);

static Name op_name(const Kernel *kernel, const Node *node) {
    Name name;
    snprintf(name.chars, sizeof name.chars, "k%d_%d", kernel->number, node ? node->id + 1 : 0);
    return name;
}

/* A body's inputs and outputs are views of the arrays around its loop. */
static Name array_name(const Sheet *sheet, const Buffer *buffer) {
    if (sheet->loop && buffer->kind <= BUFFER_OUTPUT) {
        const KernelLoop *loop = sheet->loop->loop;
        const Buffer *own = buffer->replaces ? buffer->replaces : buffer;
        if (own->kind == BUFFER_OUTPUT)
            return array_name(sheet->outer, loop->histories[own->index]);
        if (own->index && loop->inputs[own->index])
            return array_name(sheet->outer, loop->inputs[own->index]);
        return op_name(sheet->loop, NULL);
    }
    Name name;
    snprintf(name.chars, sizeof name.chars, "a%d_%d", sheet->loop ? sheet->loop->number + 1 : 0,
             buffer->id);
    sheet->is_drawn[buffer->id] = true;
    return name;
}

static void draw_arrow(const Sheet *sheet, Name from, Name to) {
    text_append(sheet->arrows, "%s -> %s;\n", from.chars, to.chars);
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

/* Stands for the kernel where none of its ops does. */
static Name hub(const Kernel *kernel) {
    const Node *last = kernel->nodes.count ? kernel->nodes.items[kernel->nodes.count - 1] : NULL;
    return op_name(kernel, last && is_shown(last) ? last : NULL);
}

static void draw_load(const Sheet *sheet, const Kernel *kernel, const Buffer *buffer) {
    bool has_user = false;
    VEC_EACH (node, kernel->nodes)
        for (int i = 0; i < (*node)->operand_count; i++)
            if ((*node)->operands[i] == buffer->node) {
                draw_arrow(sheet, array_name(sheet, buffer), op_name(kernel, *node));
                has_user = true;
            }
    if (!has_user)
        draw_arrow(sheet, array_name(sheet, buffer), hub(kernel));
}

static void draw_ops(const Sheet *sheet, const Kernel *kernel) {
    bool needs_hub = true;
    VEC_EACH (entry, kernel->nodes) {
        const Node *node = *entry;
        needs_hub = !is_shown(node);
        if (!is_shown(node))
            continue;
        text_append(sheet->boxes, "%s [label=\"%s\"%s];\n", op_name(kernel, node).chars,
                    node_name(node), node_is_work(node) ? "" : ", style=dashed");
        for (int i = 0; i < node->operand_count; i++)
            if (computes(kernel, node->operands[i]))
                draw_arrow(sheet, op_name(kernel, node->operands[i]), op_name(kernel, node));
    }
    if (needs_hub)
        text_append(sheet->boxes, "%s [label=\"%s\"];\n", hub(kernel).chars,
                    kernel->nodes.count ? "fill" : "copy");
    VEC_EACH (access, kernel->accesses) {
        const Node *node = access->buffer->node;
        if (access->is_store)
            draw_arrow(sheet, computes(kernel, node) ? op_name(kernel, node) : hub(kernel),
                       array_name(sheet, access->buffer));
        else
            draw_load(sheet, kernel, access->buffer);
    }
}

static void draw_kernel(const Sheet *sheet, const Kernel *kernel) {
    const frit_kernel_info *info = &sheet->c->program->kernels.items[kernel->number];
    Text *text = sheet->boxes;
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
        draw_kernels(
            &(Sheet){sheet->c, text, sheet->arrows, kernel->loop->body, kernel, sheet, NULL});
    } else {
        draw_ops(sheet, kernel);
    }
    text_append(text, "}\n");
}

static void draw_kernels(Sheet *sheet) {
    static const char *const kinds[BUFFER_KIND_COUNT] = {"argument", "output", "constant", "check"};
    sheet->is_drawn = NEW_ARRAY(sheet->boxes->arena, bool, sheet->list->buffers.count);
    VEC_EACH (kernel, sheet->list->kernels)
        draw_kernel(sheet, *kernel);
    VEC_EACH (entry, sheet->list->buffers) {
        const Buffer *buffer = *entry;
        if (!sheet->is_drawn[buffer->id])
            continue;
        text_append(sheet->boxes, "%s [shape=box, label=\"", array_name(sheet, buffer).chars);
        if (kinds[buffer->kind])
            text_append(sheet->boxes, "%s %d\\n", kinds[buffer->kind], buffer->index);
        text_append(sheet->boxes, "%s\"];\n", type_text(&buffer->type).chars);
    }
}

void draw_program(const Compilation *c, Text *text) {
    Text arrows = {.arena = text->arena};
    text_append(text, "strict digraph program {\n"
                      "graph [fontname=\"sans-serif\", fontsize=10, style=\"rounded,filled\"];\n"
                      "node [fontname=\"sans-serif\", fontsize=11, height=0.3];\n");
    draw_kernels(&(Sheet){.c = c, .boxes = text, .arrows = &arrows, .list = c->kernels});
    text_append(text, "%s}\n", arrows.chars ? arrows.chars : "");
}
