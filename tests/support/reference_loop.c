/* The reference for a loop: one for its body at each step, so that bounds flow from step to step.
 * It shares nothing with the interpreter's own loops. */
#include "ir/graph/region.h"
#include "support/reference.h"

#include <string.h>

struct Steps {
    VEC(Reference) taken;
    const Expected **state; /* by position, after the last step */
    bool is_certain;        /* rounding has no say in how many there are */
};

static const Expected *count_of(int64_t steps) {
    Expected *count = expected_zeros((Type){.dtype = FRIT_INT64});
    array_set(&count->value, 0, (Scalar)steps);
    return count;
}

static void take_step(const Reference *outer, Graph *body, Steps *steps) {
    Reference step = {.graph = body, .flush_subnormals = outer->flush_subnormals};
    for (int k = 0; k < body->inputs.count; k++)
        reference_assume(&step, body->inputs.items[k].node, steps->state[k]);
    for (int k = 0; k < body->inputs.count; k++)
        if (body->inputs.items[k].update)
            steps->state[k] = reference_value(&step, body->inputs.items[k].update);
    (void)VEC_PUSH(test_arena(), steps->taken, step);
}

const Steps *follow_loop(const Reference *outer, const Node *loop, const Expected **operands) {
    Steps *steps = NEW(test_arena(), Steps);
    *steps = (Steps){.state = operands, .is_certain = operands[LOOP_COUNTER]->exact};
    int64_t bound = (int64_t)array_get(&operands[LOOP_COUNTER]->value, 0);
    for (;;) {
        const Expected *running = steps->state[LOOP_RUNNING];
        int number = steps->taken.count;
        steps->state[LOOP_COUNTER] = count_of(number);
        if (number >= bound || number == loop->loop.capacity)
            return steps;
        steps->is_certain &= running->exact;
        if (!array_get(&running->value, 0))
            return steps;
        take_step(outer, loop->loop.body, steps);
    }
}

static void copy_entry(Expected *stack, int64_t position, const Expected *entry) {
    size_t bytes = type_bytes(&entry->value.type);
    size_t count = (size_t)array_elements(&entry->value);
    memcpy(stack->value.data + (size_t)position * bytes, entry->value.data, bytes);
    memcpy(stack->errors + (size_t)position * count, entry->errors, count * sizeof(double));
}

void read_steps(const Steps *steps, const Node *use, Expected *result) {
    int index = use->op == OP_RESULT ? use->result.position : use->history.output;
    for (int64_t i = 0; i < array_elements(&result->value); i++)
        result->errors[i] = UNKNOWN;
    if (use->op == OP_RESULT)
        copy_entry(result, 0, steps->state[index]);
    for (int number = 0; use->op == OP_HISTORY && number < steps->taken.count; number++) {
        Reference *step = &steps->taken.items[number];
        copy_entry(result, number, reference_value(step, step->graph->outputs.items[index]));
    }
    for (int64_t i = 0; !steps->is_certain && i < array_elements(&result->value); i++)
        result->errors[i] = UNKNOWN;
}
