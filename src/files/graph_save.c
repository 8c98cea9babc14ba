/* Saving a graph as two files: its text, and the safetensors of its large constants. */
#include "base/quote.h"
#include "files/files.h"

#include <string.h>
#include <unistd.h>

typedef struct Saving {
    Arena arena;
    const Graph *graph;
    const char *path;
    frit_archive *archive;
    frit_archive *both; /* the weights of the graph that is being replaced, and these */
    Draft draft;
} Saving;

static const char *weights_file(Arena *arena, const char *path) {
    const char *name = base_name(path);
    const char *suffix = strrchr(name, '.');
    size_t stem = suffix && !strcmp(suffix, ".frit") ? (size_t)(suffix - name) : strlen(name);
    return arena_format(arena, "%.*s.weights.safetensors", (int)stem, name);
}

static void add_weight(Saving *s, const Weight *weight) {
    const Node *constant = weight->constant;
    frit_buffer *buffer = frit_buffer_borrow(constant->type.dtype, constant->type.shape,
                                             constant->constant.data, NULL, NULL, NULL);
    frit_status status =
        buffer ? frit_archive_add(s->archive, weight->name, buffer) : frit_last_status();
    frit_buffer_free(buffer);
    arena_require(&s->arena, status);
}

/* Tracing allows graphs that are over a limit of the format, so the text is parsed before it is
 * saved. */
static void require_readable(Saving *s, const Text *text) {
    Graph *copy = graph_parse(s->path, text->chars, text->length, s->archive);
    if (!copy)
        arena_fail(&s->arena, frit_last_status(), "the graph would not load again: %s",
                   frit_last_error());
    frit_graph_free(copy);
}

/* Two files cannot be replaced at once. So while the text is, the file of weights serves both the
 * old text and the new, which it can since a weight is named by its contents. */
static void commit_with_weights(Saving *s, const char *weights_path) {
    if (!access(weights_path, F_OK) && !(s->both = frit_archive_load(weights_path)) &&
        frit_last_status() == FRIT_ERROR_MEMORY)
        arena_escape(&s->arena, FRIT_ERROR_MEMORY);
    for (int i = 0; s->both && i < frit_archive_count(s->archive); i++) {
        const char *name = frit_archive_name(s->archive, i);
        if (!archive_find(s->both, name))
            arena_require(&s->arena,
                          frit_archive_add(s->both, name, archive_find(s->archive, name)));
    }
    bool has_old = frit_archive_count(s->both) > frit_archive_count(s->archive);
    arena_require(&s->arena, frit_archive_save(has_old ? s->both : s->archive, weights_path));
    arena_require(&s->arena, draft_close(&s->draft, FRIT_OK));
    if (has_old)
        (void)frit_archive_save(s->archive, weights_path); /* the graph is saved, whatever comes */
}

static void save(void *context) {
    Saving *s = context;
    arena_require(&s->arena, draft_open(&s->draft, s->path));
    Weights weights = {.file = weights_file(&s->arena, s->path)};
    Text text = {.arena = &s->arena};
    graph_print_with_weights(&text, s->graph, &weights);
    VEC_EACH (weight, weights.list)
        if (!archive_find(s->archive, weight->name))
            add_weight(s, weight);
    if (weights.list.count && !is_utf8(weights.file))
        arena_fail(&s->arena, FRIT_ERROR_VALUE,
                   "the name of a graph file with weights must be UTF-8");
    require_readable(s, &text);
    arena_require(&s->arena, draft_write(&s->draft, text.chars, text.length));
    if (weights.list.count)
        commit_with_weights(s, path_beside(&s->arena, s->path, weights.file));
}

frit_status frit_graph_save(const frit_graph *graph, const char *path) {
    if (frit_graph_status(graph))
        return frit_last_status();
    if (graph->scope)
        return fail(FRIT_ERROR_VALUE, "a loop or branch has begun but not ended");
    Saving s = {.graph = graph, .path = path, .archive = frit_archive_new()};
    frit_status status = s.archive ? arena_run(&s.arena, save, &s) : FRIT_ERROR_MEMORY;
    frit_archive_free(s.archive);
    frit_archive_free(s.both);
    arena_free(&s.arena);
    return draft_close(&s.draft, status);
}
