/* The header that goes with a library. */
#include "base/integer.h"
#include "export/export.h"

#include <string.h>

static const char *const role_texts[] = {
    [FRIT_ROLE_ARGUMENT] = "",
    [FRIT_ROLE_NUMBER] = "",
    [FRIT_ROLE_UPDATED] = ", updated in place",
    [FRIT_ROLE_RESULT] = ", a result",
};

static const char *in_capitals(Arena *arena, const char *name) {
    char *copy = arena_string(arena, name);
    for (char *at = copy; *at; at++)
        if (*at >= 'a' && *at <= 'z')
            *at = (char)(*at - 'a' + 'A');
    return copy;
}

static void describe_routine(Text *text, const Routine *routine) {
    const Program *program = routine->program;
    int64_t width = 0;
    VEC_EACH (parameter, routine->parameters)
        width = max64(width, (int64_t)strlen(parameter->identifier));
    text_append(text, "/* %s returns FRIT_CALL_OK, or the cause of its failure.", routine->name);
    if (program->executable.launch.threads > 1)
        text_append(text, " It has work for %d threads.", program->executable.launch.threads);
    text_append(text, "\n *\n");
    VEC_EACH (parameter, routine->parameters)
        text_append(text, " *     %-*s  %s%s\n", (int)width, parameter->identifier,
                    type_text(&parameter->type).chars, role_texts[parameter->role]);
    text_append(text, " */\n");
}

static void declare_routine(Text *text, const Routine *routine) {
    const char *name = routine->name;
    describe_routine(text, routine);
    bool is_long = routine->parameters.count > 3;
    text_append(text, "int %s(%s", name, is_long ? "\n    " : "");
    print_parameters(text, routine, is_long ? "\n    " : " ", false);
    text_append(text, ");\n");
    text_append(text, "int %s_generic(void *const *arrays, frit_call *call);\n", name);
    text_append(text, "const frit_exported *%s_info(void);\n", name);
    text_append(text, "#define %s_WORKSPACE_BYTES %zu\n\n", in_capitals(text->arena, name),
                routine_workspace_bytes(routine));
}

const char *write_header(Export *export, const char *file) {
    Text text = {.arena = &export->arena};
    const char *guard = in_capitals(&export->arena, export->routines.items[0].name);
    text_append(&text, "/* The functions of %s, compiled by frit %s for the target \"%s\".", file,
                FRIT_VERSION, export->options->target_name);
    if (targets_gpu(export->options))
        text_append(&text, "\n * Each array may be in the GPU's memory or the host's.");
    if (export->calls_lapack)
        text_append(&text, "\n * It opens LAPACK when it is first called: libopenblas.so.0, "
                           "liblapack.so.3,\n * or the file that FRIT_LAPACK names.");
    if (export->form != FORM_SHARED)
        text_append(&text, "\n * Link with %s.", link_flags(export));
    text_append(&text, " */\n#ifndef FRIT_EXPORTED_%s_H\n#define FRIT_EXPORTED_%s_H\n\n%s\n", guard,
                guard, carried_text("include/frit/exported.h"));
    text_append(&text,
                "#if FRIT_EXPORTED_VERSION != %d\n"
                "#error \"another header in this file is from an incompatible version of frit\"\n"
                "#endif\n\n"
                "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n",
                FRIT_EXPORTED_VERSION);
    VEC_EACH (routine, export->routines)
        declare_routine(&text, routine);
    text_append(&text, "#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
    return text.chars;
}
