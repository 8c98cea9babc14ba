/* Looking at a compile between its passes: verification, and the FRIT_DEBUG setting. */
#include "jit/compilation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const view_names[VIEW_COUNT] = {"graph", "simplified", "kernels", "report",
                                                   "loops", "llvm",       "assembly"};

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
        return module_verify(&c->schedule->module);
    default:
        return FRIT_OK;
    }
}

static void show_native(Compilation *c, CpuFormat format) {
    const Module *module = &c->schedule->module;
    Blob source = {0};
    require_ok(c, cpu_emit(module->functions.items, module->functions.count, "", &c->options.target,
                           format, &source));
    fputs(source.bytes, stderr);
    free(source.bytes);
}

static void show(Compilation *c, View view) {
    Text text = {.arena = &c->arena};
    fprintf(stderr, "== frit: %s ==\n", view_names[view]);
    if (view == VIEW_GRAPH || view == VIEW_SIMPLIFIED)
        graph_print(&text, view == VIEW_GRAPH ? c->graph : c->simple);
    else if (view == VIEW_KERNELS)
        kernels_print(&text, c->kernels);
    else if (view == VIEW_REPORT)
        text_append(&text, "%s", c->program->report);
    else if (view == VIEW_LOOPS)
        module_print(&text, &c->schedule->module);
    else
        show_native(c, view == VIEW_LLVM ? CPU_LLVM_IR : CPU_ASSEMBLY);
    if (text.chars)
        fputs(text.chars, stderr);
}

void inspect(Compilation *c, View view) {
#ifdef FRIT_VERIFY
    const bool always_verifies = true;
#else
    const bool always_verifies = false;
#endif
    if (c->shows[view])
        show(c, view);
    if (always_verifies || c->shows[view])
        require_ok(c, verify(c, view));
}
