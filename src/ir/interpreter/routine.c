/* A routine means what its native function gives. */
#include "ir/routine/routine.h"

#include "base/cancel.h"
#include "base/integer.h"
#include "ir/interpreter/interpret.h"

#include <stdlib.h>

typedef struct WatchedCall {
    CallContext context;
    Watch watch;
} WatchedCall;

static int64_t poll_token(CallContext *context, int64_t kind) {
    (void)kind;
    return watch_poll(&((WatchedCall *)context)->watch);
}

static frit_status call_rows(const Node *node, const NativeCall *call, const void *const *operands,
                             const Node *table, void *result, void *scratch, CancelToken *token) {
    WatchedCall watched = {{.sync = poll_token}, {.token = token, .is_caller = true}};
    int last = node->operand_count - 1;
    size_t rows = (size_t)routine_rows(node);
    size_t bytes[] = {type_bytes(&node->type) / rows, type_bytes(&node->operands[0]->type) / rows,
                      table ? 0 : type_bytes(&node->operands[last]->type) / rows};
    size_t polled_rows = (size_t)ceil_div(POLLED_ELEMENTS, max64((int64_t)bytes[1], 1));
    for (size_t row = 0, next_poll = polled_rows; row < rows; row++) {
        bool polls = row == next_poll;
        next_poll += polls ? polled_rows : 0;
        if ((polls && watch_poll(&watched.watch)) ||
            call->function(&call->job, 0, &watched.context, (char *)result + row * bytes[0],
                           (const char *)operands[0] + row * bytes[1],
                           table ? table->constant.data
                                 : (const char *)operands[last] + row * bytes[2],
                           scratch))
            return fail_cancelled();
    }
    return FRIT_OK;
}

static frit_status call_with_table(const Node *node, const NativeCall *call,
                                   const void *const *operands, void *result, void *scratch,
                                   CancelToken *token) {
    Graph *graph = frit_graph_new();
    if (!graph)
        return frit_last_status();
    const Node *table = routine_rules(node->op)->table(graph, node);
    frit_status status = table ? call_rows(node, call, operands, table, result, scratch, token)
                               : frit_graph_status(graph);
    frit_graph_free(graph);
    return status;
}

frit_status interpret_routine(const Node *node, const void *const *operands, void *result,
                              CancelToken *token) {
    enum { ALIGNMENT = 64 };
    if (!node_elements(node))
        return FRIT_OK;
    NativeCall call = routine_call(node);
    call.job.parts = call.job.threads = 1;
    call.job.polls = token != NULL;
    if (call.calls_lapack && lapack_open())
        return frit_last_status();
    size_t bytes = (size_t)round_up(call.scratch_bytes, ALIGNMENT);
    void *scratch = bytes ? aligned_alloc(ALIGNMENT, bytes) : NULL;
    if (bytes && !scratch)
        return fail(FRIT_ERROR_MEMORY, "out of memory: wanted %zu bytes for %s", bytes, call.name);
    frit_status status = routine_rules(node->op)->table
                             ? call_with_table(node, &call, operands, result, scratch, token)
                             : call_rows(node, &call, operands, NULL, result, scratch, token);
    free(scratch);
    return status;
}
