/* XLA's loop and its choice among branches.
 *
 * XLA has no scan. JAX writes one as a `while` with a counter among its carries, and with an array
 * for each result, of which every step replaces one row. Once the body is traced, such a loop is
 * given its count and its histories, which later passes rely on. */
#include "ops/primitives/primitives.h"

#include <frit/control.h>

typedef struct WhileLoop {
    const OpCall *call;
    Region *region;
    Node *starts; /* the condition, of the initial values */
    int count;
    Node **positions; /* by carry: for an integer scalar, its value if it counts the steps */
    int counter;      /* the carry that does so and ends the loop, or -1 */
    int64_t first;    /* its initial value */
} WhileLoop;

static Carry *carry_at(const WhileLoop *w, int i) {
    return &w->region->carries.items[LOOP_FIRST_VALUE + i];
}

static Node *trace_condition(const OpCall *call, frit_xla_body condition, Node *const *carry) {
    Node *answer = NULL;
    if (!call->graph->status)
        condition.trace(carry, &answer, condition.user);
    if (call->graph->status || !call_check_list(call, "condition's results", &answer, 1))
        return NULL;
    if (!type_equal(&answer->type, &(Type){.dtype = FRIT_BOOL}))
        return call_fail(call, FRIT_ERROR_TYPE, "the condition must be a bool scalar");
    return answer;
}

/* Whether it is an integer constant of a size that no count overflows. */
static bool known_count(const Node *x, int64_t *value) {
    Scalar known = 0;
    if (node_rank(x) || !dtype_is(x->type.dtype, KIND_INTEGER) || !known_scalar(x, &known))
        return false;
    *value = scalar_to_int(x->type.dtype, known);
    return *value <= MAX_ELEMENTS && *value >= (x->type.dtype == FRIT_UINT64 ? 0 : -MAX_ELEMENTS);
}

/* If the loop goes on while `i + 1 < n`, for a carry i that starts as a constant, it is counted. */
static void count_steps(WhileLoop *w, const Node *goes_on) {
    int64_t end = 0;
    int64_t first_end = 0;
    if (goes_on->op != OP_LT || !known_count(goes_on->operands[1], &end) ||
        w->starts->op != OP_LT || !known_count(w->starts->operands[1], &first_end) ||
        first_end != end)
        return;
    for (int i = 0; i < w->count && w->counter < 0; i++) {
        Carry *carry = carry_at(w, i);
        const Node *next = carry->next;
        int64_t step = 0;
        if (!w->positions[i] || carry->initial != w->starts->operands[0] ||
            next != goes_on->operands[0] || next->op != OP_ADD ||
            next->operands[0] != carry->current || !known_count(next->operands[1], &step) ||
            step != 1 || !known_count(carry->initial, &w->first))
            continue;
        w->counter = i;
        w->region->capacity = max64(end - w->first, 0);
        w->region->carries.items[LOOP_RUNNING].next = NULL;
        region_substitute(w->region, build_cast(carry->current, FRIT_INT64), w->positions[i]);
    }
}

/* An index as `slope * step + offset`. */
typedef struct LinearIndex {
    int64_t slope, offset;
} LinearIndex;

/* False unless it is such a sum in every step, with nothing on the way that could wrap. */
static bool as_linear(const WhileLoop *w, const Node *x, int depth, LinearIndex *index) {
    enum { DEEPEST = 6 };
    LinearIndex other = {0};
    *index = (LinearIndex){0};
    if (x == carry_at(w, w->counter)->current) {
        *index = (LinearIndex){1, w->first};
    } else if (depth < DEEPEST && (x->op == OP_CAST || x->op == OP_ADD || x->op == OP_SUB)) {
        if (!as_linear(w, x->operands[0], depth + 1, index) ||
            (x->op != OP_CAST && !as_linear(w, x->operands[1], depth + 1, &other)))
            return false;
        int64_t sign = x->op == OP_SUB ? -1 : 1;
        index->slope += sign * other.slope;
        index->offset += sign * other.offset;
    } else if (!known_count(x, &index->offset)) {
        return false;
    }
    frit_dtype dtype = x->type.dtype;
    int64_t last = index->offset + index->slope * (w->region->capacity - 1);
    return dtype_is(dtype, KIND_SIGNED) &&
           min64(index->offset, last) >= scalar_to_int(dtype, scalar_lowest(dtype)) &&
           max64(index->offset, last) <= scalar_to_int(dtype, scalar_highest(dtype));
}

/* How a carry stacks a result: 1 if the steps write its rows in order, -1 if they do so from the
 * last, and 0 if they do anything else with it. */
static int stacking_of(const WhileLoop *w, const Carry *carry, int readers) {
    const Node *next = carry->next;
    int64_t steps = w->region->capacity;
    LinearIndex row = {0};
    if (readers != 1 || next->op != OP_SCATTER || next->scatter.combine != OP_SELECT ||
        next->operands[0] != carry->current || next->operand_count != 3 ||
        node_rank(next->operands[2]) || next->type.shape.dims[0] != steps ||
        !as_linear(w, next->operands[2], 0, &row))
        return 0;
    return row.slope == 1 && !row.offset ? 1 : row.slope == -1 && row.offset == steps - 1 ? -1 : 0;
}

/* Gives each stack an output in place of its carry. `directions` is by carry. */
static void find_stacks(const WhileLoop *w, int *directions) {
    Region *region = w->region;
    Graph *graph = region->graph;
    int first = region->first_node;
    int *uses = NEW_ARRAY(&graph->arena, int, graph->nodes.count - first);
    for (int id = first; uses && id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        for (int i = 0; i < node->operand_count; i++)
            if (node->operands[i]->id >= first)
                uses[node->operands[i]->id - first]++;
    }
    for (int i = 0; uses && i < w->count; i++)
        if (carry_at(w, i)->next->id >= first)
            uses[carry_at(w, i)->next->id - first]++;
    for (int i = 0; uses && i < w->count; i++) {
        Carry *carry = carry_at(w, i);
        directions[i] = stacking_of(w, carry, uses[carry->current->id - first]);
        if (directions[i] && uses[carry->next->id - first] != 1)
            directions[i] = 0;
        if (directions[i]) {
            region_output(region, carry->next->operands[1]);
            carry->next = NULL;
        }
    }
}

static void trace_step(WhileLoop *w, Node **carry, frit_xla_body condition, frit_xla_body step) {
    const OpCall *call = w->call;
    Node *counter = region_current(w->region, LOOP_COUNTER);
    Node **next = call_new_list(call, w->count);
    for (int i = 0; i < w->count; i++) {
        int64_t first = 0;
        if (known_count(carry[i], &first))
            w->positions[i] = first ? offset_by(counter, (double)first) : counter;
        /* A node can stand in only for later ones, so this is made before the carry. */
        build_cast(w->positions[i], carry[i]->type.dtype);
        carry[i] = region_carry(w->region, carry[i]);
    }
    if (!call->graph->status)
        step.trace(carry, next, step.user);
    if (call->graph->status || !call_check_list(call, "step's results", next, w->count))
        return;
    for (int i = 0; i < w->count; i++) {
        if (!type_equal(&next[i]->type, &carry[i]->type))
            call_fail(call, FRIT_ERROR_TYPE, "carry %d is %s before a step, but %s after it", i,
                      type_text(&carry[i]->type).chars, type_text(&next[i]->type).chars);
        region_set_next(w->region, LOOP_FIRST_VALUE + i, next[i]);
    }
    Node *goes_on = trace_condition(call, condition, next);
    region_set_next(w->region, LOOP_RUNNING, goes_on);
    if (goes_on)
        count_steps(w, goes_on);
    if (w->counter >= 0)
        region_substitute(w->region, carry[w->counter],
                          build_cast(w->positions[w->counter], carry[w->counter]->type.dtype));
}

void frit_xla_while(frit_graph *graph, frit_value **carry, int count, frit_xla_body condition,
                    frit_xla_body step) {
    OpCall call = call_on_graph("while", graph);
    WhileLoop w = {&call, .count = count, .counter = -1};
    int *directions = NULL;
    if (call_check_list(&call, "carries", carry, count) &&
        call_require(&call, condition.trace && step.trace, FRIT_ERROR_VALUE, "a body is NULL") &&
        (w.positions = call_new_list(&call, count)) &&
        (directions = NEW_ARRAY(&graph->arena, int, count))) {
        w.starts = trace_condition(&call, condition, carry);
        w.region = region_begin(build_int64(graph, INT64_MAX), both(w.starts, checks_passed(graph)),
                                UNBOUNDED);
    }
    if (w.region) {
        trace_step(&w, carry, condition, step);
        if (w.counter >= 0)
            find_stacks(&w, directions);
        region_suspend(w.region);
        if (w.counter >= 0)
            w.region->carries.items[LOOP_COUNTER].initial = build_int64(graph, w.region->capacity);
    } else if (call.graph) {
        graph_adopt_failure(graph);
    }
    Node *loop = region_finish(w.region);
    for (int i = 0, output = 0; loop && directions && i < count; i++) {
        if (directions[i])
            carry[i] = build_history(loop, output++);
        else if (body_update(loop, LOOP_FIRST_VALUE + i))
            carry[i] = build_result(loop, LOOP_FIRST_VALUE + i);
        else
            carry[i] = loop->operands[LOOP_FIRST_VALUE + i];
        if (directions[i] < 0)
            carry[i] = reverse_along(carry[i], 0);
    }
    clear_on_failure(&call, carry, count);
}

typedef struct Branching {
    const OpCall *call;
    Node *index;
    const frit_xla_body *branches;
    int count; /* of the results */
} Branching;

/* Whether working out both sides and selecting their results is about as quick as a jump. They have
 * been traced from node `start` on. NumPyro's sampler has dozens of branches that only exchange
 * short vectors, and a real branch copies each. */
static bool is_worth_selecting(const Branching *b, int start, Node *const *first,
                               Node *const *second) {
    enum { MOST_WORK = 1 << 10, MOST_NODES = 1 << 8, LONGEST_RESULT = 1 << 7 };
    const NodeVec *nodes = &b->call->graph->nodes;
    bool is_cheap = !b->call->graph->status && nodes->count - start <= MOST_NODES;
    int64_t work = 0;
    for (int id = start; is_cheap && id < nodes->count; id++) {
        const Node *node = nodes->items[id];
        work += op_table[node->op].cost * node_elements(node);
        is_cheap = work <= MOST_WORK && (op_is(node->op, CLASS_ELEMENTWISE) ||
                                         !node_is_work(node) || node->op == OP_PARAMETER);
    }
    for (int i = 0; is_cheap && i < b->count; i++)
        is_cheap = first[i] && second[i] && type_equal(&first[i]->type, &second[i]->type) &&
                   (first[i] == second[i] || node_elements(first[i]) <= LONGEST_RESULT);
    return is_cheap;
}

/* By halves, so that many branches nest little. As a uint64, a negative index is past them all. */
static void choose_among(const Branching *b, int first, int end, Node **results) {
    Graph *graph = b->call->graph;
    Node **firsts = graph->status ? NULL : call_new_list(b->call, b->count);
    if (!firsts)
        return;
    if (end - first == 1) {
        b->branches[first].trace(NULL, results, b->branches[first].user);
        return;
    }
    int middle = first + (end - first) / 2;
    Node *is_first = is_in_range(b->index, middle);
    int start = graph->nodes.count;
    frit_region *cond = frit_cond_begin(is_first);
    choose_among(b, first, middle, firsts);
    frit_cond_else(cond, firsts, b->count);
    choose_among(b, middle, end, results);
    if (!is_worth_selecting(b, start, firsts, results)) {
        frit_cond_end(cond, results, b->count);
        return;
    }
    frit_region_abandon(cond);
    choose_among(b, first, middle, firsts);
    choose_among(b, middle, end, results);
    for (int i = 0; i < b->count && !graph->status; i++)
        results[i] = build_select(build_broadcast(is_first, frit_value_shape(firsts[i])), firsts[i],
                                  results[i]);
}

void frit_xla_case(frit_value *index, const frit_xla_body *branches, int branch_count,
                   frit_value **results, int result_count) {
    OpCall call = CALL("case", index);
    bool has_bodies =
        branches && branch_count > 0 && result_count >= 0 && (results || !result_count);
    for (int i = 0; has_bodies && i < branch_count; i++)
        has_bodies = branches[i].trace;
    if (call_require(&call, has_bodies, FRIT_ERROR_VALUE, "a branch or a list is missing") &&
        call_require(&call, !node_rank(index) && dtype_is(index->type.dtype, KIND_BITS),
                     FRIT_ERROR_TYPE, "the index must be an integer scalar"))
        choose_among(&(Branching){&call, index, branches, result_count}, 0, branch_count, results);
    clear_on_failure(&call, results, result_count);
}
