/* Runs the steps of fusion, and gives memory to the values that need it. */
#include "passes/fuse/fuse.h"

#include "passes/fuse/fusion.h"

static void add_given_buffers(Fusion *fusion) {
    VEC_EACH (node, fusion->graph->nodes) {
        NodeFacts *facts = facts_of(fusion, *node);
        if (facts->uses && is_given(*node))
            facts->buffer = buffer_new(
                fusion->list, (*node)->op == OP_INPUT ? BUFFER_INPUT : BUFFER_CONSTANT, *node);
    }
}

/* A node is computed straight into the first output that wants it. */
static Buffer *add_output(Fusion *fusion, const Node *node) {
    Buffer *output = buffer_new(fusion->list, BUFFER_OUTPUT, node);
    NodeFacts *facts = facts_of(fusion, node);
    if (!node_elements(node))
        return output;
    if (facts->buffer) {
        (void)VEC_PUSH(fusion->arena, fusion->list->kernels,
                       kernel_copy(fusion->arena, facts->buffer, output));
    } else {
        facts->buffer = output;
        facts->is_root = true;
    }
    return output;
}

/* Each donated input goes to itself if it is returned, or else to the first output of its type. */
static void pair_donations(Fusion *fusion) {
    const Graph *graph = fusion->graph;
    Buffer **outputs = fusion->list->of_kind[BUFFER_OUTPUT].items;
    Buffer **inputs = fusion->list->of_kind[BUFFER_INPUT].items;
    bool *spare = NEW_ARRAY(fusion->arena, bool, graph->inputs.count);
    for (int i = 0; i < graph->inputs.count; i++)
        spare[i] = graph->inputs.items[i].donated;
    for (int i = 0; i < graph->outputs.count; i++) {
        const Node *node = outputs[i]->node;
        if (node->op == OP_INPUT && spare[node->input.position]) {
            spare[node->input.position] = false;
            outputs[i]->replaces = inputs[node->input.position];
        }
    }
    int first_spare = 0;
    for (int i = 0; i < graph->outputs.count; i++) {
        while (first_spare < graph->inputs.count && !spare[first_spare])
            first_spare++;
        for (int j = first_spare; j < graph->inputs.count && !outputs[i]->replaces; j++) {
            if (spare[j] && type_equal(&inputs[j]->type, &outputs[i]->type)) {
                spare[j] = false;
                outputs[i]->replaces = inputs[j];
            }
        }
    }
}

static void add_result_buffers(Fusion *fusion) {
    const Graph *graph = fusion->graph;
    VEC_EACH (output, graph->outputs)
        add_output(fusion, *output);
    pair_donations(fusion);
    VEC_EACH (input, graph->inputs)
        if (input->update)
            add_output(fusion, input->update)->replaces = facts_of(fusion, input->node)->buffer;
    VEC_EACH (check, graph->effects)
        facts_of(fusion, *check)->buffer = buffer_new(fusion->list, BUFFER_CHECK, *check);
}

static void add_temporaries(Fusion *fusion) {
    for (int id = fusion->graph->nodes.count - 1; id >= 0; id--) {
        NodeFacts *facts = &fusion->facts[id];
        if (facts->modified_by) {
            facts->buffer = facts_of(fusion, facts->modified_by)->buffer;
            facts->buffer->has_versions |= facts->is_contended;
        } else if (facts->outside_reads && !facts->buffer) {
            facts->buffer =
                buffer_new(fusion->list, BUFFER_TEMPORARY, fusion->graph->nodes.items[id]);
        }
    }
}

/* The kernels so far are the copies that add_output made, which want a buffer's last version. */
static void push_groups(Fusion *fusion) {
    const KernelVec *kernels = &fusion->list->kernels;
    VEC_EACH (copy, *kernels)
        (*copy)->epoch = (*copy)->accesses.items[0].buffer->has_versions ? LAST_EPOCH : 0;
    VEC_EACH (group, fusion->groups) {
        int first = kernels->count;
        if (!(*group)->merged_into)
            push_indices(fusion, *group);
        for (int i = first; i < kernels->count; i++)
            kernels->items[i]->epoch = (*group)->epoch;
    }
}

static KernelList *fuse_graph(Arena *arena, const Graph *graph, bool is_body) {
    Fusion fusion = {.arena = arena,
                     .graph = graph,
                     .facts = NEW_ARRAY(arena, NodeFacts, graph->nodes.count),
                     .list = NEW(arena, KernelList)};
    fusion.list->arena = arena;
    fusion.list->is_body = is_body;
    const int *uses = graph_count_uses(arena, graph);
    for (int id = 0; id < graph->nodes.count; id++)
        fusion.facts[id].uses = uses[id];

    add_given_buffers(&fusion);
    plan_exchanges(&fusion);
    add_result_buffers(&fusion);
    plan_updates(&fusion);
    choose_roots(&fusion);
    settle_updates(&fusion);
    group_roots(&fusion);
    add_temporaries(&fusion);
    push_groups(&fusion);
    push_exchanges(&fusion);
    return fusion.list;
}

KernelList *fuse(Arena *arena, const Graph *graph) {
    return fuse_graph(arena, graph, false);
}

KernelList *fuse_body(Arena *arena, const Graph *body) {
    return fuse_graph(arena, body, true);
}
