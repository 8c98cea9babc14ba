/* Interprets a loop, by interpreting its body once for each step. */
#include "base/cancel.h"
#include "base/integer.h"
#include "ir/graph/region.h"
#include "ir/interpreter/parts.h"

#include <string.h>

typedef struct LoopRun {
    const Node *loop;
    const void *const *operands;
    LoopValues *values;
} LoopRun;

static void *room_for(Arena *arena, const Type *type, int64_t count) {
    return arena_alloc(arena, (size_t)count, type_bytes(type));
}

static void run_loop(void *context) {
    const LoopRun *looping = context;
    const Graph *body = looping->loop->loop.body;
    int64_t capacity = looping->loop->loop.capacity;
    Arena *arena = &looping->values->arena;
    int input_count = body->inputs.count;
    int output_count = body->outputs.count;
    void **state = looping->values->results = NEW_ARRAY(arena, void *, input_count);
    void **histories = looping->values->histories = NEW_ARRAY(arena, void *, output_count);
    void **outputs = NEW_ARRAY(arena, void *, output_count + input_count);
    void **next = outputs + output_count;

    int carried = 0;
    for (int i = 0; i < input_count; i++) {
        const GraphInput *input = &body->inputs.items[i];
        state[i] = (void *)looping->operands[i];
        if (input->update || i == LOOP_COUNTER)
            state[i] = arena_copy(arena, state[i], type_bytes(&input->node->type));
        if (input->update)
            next[carried++] = room_for(arena, &input->node->type, 1);
    }
    for (int i = 0; i < output_count; i++)
        histories[i] = room_for(arena, &body->outputs.items[i]->type, max64(capacity, 1));

    Watch watch = {.token = current_cancel_token(), .is_caller = true};
    int64_t *step = state[LOOP_COUNTER];
    int64_t bound = capacity == UNBOUNDED ? *step : min64(*step, capacity);
    for (*step = 0; *step < bound && scalar_load(FRIT_BOOL, state[LOOP_RUNNING]); ++*step) {
        size_t entry = capacity == UNBOUNDED ? 0 : (size_t)*step;
        for (int i = 0; i < output_count; i++)
            outputs[i] = (char *)histories[i] + entry * type_bytes(&body->outputs.items[i]->type);
        frit_status status = watch_poll(&watch)
                                 ? fail_cancelled()
                                 : interpret_body(body, (const void *const *)state, outputs);
        arena_require(arena, status);
        for (int i = 0, at = 0; i < input_count; i++)
            if (body->inputs.items[i].update)
                memcpy(state[i], next[at++], type_bytes(&body->inputs.items[i].node->type));
    }
}

frit_status interpret_loop(const Node *loop, const void *const *operands, LoopValues *values) {
    return arena_run(&values->arena, run_loop, &(LoopRun){loop, operands, values});
}
