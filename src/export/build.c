/* Has the system's tools make a library of the objects, the glue and the runtime's sources.
 *
 * Every form starts as one object in which only the entries are global. So nothing of one library
 * can meet another's, or frit's own, however they are linked. */
#include "base/system/file.h"
#include "export/export.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#ifdef __x86_64__
#define HOST_ARCHITECTURE "x86_64"
#else
#define HOST_ARCHITECTURE "aarch64"
#endif

/* The carried files that are compiled, by the starts of their paths. */
static const char *const cpu_sources[] = {
    "src/export/entries/call", "src/export/entries/cpu", "src/export/entries/processor",
    "src/runtime/cpu/launch",  "src/base/error",         NULL};
static const char *const cuda_sources[] = {"src/export/entries/call", "src/export/entries/cuda",
                                           "src/runtime/", "src/base/", NULL};
static const char *const native_sources[] = {"src/native/lapack", "src/base/dtype",
                                             "src/base/system/search", NULL};

/* Given the path of a file in carried_files, that of the next. */
static const char *next_carried_file(const char *path) {
    const char *text = path + strlen(path) + 1;
    return text + strlen(text) + 1;
}

const char *carried_text(const char *path) {
    const char *file = carried_files;
    while (*file && strcmp(file, path) != 0)
        file = next_carried_file(file);
    return *file ? file + strlen(file) + 1 : "";
}

const char *link_flags(const Export *export) {
    if (targets_gpu(export->options))
        return "-pthread -ldl -lm";
    if (export->has_natives)
        return export->is_threaded ? "-fopenmp -ldl -lm" : "-pthread -ldl -lm";
    return export->is_threaded ? "-fopenmp -lm" : "-lm";
}

static char *path_in_folder(Export *export, const char *file) {
    return arena_format(&export->arena, "%s/%s", export->folder, file);
}

void put_file(Export *export, const char *file, const void *data, size_t size) {
    char *path = path_in_folder(export, file);
    for (char *slash = path + strlen(export->folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    FILE *stream = fopen(path, "we");
    bool is_written = stream && (!size || fwrite(data, size, 1, stream));
    if ((stream && fclose(stream)) || !is_written)
        arena_escape(&export->arena, fail_file("write", path));
}

static void put_text(Export *export, const char *file, const char *text) {
    put_file(export, file, text, strlen(text));
}

static const char *choose_compiler(Export *export) {
    const char *chosen = getenv("FRIT_CC");
    if (chosen && chosen[strspn(chosen, " \t")])
        return chosen;
    const char *triple = targets_gpu(export->options) ? NULL : export->options->target.triple;
    if (!triple || strncmp(triple, HOST_ARCHITECTURE, strlen(HOST_ARCHITECTURE)) == 0)
        return "cc";
    return arena_format(&export->arena, "%.*s-linux-gnu-gcc", (int)strcspn(triple, "-"), triple);
}

static Command compiler(Export *export, const char *arguments) {
    Command command = {.arena = &export->arena, .folder = export->folder};
    command_add_all(&command, export->compiler);
    command_add_all(&command, arguments);
    return command;
}

/* One of the binutils, for the compiler's target. */
static const char *find_tool(Export *export, const char *name) {
    Command question = compiler(export, arena_format(&export->arena, "-print-prog-name=%s", name));
    return command_run(&question);
}

static void run_tool(Export *export, const char *tool, const char *arguments) {
    Command command = {.arena = &export->arena, .folder = export->folder};
    command_add(&command, tool);
    command_add_all(&command, arguments);
    command_run(&command);
}

/* Whether the file has a native function that the library calls. */
static bool serves_native(const Export *export, const char *path) {
    static const char folder[] = "src/native/";
    if (strncmp(path, folder, strlen(folder)) != 0)
        return false;
    VEC_EACH (routine, export->routines)
        VEC_EACH (name, routine->program->natives)
            if (!strncmp(path + strlen(folder), *name, strlen(*name)))
                return true;
    return false;
}

static bool is_among(const char *path, const char *const *starts) {
    while (*starts && strncmp(path, *starts, strlen(*starts)) != 0)
        starts++;
    return *starts != NULL;
}

static bool is_compiled(const Export *export, const char *path) {
    return path[strlen(path) - 1] == 'c' &&
           (is_among(path, targets_gpu(export->options) ? cuda_sources : cpu_sources) ||
            serves_native(export, path) || (export->has_natives && is_among(path, native_sources)));
}

/* Compiles the source, and gives its object to the linker. */
static void add_source(Export *export, Command *linker, const char *source) {
    const char *object = arena_format(&export->arena, "%s.o", source);
    Command command = compiler(
        export, "-c -std=c11 -O1 -ftree-vectorize -w -fPIC -ffunction-sections -fdata-sections "
                "-D_GNU_SOURCE -Iinclude -Isrc -o");
    command_add(&command, object);
    command_add(&command, source);
    if (export->is_threaded)
        command_add(&command, "-fopenmp");
    command_run(&command);
    command_add(linker, object);
}

static void add_runtime(Export *export, Command *linker) {
    for (const char *file = carried_files; *file; file = next_carried_file(file))
        put_text(export, file, file + strlen(file) + 1);
    for (const char *file = carried_files; *file; file = next_carried_file(file))
        if (is_compiled(export, file))
            add_source(export, linker, file);
}

/* Whether an earlier routine has the same code, whose symbols may be defined only once. */
static bool repeats_code(const RoutineVec *routines, const Routine *routine) {
    for (const Routine *other = routines->items; other < routine; other++)
        if (strcmp(other->program->entry_symbol, routine->program->entry_symbol) == 0)
            return true;
    return false;
}

static void add_objects(Export *export, Command *linker) {
    VEC_EACH (routine, export->routines)
        VEC_EACH (object, routine->program->objects) {
            if (repeats_code(&export->routines, routine))
                break;
            const char *file = arena_format(&export->arena, "code_%d.o", linker->words.count);
            put_file(export, file, object->bytes, object->size);
            command_add(linker, file);
        }
}

/* Makes library.o by a partial link. Then objcopy makes all but the entries local, and takes
 * GLUE_PREFIX off those. */
static void make_object(Export *export) {
    const char *objcopy = find_tool(export, "objcopy");
    Command command = compiler(export, "-r -nostdlib -o library.o -Wl,--gc-sections");
    Text renamings = {.arena = &export->arena};
    VEC_EACH (routine, export->routines)
        for (int kind = 0; kind < ENTRY_KINDS; kind++) {
            const char *symbol = arena_format(&export->arena, GLUE_PREFIX "%s%s", routine->name,
                                              entry_suffixes[kind]);
            command_add(&command, arena_format(&export->arena, "-Wl,-u,%s", symbol));
            text_append(&renamings, "%s %s\n", symbol, symbol + strlen(GLUE_PREFIX));
        }
    put_file(export, "renamings", renamings.chars, renamings.length);
    add_runtime(export, &command);
    put_text(export, "glue.c", write_glue(export));
    add_source(export, &command, "glue.c");
    add_objects(export, &command);
    command_run(&command);
    run_tool(export, objcopy, "--wildcard --keep-global-symbol=" GLUE_PREFIX "* library.o");
    run_tool(export, objcopy, "--redefine-syms=renamings --strip-unneeded library.o");
}

static void link_shared(Export *export) {
    Command command =
        compiler(export, "-shared -o library.so -s -Wl,--as-needed,-z,defs library.o");
    command_add_all(&command, link_flags(export));
    /* OpenMP's threads, LAPACK, and what the runtime holds on a GPU outlive any call. */
    if (export->is_threaded || export->calls_lapack || targets_gpu(export->options))
        command_add(&command, "-Wl,-z,nodelete");
    command_run(&command);
}

const char *build_library(Export *export) {
    export->compiler = choose_compiler(export);
    make_object(export);
    if (export->form == FORM_SHARED)
        link_shared(export);
    else if (export->form == FORM_STATIC)
        run_tool(export, find_tool(export, "ar"), "rcsD library.a library.o");
    static const char *const products[FORM_COUNT] = {"library.so", "library.a", "library.o"};
    return path_in_folder(export, products[export->form]);
}
