/* The pipeline, from a traced graph to a program. */
#include "jit/compilation.h"
#include "passes/fuse/fuse.h"
#include "passes/lanes/lanes.h"
#include "passes/nan_provenance.h"
#include "passes/pack_constants.h"
#include "passes/recompute_pairs.h"
#include "passes/simplify/simplify.h"
#include "passes/small_axes/small_axes.h"
#include "passes/split_complex.h"
#include "passes/thin_histories.h"

#include <frit/resources.h>
#include <stdlib.h>

static Graph *new_graph(Compilation *c) {
    (void)VEC_PUSH(&c->arena, c->graphs, NULL);
    Graph *graph = c->graphs.items[c->graphs.count - 1] = frit_graph_new();
    arena_require(&c->arena, graph ? FRIT_OK : FRIT_ERROR_MEMORY);
    return graph;
}

static void simplify_from(Compilation *c, const Graph *graph) {
    c->simple = new_graph(c);
    simplify(&c->arena, graph, c->options.flush_subnormals, c->simple);
}

static void simplify_and_pack(Compilation *c) {
    c->simple = new_graph(c);
    bool is_unfinished =
        simplify_before_packing(&c->arena, c->graph, c->options.flush_subnormals, c->simple);
    Graph *packed = new_graph(c);
    if (pack_constants(&c->arena, c->simple, !targets_gpu(&c->options), packed))
        simplify_from(c, packed);
    else if (is_unfinished)
        simplify_from(c, c->simple);
}

static void add_nan_checks(Compilation *c) {
    Graph *checked = new_graph(c);
    add_nan_provenance(&c->arena, c->simple, checked);
    simplify_from(c, checked);
}

static void lower_for_target(Compilation *c) {
    Graph *lowered = new_graph(c);
    lower_routines(&c->arena, c->simple, c->options.flush_subnormals,
                   targets_gpu(&c->options) ? 0 : c->options.threads, lowered);
    simplify_from(c, lowered);
}

static void make_real(Compilation *c) {
    Graph *split = new_graph(c);
    split_complex(&c->arena, c->simple, split);
    simplify_from(c, split);
}

static void prepare_for_fusion(Compilation *c) {
    if (has_routines(c->simple))
        lower_for_target(c);
    c->signature = c->simple;
    if (has_complex(c->simple))
        make_real(c);
    Graph *unrolled = new_graph(c);
    if (unroll_small_axes(&c->arena, c->simple, UNROLL_WHERE_IT_PAYS, unrolled))
        simplify_from(c, unrolled);
    const Graph *blocked =
        targets_gpu(&c->options)
            ? NULL
            : block_lanes(&c->arena, c->simple, &c->options.target, c->options.threads);
    if (blocked)
        simplify_from(c, blocked);
    Graph *thinned = new_graph(c);
    if (thin_histories(&c->arena, c->simple, thinned))
        simplify_from(c, thinned);
    Graph *recomputed = new_graph(c);
    if (recompute_pairs(&c->arena, c->simple, recomputed))
        c->simple = recomputed;
}

/* The caller of an exported function supplies the memory of each result, so donations are dropped.
 * One whose result has the argument's name, as in `params = step(params)`, becomes an update. */
static void turn_donations_into_updates(Compilation *c) {
    const int *namesakes = graph_find_namesakes(&c->arena, c->graph);
    NodeVec *outputs = &c->simple->outputs;
    int kept = 0;
    for (int i = 0; i < outputs->count; i++) {
        if (namesakes[i] < 0)
            outputs->items[kept++] = outputs->items[i];
        else
            c->simple->inputs.items[namesakes[i]].update = outputs->items[i];
    }
    outputs->count = kept;
    VEC_EACH (input, c->simple->inputs)
        input->donated = false;
}

static void run_pipeline(void *context) {
    Compilation *c = context;
    const Options *options = &c->options;
    c->program->arena.escape = c->arena.escape; /* so its allocations need no checks either */
    read_debug_setting(c);
    arena_require(&c->arena, read_disk_settings(&c->disk));
    inspect(c, VIEW_GRAPH);

    simplify_and_pack(c);
    if (options->is_ahead_of_time)
        turn_donations_into_updates(c);
    if (options->debug_nans == TOGGLE_ON)
        add_nan_checks(c);
    prepare_for_fusion(c);
    inspect(c, VIEW_SIMPLIFIED);

    c->kernels = fuse(&c->arena, c->simple);
    order_kernels(c->kernels);
    inspect(c, VIEW_KERNELS);

    describe_program(c);
    number_exchanges(c, c->kernels);

    if (targets_gpu(options))
        compile_for_cuda(c);
    else
        compile_for_cpu(c);
    describe_exchanges(c);
    inspect(c, VIEW_DOT);
    c->program->arena.escape = NULL;
}

Program *compile(Compilation *c, const Options *options) {
    if (frit_graph_status(c->graph) || options_copy(options, &c->options))
        return NULL;
    c->options.debug_nans = settle_debug_nans(&c->options);
    if (!c->options.debug_nans)
        return NULL;
    /* A GPU computes with subnormals at full speed, and folded constants must agree with it. */
    c->options.flush_subnormals |= c->graph->flushes_subnormals;
    c->options.flush_subnormals &= !targets_gpu(&c->options);
    if (!c->options.threads)
        c->options.threads = frit_get_threads();
    c->program = c->options.threads ? program_new() : NULL;
    if (c->program && arena_run(&c->arena, run_pipeline, c)) {
        frit_program_free(c->program);
        c->program = NULL;
    }
    VEC_EACH (object, c->objects)
        free(object->bytes);
    VEC_EACH (graph, c->graphs)
        frit_graph_free(*graph);
    arena_free(&c->arena);
    return c->program;
}

frit_program *frit_compile(const frit_graph *graph, const frit_options *options) {
    return compile(&(Compilation){.graph = graph}, options);
}
