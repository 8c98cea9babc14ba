/* Graphs, which here are the work of one stream, captured in order. */
#include "driver/driver.h"

#include <pthread.h>
#include <stdlib.h>

struct CUgraph_st {
    Handle handle;
    WorkList works;
    CUgraphNode root;
    CUstreamCaptureMode mode;
    pthread_t capturer;
    bool spoiled;
};

struct CUgraphNode_st {
    Handle handle;
};

struct CUgraphExec_st {
    Handle handle;
    WorkList works;
    CUgraphNode root;
};

static LIST(CUgraph) captures;

static Work copy_work(Work work) {
    work.data = duplicate(work.data, work.bytes);
    return work;
}

static void destroy(Handle *handle, WorkList *works) {
    for (int i = 0; i < works->count; i++)
        free(works->items[i].data);
    free(works->items);
    handle->kind = NULL;
    counts.graphs--;
}

static bool is_mine(CUgraph graph) {
    return pthread_equal(graph->capturer, pthread_self());
}

CUgraph forbidding_capture(void) {
    for (int i = 0; i < captures.count; i++) {
        CUgraph graph = captures.items[i];
        if (graph->mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
            (graph->mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL && is_mine(graph)))
            return graph;
    }
    return NULL;
}

CUresult break_capture(CUgraph graph) {
    graph->spoiled = true;
    return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not allowed during a capture");
}

CUresult capture_work(CUgraph graph, Work work) {
    APPEND(graph->works, work);
    if (!is_mine(graph))
        return refuse(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
                      "the work falls into another thread's capture");
    return graph->spoiled ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    ENTER(NEEDS_CONTEXT | CREATES);
    if (!stream || stream == CU_STREAM_LEGACY)
        return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream has no capture");
    CUresult result = resolve_stream(&stream);
    if (result)
        return result;
    if (stream->capture)
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is in a capture already");
    CUgraph graph = stream->capture = handle_new("graph", sizeof *graph);
    graph->root = handle_new("node", sizeof *graph->root);
    graph->mode = mode;
    graph->capturer = pthread_self();
    APPEND(captures, graph);
    counts.graphs++;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    ENTER(NEEDS_CONTEXT);
    *graph = NULL;
    CUresult result = resolve_stream(&stream);
    if (result)
        return result;
    CUgraph captured = stream->capture;
    if (!captured)
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not in a capture");
    if (!is_mine(captured) && captured->mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        return refuse(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    stream->capture = NULL;
    for (int i = 0; i < captures.count; i++)
        if (captures.items[i] == captured)
            captures.items[i] = captures.items[--captures.count];
    if (captured->spoiled) {
        destroy(&captured->handle, &captured->works);
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    }
    *graph = captured;
    return CUDA_SUCCESS;
}

CUresult cuGraphGetRootNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    ENTER(0);
    if (check_handle(graph, "graph"))
        return CUDA_ERROR_INVALID_VALUE;
    size_t roots = graph->works.count > 0;
    for (size_t i = 0; nodes && i < *count; i++)
        nodes[i] = i < roots ? graph->root : NULL;
    if (!nodes || *count > roots)
        *count = roots;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    ENTER(0);
    if (check_handle(graph, "graph"))
        return CUDA_ERROR_INVALID_VALUE;
    graph->root->handle.kind = NULL;
    destroy(&graph->handle, &graph->works);
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags) {
    ENTER(NEEDS_CONTEXT | CREATES | BREAKS_CAPTURE);
    if (check_handle(graph, "graph"))
        return CUDA_ERROR_INVALID_VALUE;
    if (flags || graph->handle.device != current_device())
        return refuse(CUDA_ERROR_INVALID_VALUE, "unknown flags, or a graph of another context");
    CUgraphExec made = *executable = handle_new("executable graph", sizeof *made);
    made->root = graph->root;
    for (int i = 0; i < graph->works.count; i++)
        APPEND(made->works, copy_work(graph->works.items[i]));
    counts.instantiations++;
    counts.graphs++;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *parameters) {
    ENTER(NEEDS_CONTEXT);
    if (check_handle(executable, "executable graph") || check_handle(node, "node"))
        return CUDA_ERROR_INVALID_VALUE;
    if (node != executable->root || !is_kernel_work(&executable->works.items[0]))
        return refuse(CUDA_ERROR_INVALID_VALUE, "the node is not a kernel of this graph");
    Work work;
    CUresult result = kernel_work(parameters, executable->handle.device, &work);
    if (result)
        return result;
    free(executable->works.items[0].data);
    executable->works.items[0] = work;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    CUresult result = check_handle(executable, "executable graph");
    if (result || (result = resolve_stream(&stream)))
        return result;
    if (stream->capture)
        return break_capture(stream->capture);
    if (executable->handle.device != current_device())
        return refuse(CUDA_ERROR_INVALID_VALUE, "the graph is of another context");
    counts.graph_launches++;
    for (int i = 0; i < executable->works.count && !result; i++)
        result = issue(stream, copy_work(executable->works.items[i]));
    return result;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    ENTER(NEEDS_CONTEXT);
    if (check_handle(executable, "executable graph"))
        return CUDA_ERROR_INVALID_VALUE;
    destroy(&executable->handle, &executable->works);
    return CUDA_SUCCESS;
}
