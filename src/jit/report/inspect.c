/* Looking at a compile between its passes: verification, FRIT_DEBUG and frit_explain. */
#include "jit/compilation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const view_names[VIEW_COUNT] = {
    "graph", "simplified", "kernels", "report", "dot", "loops", "llvm", "assembly", "cuda"};

static CompileView view_named(Compilation *c, const char *who, const char *name, size_t length) {
    Text known = {.arena = &c->arena};
    for (CompileView view = 0; view < VIEW_COUNT; view++) {
        if (strlen(view_names[view]) == length && !strncmp(name, view_names[view], length))
            return view;
        text_append(&known, "%s%s", view ? ", " : "", view_names[view]);
    }
    arena_fail(&c->arena, FRIT_ERROR_VALUE, "%s: \"%.*s\" is not one of %s", who, (int)length, name,
               known.chars);
}

static void choose_wanted(Compilation *c) {
    CompileView view = c->wanted = view_named(c, "explain", c->wanted_name, strlen(c->wanted_name));
    if (targets_gpu(&c->options) ? view == VIEW_LLVM || view == VIEW_ASSEMBLY : view == VIEW_CUDA)
        arena_fail(&c->arena, FRIT_ERROR_VALUE, "explain: a program for %s has no \"%s\" view",
                   c->options.target_name, c->wanted_name);
    c->shows[view] = true;
}

void read_debug_setting(Compilation *c) {
    const char *list = getenv("FRIT_DEBUG");
    while (list && *list) {
        size_t length = strcspn(list, ",");
        CompileView view = view_named(c, "FRIT_DEBUG", list, length);
        c->shows[view] = c->prints[view] = true;
        list += length + (list[length] == ',');
    }
    if (c->wanted_name)
        choose_wanted(c);
}

static frit_status verify(const Compilation *c, CompileView view) {
    switch (view) {
    case VIEW_GRAPH:
        return graph_verify(c->graph);
    case VIEW_SIMPLIFIED:
        return graph_verify(c->simple);
    case VIEW_KERNELS:
        return kernels_verify(c->kernels);
    case VIEW_LOOPS:
        return module_verify(c->module);
    default:
        return FRIT_OK;
    }
}

void show(Compilation *c, CompileView view, const char *text) {
    text = text ? text : "";
    if (c->prints[view])
        fprintf(stderr, "== frit: %s ==\n%s", view_names[view], text);
    if (!c->wanted_name || view != c->wanted)
        return;
    c->wanted_text = strdup(text);
    if (!c->wanted_text)
        arena_fail(&c->arena, FRIT_ERROR_MEMORY, "out of memory: wanted %zu bytes of text",
                   strlen(text));
}

static const char *print(Compilation *c, CompileView view) {
    Text text = {.arena = &c->arena};
    if (view == VIEW_KERNELS)
        kernels_print(&text, c->kernels);
    else if (view == VIEW_DOT)
        draw_program(c, &text);
    else if (view == VIEW_LOOPS)
        module_print(&text, c->module);
    else
        graph_print(&text, view == VIEW_GRAPH ? c->graph : c->simple);
    return text.chars;
}

void inspect(Compilation *c, CompileView view) {
#ifdef FRIT_VERIFY
    const bool always_verifies = true;
#else
    const bool always_verifies = false;
#endif
    if (c->shows[view])
        show(c, view, print(c, view));
    if (always_verifies || c->shows[view])
        arena_require(&c->arena, verify(c, view));
}

char *frit_explain(const frit_graph *graph, const frit_options *options, const char *view) {
    if (!view)
        return fail_null(FRIT_ERROR_VALUE, "explain: the view is NULL");
    Compilation c = {.graph = graph, .wanted_name = view};
    Program *program = compile(&c, options);
    if (!program) {
        free(c.wanted_text);
        return NULL;
    }
    frit_program_free(program);
    return c.wanted_text;
}
