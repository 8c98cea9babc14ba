/* Chooses the loops to block and the size of a block. Only speed depends on anything here. */
#include "passes/lanes/lanes.h"

#include "base/integer.h"
#include "passes/lanes/blocking.h"

#include <math.h>

enum {
    /* Lanes in a block. More would gain nothing for an ensemble of 3 states, and a block would wait
     * longer for its slowest lane. */
    LARGEST_BLOCK = 256,
    /* Where lanes end apart, a block need only be so large that a step has this much work, in the
     * op table's units, and a few vectors. Of 256 gamma draws, some one nearly always needs a
     * second try, which all then take. */
    AMPLE_STEP_WORK = 1 << 15,
    FEWEST_BLOCK_VECTORS = 4,
    /* Assumed of a loop that ends when it chooses. Its bound may be huge. */
    LIKELY_STEPS = 32,
    /* Each attempt walks the whole graph, so a bound keeps compile time linear. */
    MOST_ATTEMPTS = 16,
};

/* Shares of the caches. A block's carries should fit the first level. They must fit the second,
 * with the weights that each step reads, as those of a recurrent layer 1,024 wide do not. */
static const double CARRIES_L1_SHARE = 0.5;
static const double RESIDENT_L2_SHARE = 0.5;

typedef struct BlockSearch {
    Arena *arena;
    const Target *target;
    int threads;
    int attempts;
} BlockSearch;

/* Of all the lanes. */
typedef struct BlockCosts {
    double work, copies;
    double ragged_work;   /* of a step, in the heaviest loop that ends when it chooses */
    double carried_bytes; /* by the loop that carries most */
    double weight_bytes;  /* of the operands and results of dots, that have no lanes */
    bool fits;            /* what goes in and out has room for an axis of blocks */
} BlockCosts;

static bool is_counted(const Node *loop) {
    return loop->operands[LOOP_COUNTER]->filler && !body_update(loop, LOOP_RUNNING);
}

static double likely_steps(const Node *loop) {
    int64_t most = most_loop_steps(loop, loop->operands[LOOP_COUNTER]);
    return (double)(is_counted(loop) ? most : min64(most, LIKELY_STEPS));
}

static double bytes_if(bool counts, const Node *node) {
    return counts ? (double)type_bytes(&node->type) : 0;
}

/* Only work in loops counts, since the scheduler tiles the rest as well. */
static void count_loop(BlockCosts *costs, const LaneGraph *g, const Node *loop, double runs) {
    const LaneGraph *body = lane_facts(g, loop)->body;
    double carried = 0;
    double work_before = costs->work;
    runs *= likely_steps(loop);
    VEC_EACH (input, body->graph->inputs)
        carried += bytes_if(input->update && lane_facts(body, input->node)->axis >= 0, input->node);
    costs->carried_bytes = fmax(costs->carried_bytes, carried);
    VEC_EACH (entry, body->graph->nodes) {
        const Node *node = *entry;
        if (!body->uses[node->id])
            continue;
        if (node->op == OP_LOOP)
            count_loop(costs, body, node, runs);
        /* A branch alone has no steps to keep in cache. A scatter's work is that of its updates. */
        const Node *points = node->op == OP_SCATTER ? node->operands[1] : node;
        if (runs > 1 && lane_facts(body, node)->axis >= 0)
            costs->work += runs * op_table[node->op].cost * (double)node_elements(points);
        for (int i = 0; node->op == OP_DOT && i < 3; i++) {
            const Node *matrix = i < 2 ? node->operands[i] : node;
            costs->weight_bytes += bytes_if(lane_facts(body, matrix)->axis < 0, matrix);
        }
    }
    if (!is_counted(loop) && runs > 0)
        costs->ragged_work = fmax(costs->ragged_work, (costs->work - work_before) / runs);
}

static BlockCosts count_costs(const LaneGraph *g, int64_t most_blocks) {
    BlockCosts costs = {.fits = true};
    VEC_EACH (entry, g->graph->nodes) {
        const Node *node = *entry;
        const LaneFacts *facts = lane_facts(g, node);
        if (facts->is_inside && node->op == OP_LOOP)
            count_loop(&costs, g, node, 1);
        if (!facts->is_export && !(facts->is_import && facts->axis >= 0))
            continue;
        int64_t copies = facts->axis >= 0 ? 1 : most_blocks;
        costs.copies += (double)copies * (double)node_elements(node);
        costs.fits &= node_rank(node) < FRIT_MAX_RANK &&
                      node_elements(node) <= MAX_ELEMENTS / 2 / max64(copies, LARGEST_BLOCK);
    }
    return costs;
}

/* Whether the loop of a gradient is left outside. The histories that it reads would be stored by
 * block and then again whole, and they are most of a gradient's memory. */
static bool splits_a_gradient(const LaneGraph *g) {
    VEC_EACH (entry, g->graph->nodes) {
        const Node *loop = *entry;
        bool is_left = loop->op == OP_LOOP && lane_facts(g, loop)->is_outside;
        for (int k = 0; is_left && k < loop->operand_count; k++)
            if (loop->operands[k]->op == OP_HISTORY && lane_facts(g, loop->operands[k])->is_export)
                return true;
    }
    return false;
}

/* The copies would outweigh the gain in a moving average down a matrix of 1,000 by 1,000. And a
 * block of 64 rows of 5,000 would not stay in cache. */
static bool pays(const Target *target, const BlockCosts *costs, int64_t most_blocks) {
    double resident = costs->weight_bytes + costs->carried_bytes / (double)most_blocks;
    return costs->work > target->blocking.copy_work * costs->copies &&
           resident <= RESIDENT_L2_SHARE * (double)target->l2_bytes;
}

/* Whole vectors, in blocks of even size that the threads can share evenly. */
static int64_t choose_block(const BlockSearch *s, const BlockCosts *costs, int64_t lanes) {
    int64_t least = s->target->blocking.least_block;
    int64_t vector = min64(s->target->vector_bytes / (int64_t)sizeof(float), least);
    double room = CARRIES_L1_SHARE * (double)s->target->l1_bytes;
    int64_t wanted =
        max64((int64_t)ceil(costs->carried_bytes / room), ceil_div(lanes, LARGEST_BLOCK));
    int64_t blocks = min64(round_up(wanted, s->threads), lanes / least);
    blocks = max64(blocks, (int64_t)fmin(costs->ragged_work / AMPLE_STEP_WORK,
                                         (double)lanes / (double)(FEWEST_BLOCK_VECTORS * vector)));
    blocks = max64(blocks > s->threads ? blocks - blocks % s->threads : blocks, 2);
    return round_up(ceil_div(lanes, blocks), vector);
}

/* With this axis of one of the loop's carries as the lanes. NULL if that cannot be or does not pay.
 */
static Graph *try_lanes(BlockSearch *s, Graph *graph, LaneGraph *g, const Node *loop,
                        const Node *carry, int axis) {
    int64_t lanes = carry->type.shape.dims[axis];
    find_forms(g, dimension_of(g, carry, axis));
    if (!lane_facts(g, loop)->follows || !cut_out(g, lane_facts(g, loop)->level) ||
        splits_a_gradient(g))
        return NULL;
    int64_t most_blocks = lanes / s->target->blocking.least_block;
    BlockCosts costs = count_costs(g, most_blocks);
    if (!costs.fits || !pays(s->target, &costs, most_blocks))
        return NULL;
    return build_blocks(s->arena, graph, g, lanes, choose_block(s, &costs, lanes));
}

static bool is_among(const Dimension *dimension, const Dimension *const *list, int count) {
    while (count && list[count - 1] != dimension)
        count--;
    return count > 0;
}

/* Tries each long dimension of the loop's carries. `g` is found when it is first needed. */
static Graph *try_loop(BlockSearch *s, Graph *graph, LaneGraph **g, const Node *loop) {
    const Dimension *tried[MOST_ATTEMPTS];
    int count = 0;
    for (int k = LOOP_FIRST_VALUE; k < loop->operand_count; k++) {
        const Node *carry = loop->operands[k];
        for (int axis = 0; body_update(loop, k) && axis < node_rank(carry); axis++) {
            if (carry->type.shape.dims[axis] < 2 * (int64_t)s->target->blocking.least_block ||
                s->attempts == MOST_ATTEMPTS)
                continue;
            *g = *g ? *g : find_dimensions(s->arena, graph);
            if (is_among(dimension_of(*g, carry, axis), tried, count))
                continue;
            tried[count++] = dimension_of(*g, carry, axis);
            s->attempts++;
            Graph *blocked = try_lanes(s, graph, *g, loop, carry, axis);
            if (blocked)
                return blocked;
        }
    }
    return NULL;
}

static bool has_carries(const Node *loop) {
    VEC_EACH (input, loop->loop.body->inputs)
        if (input->update)
            return true;
    return false;
}

static Graph *block_one_loop(BlockSearch *s, Graph *graph) {
    LaneGraph *g = NULL;
    const int *uses = graph_count_uses(s->arena, graph);
    VEC_EACH (node, graph->nodes) {
        bool repeats = (*node)->op == OP_LOOP && uses[(*node)->id] && likely_steps(*node) > 1;
        Graph *blocked = repeats ? try_loop(s, graph, &g, *node) : NULL;
        if (blocked)
            return blocked;
    }
    return NULL;
}

/* A loop that cannot be blocked, such as one over training steps, may hold loops that can. */
static Graph *block_graph(BlockSearch *s, Graph *graph) {
    Graph *result = NULL;
    const Graph *original = graph;
    for (Graph *blocked = NULL; (blocked = block_one_loop(s, graph));)
        result = graph = blocked;
    VEC_EACH (entry, graph->nodes) {
        Node *loop = *entry;
        bool is_of_blocks = loop->op == OP_LOOP && graph != original && !has_carries(loop);
        Graph *body = loop->op == OP_LOOP && !is_of_blocks ? block_graph(s, loop->loop.body) : NULL;
        if (body) {
            loop->loop.body = body;
            result = graph;
        }
    }
    return result;
}

Graph *block_lanes(Arena *arena, Graph *graph, const Target *target, int threads) {
    /* Ranks must order their collectives alike, whatever each one's target. */
    VEC_EACH (node, graph->nodes)
        if (node_holds(*node, OP_EXCHANGES))
            return NULL;
    return block_graph(&(BlockSearch){arena, target, threads, 0}, graph);
}
