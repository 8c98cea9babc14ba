/* The public calls: gathering compiled functions, and putting a library's two files in place. */
#include "base/integer.h"
#include "base/system/file.h"
#include "export/export.h"

#include <errno.h>
#include <frit/export.h>
#include <math.h>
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
    frit_library *library = allocate_zeroed(sizeof *library, "a library");
    if (library && (options_copy(options, &library->options) || adapt_options(&library->options))) {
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
    if (routine->program->executable.has_callbacks)
        arena_fail(arena, FRIT_ERROR_UNSUPPORTED,
                   "export: the function has a callback, such as a debug print, and an exported "
                   "library cannot reach this process");
    if (routine->program->executable.has_collectives)
        arena_fail(arena, FRIT_ERROR_UNSUPPORTED,
                   "export: the function has a collective, such as all_reduce, and an exported "
                   "library cannot reach other ranks");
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
    Addition addition = {library, graph, {.name = name, .program = program}};
    if (program && !arena_run(&library->arena, add_routine, &addition))
        return FRIT_OK;
    frit_program_free(program);
    return frit_last_status();
}

typedef struct LibraryWriter {
    Export export;
    const frit_library *library;
    const char *path;
    Temporary folder;
    Source product;
    Draft binary, header;
} LibraryWriter;

/* Sets the form, and returns the path without its suffix. */
static char *split_path(LibraryWriter *writer) {
    static const char *const suffixes[FORM_COUNT] = {".so", ".a", ".o"};
    char *path = arena_string(&writer->export.arena, writer->path);
    char *suffix = strrchr(base_name(path), '.');
    for (LibraryForm form = 0; suffix && form < FORM_COUNT; form++)
        if (strcmp(suffix, suffixes[form]) == 0) {
            writer->export.form = form;
            *suffix = '\0';
            return path;
        }
    arena_fail(&writer->export.arena, FRIT_ERROR_VALUE, "export: %s must end in .so, .a or .o",
               path);
}

static void name_routines(LibraryWriter *writer, const char *stem) {
    Export *export = &writer->export;
    VEC_EACH (added, writer->library->routines) {
        Routine routine = *added;
        if (!routine.name)
            routine.name = default_name(&export->arena, stem, &routine);
        arena_require(&export->arena,
                      check_name(routine.name, export->routines.items, export->routines.count));
        (void)VEC_PUSH(&export->arena, export->routines, routine);
        export->is_threaded |= routine.program->executable.launch.threads > 1;
        export->has_natives |= routine.program->natives.count > 0;
        export->calls_lapack |= routine.program->calls_lapack;
    }
}

static void make_folder(LibraryWriter *writer) {
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    if (!temporary_folder(&writer->folder, parent))
        arena_escape(&writer->export.arena, fail_file("make a folder in", parent));
}

static void copy_product(LibraryWriter *writer, const char *path) {
    enum { PIECE_BYTES = 1 << 20 };
    void *piece = arena_alloc(&writer->export.arena, PIECE_BYTES, 1);
    arena_require(&writer->export.arena, source_open(&writer->product, path));
    for (int64_t left = (int64_t)writer->product.size; left > 0; left -= PIECE_BYTES) {
        size_t size = (size_t)min64(left, PIECE_BYTES);
        arena_require(&writer->export.arena, source_read(&writer->product, piece, size));
        arena_require(&writer->export.arena, draft_write(&writer->binary, piece, size));
    }
}

static void write_drafts(void *context) {
    LibraryWriter *writer = context;
    Export *export = &writer->export;
    const char *stem = split_path(writer);
    name_routines(writer, base_name(stem));
    const char *header_path = arena_format(&export->arena, "%s.h", stem);
    arena_require(&export->arena, draft_open(&writer->binary, writer->path));
    arena_require(&export->arena, draft_open(&writer->header, header_path));
    const char *header = write_header(export, base_name(writer->path));
    arena_require(&export->arena, draft_write(&writer->header, header, strlen(header)));
    make_folder(writer);
    export->folder = writer->folder.path;
    copy_product(writer, build_library(export));
    arena_require(&export->arena, draft_flush(&writer->header));
}

frit_status frit_library_save(const frit_library *library, const char *path) {
    if (!library)
        return no_library();
    if (!path || !library->routines.count)
        return fail(FRIT_ERROR_VALUE, "export: %s",
                    path ? "the library has no function" : "the path is NULL");
    LibraryWriter writer = {.export.options = &library->options, .library = library, .path = path};
    frit_status status = arena_run(&writer.export.arena, write_drafts, &writer);
    status = draft_close(&writer.header, draft_close(&writer.binary, status));
    int cause = errno;
    source_close(&writer.product);
    temporary_close(&writer.folder);
    arena_free(&writer.export.arena);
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
