/* A buffer's contents as a constant of a graph. */
#include "ir/graph/build.h"
#include "runtime/buffer.h"

#include <frit/program.h>

static void release_storage(void *storage) {
    storage_release(storage);
}

frit_value *frit_constant_of(frit_graph *graph, const frit_buffer *buffer) {
    if (!graph || graph->status)
        return NULL;
    Storage *storage =
        buffer_verify("constant_of", buffer) ? NULL : buffer_row_major(buffer, &cpu_device);
    if (!storage)
        return graph_adopt_failure(graph);
    if (storage->borrowed || type_bytes(&buffer->type) < LEAST_SHARED_BYTES) {
        Node *copy = build_constant(graph, buffer->type, storage->data);
        storage_release(storage);
        return copy;
    }
    SharedBlock *block = arena_adopt(&graph->arena, release_storage, storage);
    return block ? build_shared_constant(graph, buffer->type, storage->data, block)
                 : graph_adopt_failure(graph);
}
