/* Has the system's tools make a library of the objects, the glue and the runtime's sources.
 *
 * Every form starts as one object in which only the entries are global. So nothing of one library
 * can meet another's, or frit's own, however they are linked. */
#include "base/integer.h"
#include "base/system/file.h"
#include "export/command.h"
#include "export/export.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __x86_64__
#define HOST_ARCHITECTURE "x86_64"
#else
#define HOST_ARCHITECTURE "aarch64"
#endif

#define ADVICE "Linking needs a C compiler and binutils: install them, or name one in FRIT_CC."

/* The carried files that are compiled, by the starts of their paths. */
static const char *const cpu_sources[] = {"src/export/entries/call",
                                          "src/export/entries/cpu",
                                          "src/export/entries/processor",
                                          "src/runtime/cpu/launch",

                                          "src/base/error",
                                          NULL};
static const char *const cuda_sources[] = {"src/export/entries/call", "src/export/entries/cuda",
                                           "src/runtime/", "src/base/", NULL};

typedef struct Build {
    Export *export;
    Arena *arena;
    const char *folder;
    const char *compiler;
} Build;

/* The next file after the one whose path this is. */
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
    return export->is_threaded ? "-fopenmp -lm" : "-lm";
}

static char *path_in_folder(const Build *build, const char *file) {
    Text path = {.arena = build->arena};
    text_append(&path, "%s/%s", build->folder, file);
    return path.chars;
}

static void put_file(const Build *build, const char *file, const void *data, size_t size) {
    char *path = path_in_folder(build, file);
    for (char *slash = path + strlen(build->folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
    frit_status status =
        descriptor >= 0 && write_all(descriptor, data, size) ? FRIT_OK : fail_file("write", path);
    if (descriptor >= 0 && close(descriptor) && !status)
        status = fail_file("write", path);
    arena_require(build->arena, status);
}

static void put_text(const Build *build, const char *file, const char *text) {
    put_file(build, file, text, strlen(text));
}

static const char *choose_compiler(Export *export) {
    const char *chosen = getenv("FRIT_CC");
    if (chosen && chosen[strspn(chosen, " \t")])
        return chosen;
    const char *triple = targets_gpu(export->options) ? NULL : export->options->target.triple;
    if (!triple || strncmp(triple, HOST_ARCHITECTURE, strlen(HOST_ARCHITECTURE)) == 0)
        return "cc";
    Text name = {.arena = &export->arena};
    text_append(&name, "%.*s-linux-gnu-gcc", (int)strcspn(triple, "-"), triple);
    return name.chars;
}

static Command compiler(const Build *build, const char *arguments) {
    Command command = {.arena = build->arena, .folder = build->folder};
    command_add_all(&command, build->compiler);
    command_add_all(&command, arguments);
    return command;
}

/* One of the binutils, for the compiler's target. */
static const char *find_tool(const Build *build, const char *name) {
    Text option = {.arena = build->arena};
    text_append(&option, "-print-prog-name=%s", name);
    Command question = compiler(build, option.chars);
    return command_run(&question, ADVICE);
}

static void run_tool(const Build *build, const char *tool, const char *arguments) {
    Command command = {.arena = build->arena, .folder = build->folder};
    command_add(&command, tool);
    command_add_all(&command, arguments);
    command_run(&command, ADVICE);
}

static bool is_compiled(const Export *export, const char *path) {
    const char *const *start = targets_gpu(export->options) ? cuda_sources : cpu_sources;
    while (*start && strncmp(path, *start, strlen(*start)) != 0)
        start++;
    return *start && path[strlen(path) - 1] == 'c';
}

/* Compiles the source, and gives its object to the linker. */
static void add_source(const Build *build, Command *linker, const char *source) {
    Text object = {.arena = build->arena};
    text_append(&object, "%s.o", source);
    Command command =
        compiler(build, "-c -std=c11 -O1 -w -fPIC -ffunction-sections -fdata-sections "
                        "-D_GNU_SOURCE -Iinclude -Isrc -o");
    command_add(&command, object.chars);
    command_add(&command, source);
    if (build->export->is_threaded)
        command_add(&command, "-fopenmp");
    command_run(&command, ADVICE);
    command_add(linker, object.chars);
}

static void add_runtime(const Build *build, Command *linker) {
    for (const char *file = carried_files; *file; file = next_carried_file(file))
        put_text(build, file, file + strlen(file) + 1);
    for (const char *file = carried_files; *file; file = next_carried_file(file))
        if (is_compiled(build->export, file))
            add_source(build, linker, file);
}

static void add_glue(const Build *build, Command *linker) {
    AttachmentVec attachments = {0};
    put_text(build, "glue.c", write_glue(build->export, &attachments));
    VEC_EACH (attachment, attachments)
        put_file(build, attachment->file, attachment->data, attachment->size);
    add_source(build, linker, "glue.c");
}

/* Only the same code has the same symbols. */
static bool repeats_code(const RoutineVec *routines, const Routine *routine) {
    for (const Routine *other = routines->items; other < routine; other++)
        if (strcmp(other->program->entry_symbol, routine->program->entry_symbol) == 0)
            return true;
    return false;
}

static void add_objects(const Build *build, Command *linker) {
    VEC_EACH (routine, build->export->routines)
        VEC_EACH (object, routine->program->objects) {
            if (repeats_code(&build->export->routines, routine))
                break;
            Text file = {.arena = build->arena};
            text_append(&file, "code_%d.o", linker->words.count);
            put_file(build, file.chars, object->bytes, object->size);
            command_add(linker, file.chars);
        }
}

/* Makes library.o. The entries get their own names once nothing else is global. */
static void make_object(const Build *build) {
    const char *objcopy = find_tool(build, "objcopy");
    Command command = compiler(build, "-r -nostdlib -o library.o -Wl,--gc-sections");
    Text renamings = {.arena = build->arena};
    VEC_EACH (routine, build->export->routines)
        for (int kind = 0; kind < ENTRY_KINDS; kind++) {
            Text root = {.arena = build->arena};
            text_append(&root, "-Wl,-u," GLUE_PREFIX "%s%s", routine->name, entry_suffixes[kind]);
            command_add(&command, root.chars);
            const char *symbol = strstr(root.chars, GLUE_PREFIX);
            text_append(&renamings, "%s %s\n", symbol, symbol + strlen(GLUE_PREFIX));
        }
    put_file(build, "renamings", renamings.chars, renamings.length);
    add_runtime(build, &command);
    add_glue(build, &command);
    add_objects(build, &command);
    command_run(&command, ADVICE);
    run_tool(build, objcopy, "--wildcard --keep-global-symbol=" GLUE_PREFIX "* library.o");
    run_tool(build, objcopy, "--redefine-syms=renamings --strip-unneeded library.o");
}

static void link_shared(const Build *build) {
    Command command = compiler(build, "-shared -o library.so -s -Wl,--as-needed,-z,defs library.o");
    command_add_all(&command, link_flags(build->export));
    /* OpenMP's threads, and what the runtime holds on a GPU, outlive any call. */
    if (build->export->is_threaded || targets_gpu(build->export->options))
        command_add(&command, "-Wl,-z,nodelete");
    command_run(&command, ADVICE);
}

const char *build_library(Export *export, const char *folder) {
    Build build = {export, &export->arena, folder, choose_compiler(export)};
    make_object(&build);
    if (export->form == FORM_SHARED)
        link_shared(&build);
    else if (export->form == FORM_STATIC)
        run_tool(&build, find_tool(&build, "ar"), "rcsD library.a library.o");
    static const char *const products[FORM_COUNT] = {"library.so", "library.a", "library.o"};
    return path_in_folder(&build, products[export->form]);
}
