/* Looking at a compile between its passes: verification, and the FRIT_DEBUG setting. */
#include "jit/compilation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const view_names[VIEW_COUNT] = {"graph", "simplified", "kernels",  "report",
                                                   "loops", "llvm",       "assembly", "cuda"};

static View view_named(Compilation *c, const char *name, size_t length) {
    Text known = {.arena = &c->arena};
    for (View view = 0; view < VIEW_COUNT; view++) {
        if (strlen(view_names[view]) == length && !strncmp(name, view_names[view], length))
            return view;
        text_append(&known, "%s%s", view ? ", " : "", view_names[view]);
    }
    arena_escape(&c->arena, fail(FRIT_ERROR_VALUE, "FRIT_DEBUG: \"%.*s\" is not one of %s",
                                 (int)length, name, known.chars));
}

void read_debug_setting(Compilation *c) {
    const char *list = getenv("FRIT_DEBUG");
    while (list && *list) {
        size_t length = strcspn(list, ",");
        c->shows[view_named(c, list, length)] = true;
        list += length + (list[length] == ',');
    }
}

static frit_status verify(const Compilation *c, View view) {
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

void show(const Compilation *c, View view, const char *text) {
    if (c->shows[view])
        fprintf(stderr, "== frit: %s ==\n%s", view_names[view], text ? text : "");
}

static const char *print(Compilation *c, View view) {
    Text text = {.arena = &c->arena};
    if (view == VIEW_KERNELS)
        kernels_print(&text, c->kernels);
    else if (view == VIEW_LOOPS)
        module_print(&text, c->module);
    else
        graph_print(&text, view == VIEW_GRAPH ? c->graph : c->simple);
    return text.chars;
}

void inspect(Compilation *c, View view) {
#ifdef FRIT_VERIFY
    const bool always_verifies = true;
#else
    const bool always_verifies = false;
#endif
    if (c->shows[view])
        show(c, view, print(c, view));
    if (always_verifies || c->shows[view])
        require_ok(c, verify(c, view));
}
