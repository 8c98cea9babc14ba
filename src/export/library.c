/* The public calls: gathering compiled functions, and putting a library's two files in place. */
#include "base/integer.h"
#include "base/system/file.h"
#include "export/export.h"

#include <errno.h>
#include <frit/export.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct frit_library {
    Arena arena;
    Options options;
    RoutineVec routines;
};

static frit_status adapt_options(Options *options) {
    options->is_ahead_of_time = true;
    if (targets_gpu(options))
        options->gpu.library_flops = INFINITY;
    /* A library cannot tell whether another AArch64 processor has all that this one has. */
    else if (options->target.triple && strstr(options->target.triple, "aarch64") &&
             strcmp(options->target_name, "cpu") == 0)
        return frit_options_set_target(options, "cpu:aarch64");
    return FRIT_OK;
}

frit_library *frit_library_new(const frit_options *options) {
    frit_library *library = calloc(1, sizeof *library);
    if (!library) {
        fail(FRIT_ERROR_MEMORY, "out of memory: wanted %zu bytes for a library", sizeof *library);
    } else if (options_copy(options, &library->options) || adapt_options(&library->options)) {
        free(library);
        return NULL;
    }
    return library;
}

void frit_library_free(frit_library *library) {
    if (!library)
        return;
    VEC_EACH (routine, library->routines)
        frit_program_free(routine->program);
    arena_free(&library->arena);
    free(library);
}

static frit_status no_library(void) {
    return fail(FRIT_ERROR_VALUE, "export: the library is NULL");
}

typedef struct Addition {
    frit_library *library;
    const Graph *graph;
    Routine routine;
} Addition;

static void add_routine(void *context) {
    Addition *addition = context;
    Arena *arena = &addition->library->arena;
    Routine *routine = &addition->routine;
    if (routine->name)
        routine->name = arena_string(arena, routine->name);
    if (addition->graph->name)
        routine->graph_name = arena_string(arena, addition->graph->name);
    list_parameters(arena, addition->graph, routine);
    (void)VEC_PUSH(arena, addition->library->routines, *routine);
}

frit_status frit_library_add(frit_library *library, const frit_graph *graph, const char *name) {
    if (!library)
        return no_library();
    if (name && check_name(name, library->routines.items, library->routines.count))
        return frit_last_status();
    Program *program = frit_compile(graph, &library->options);
    if (program && program->executable.exchanges.count) {
        frit_program_free(program);
        return fail(FRIT_ERROR_UNSUPPORTED,
                    "export: the function has a collective, such as all_reduce, and an exported "
                    "library cannot reach other ranks");
    }
    Addition addition = {library, graph, {.name = name, .program = program}};
    if (program && !arena_run(&library->arena, add_routine, &addition))
        return FRIT_OK;
    frit_program_free(program);
    return frit_last_status();
}

/* ---- Writing ---- */

typedef struct Writing {
    Export export;
    const frit_library *library;
    const char *path;
    Temporary folder;
    Source product;
    Draft binary, header;
} Writing;

/* Sets the form, and returns the path without its suffix. */
static char *split_path(Writing *writing) {
    static const char *const suffixes[FORM_COUNT] = {".so", ".a", ".o"};
    char *path = arena_string(&writing->export.arena, writing->path);
    char *suffix = strrchr(base_name(path), '.');
    for (Form form = 0; suffix && form < FORM_COUNT; form++)
        if (strcmp(suffix, suffixes[form]) == 0) {
            writing->export.form = form;
            *suffix = '\0';
            return path;
        }
    arena_escape(&writing->export.arena,
                 fail(FRIT_ERROR_VALUE, "export: %s must end in .so, .a or .o", path));
}

static void name_routines(Writing *writing, const char *stem) {
    Export *export = &writing->export;
    VEC_EACH (added, writing->library->routines) {
        Routine routine = *added;
        if (!routine.name)
            routine.name = default_name(&export->arena, stem, &routine);
        arena_require(&export->arena,
                      check_name(routine.name, export->routines.items, export->routines.count));
        (void)VEC_PUSH(&export->arena, export->routines, routine);
        export->is_threaded |= routine.program->executable.launch.threads > 1;
    }
}

static void make_folder(Writing *writing) {
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    if (!temporary_folder(&writing->folder, parent))
        arena_escape(&writing->export.arena, fail_file("make a folder in", parent));
}

static void copy_product(Writing *writing, const char *path) {
    enum { PIECE_BYTES = 1 << 20 };
    void *piece = arena_alloc(&writing->export.arena, PIECE_BYTES, 1);
    arena_require(&writing->export.arena, source_open(&writing->product, path));
    for (int64_t left = (int64_t)writing->product.size; left > 0; left -= PIECE_BYTES) {
        size_t size = (size_t)min64(left, PIECE_BYTES);
        arena_require(&writing->export.arena, source_read(&writing->product, piece, size));
        arena_require(&writing->export.arena, draft_write(&writing->binary, piece, size));
    }
}

static void write_drafts(void *context) {
    Writing *writing = context;
    Export *export = &writing->export;
    const char *stem = split_path(writing);
    name_routines(writing, base_name(stem));
    Text header_path = {.arena = &export->arena};
    text_append(&header_path, "%s.h", stem);
    arena_require(&export->arena, draft_open(&writing->binary, writing->path));
    arena_require(&export->arena, draft_open(&writing->header, header_path.chars));
    const char *header = write_header(export, base_name(writing->path));
    arena_require(&export->arena, draft_write(&writing->header, header, strlen(header)));
    make_folder(writing);
    copy_product(writing, build_library(export, writing->folder.path));
    arena_require(&export->arena, draft_flush(&writing->header));
}

frit_status frit_library_save(const frit_library *library, const char *path) {
    if (!library)
        return no_library();
    if (!path || !library->routines.count)
        return fail(FRIT_ERROR_VALUE, "export: %s",
                    path ? "the library has no function" : "the path is NULL");
    Writing writing = {.export.options = &library->options, .library = library, .path = path};
    frit_status status = arena_run(&writing.export.arena, write_drafts, &writing);
    status = draft_close(&writing.header, draft_close(&writing.binary, status));
    int cause = errno;
    source_close(&writing.product);
    temporary_close(&writing.folder);
    arena_free(&writing.export.arena);
    errno = cause;
    return status;
}

frit_status frit_export(const frit_graph *graph, const frit_options *options, const char *path,
                        const char *name) {
    frit_library *library = frit_library_new(options);
    frit_status status = library ? frit_library_add(library, graph, name) : frit_last_status();
    if (!status)
        status = frit_library_save(library, path);
    int cause = errno;
    frit_library_free(library);
    errno = cause;
    return status;
}
