/* Collectives and callbacks as kernels.
 *
 * To the rest of fusion a collective is a copy of its operand, which joins the kernel that computes
 * that. The copy goes into a part of a message, an exchange changes the whole message in place, and
 * users read the part.
 *
 * Collectives are taken in the order of the trace, and join the latest round unless they need one
 * of its results. A round has one exchange for each kind. Roots that follow different rounds never
 * share a kernel, so no kernel both feeds an exchange and waits for it. None of this depends on the
 * target, so all ranks send the same messages.
 *
 * A callback is a round by itself. Its operands are copied into its message, and its replies are
 * further parts of that. */
#include "base/integer.h"
#include "ir/graph/build.h"
#include "ir/graph/region.h"
#include "passes/fuse/fusion.h"

enum { PART_ALIGNMENT = 64 }; /* in bytes: a cache line, and as much as any vector needs */

static bool are_alike(const Node *a, const Node *b) {
    return a->op == b->op && a->type.dtype == b->type.dtype &&
           a->collective.combine == b->collective.combine &&
           a->collective.root == b->collective.root;
}

static Buffer *add_part(Fusion *fusion, SyncPoint *point, const Node *node, Type type) {
    Buffer *part = temporary_new(fusion->list, node, type);
    (void)VEC_PUSH(fusion->arena, point->parts, part);
    return part;
}

/* The sync points from `first` on are those of the collective's round. */
static void join_exchange(Fusion *fusion, int first, Node *collective) {
    int at = first;
    while (at < fusion->sync_points.count &&
           !are_alike(fusion->sync_points.items[at].nodes.items[0], collective))
        at++;
    if (at == fusion->sync_points.count)
        (void)VEC_PUSH(fusion->arena, fusion->sync_points, (SyncPoint){0});
    SyncPoint *point = &fusion->sync_points.items[at];
    (void)VEC_PUSH(fusion->arena, point->nodes, collective);
    facts_of(fusion, collective)->buffer = add_part(fusion, point, collective, collective->type);
}

static SyncPoint plan_callback(Fusion *fusion, Node *call) {
    SyncPoint point = {0};
    (void)VEC_PUSH(fusion->arena, point.nodes, call);
    for (int i = 0; i < call->operand_count; i++)
        add_part(fusion, &point, call, call->operands[i]->type);
    for (int i = 0; i < call->callback->result_count; i++)
        add_part(fusion, &point, call, reply_type(call, i));
    facts_of(fusion, call)->parts = point.parts.items;
    facts_of(fusion, call)->buffer = point.parts.items[0];
    return point;
}

void plan_exchanges(Fusion *fusion) {
    int round = 0;
    int first_point = -1; /* of the round, if more may join it */
    VEC_EACH (entry, fusion->graph->nodes) {
        Node *node = *entry;
        NodeFacts *facts = facts_of(fusion, node);
        if (!facts->uses)
            continue;
        for (int i = 0; i < node->operand_count; i++)
            facts->round = (int)max64(facts->round, facts_of(fusion, node->operands[i])->ready);
        facts->ready = facts->round;
        if (op_has(node->op, OP_COLLECTIVE)) {
            if (first_point < 0 || facts->round == round) {
                first_point = fusion->sync_points.count;
                round++;
            }
            join_exchange(fusion, first_point, node);
            facts->ready = round;
        } else if (node->op == OP_REPLY) {
            const Node *call = node->operands[0];
            facts->buffer =
                facts_of(fusion, call)->parts[call->operand_count + node->reply.position];
            facts->buffer->type = node->type; /* a complex one has become pairs */
        } else if (node_holds(node, OP_EXCHANGES)) {
            SyncPoint point =
                node->op == OP_LOOP ? (SyncPoint){.loop = node} : plan_callback(fusion, node);
            (void)VEC_PUSH(fusion->arena, fusion->sync_points, point);
            first_point = -1;
            facts->ready = ++round;
        }
    }
    fusion->list->communicates = round > 0;
}

void push_callback(Fusion *fusion, const Group *group) {
    const Node *call = group->anchor;
    for (int i = 0; i < call->operand_count; i++)
        if (node_elements(call->operands[i]))
            push_copy(fusion, group, call->operands[i], facts_of(fusion, call)->parts[i]);
}

/* The message has the type of its first part, which for a callback makes it bytes. */
static Kernel *exchange_kernel(Fusion *fusion, const SyncPoint *point) {
    Kernel *kernel = kernel_new(fusion->arena, NULL, 0, 0, 0, NULL);
    Buffer *message =
        temporary_new(fusion->list, point->nodes.items[0], point->parts.items[0]->type);
    int element_bytes = dtype_size(message->type.dtype);
    int64_t end = 0;
    VEC_EACH (entry, point->parts) {
        Buffer *part = *entry;
        part->whole = message;
        part->offset = round_up(end, PART_ALIGNMENT);
        end = part->offset + (int64_t)type_bytes(&part->type);
        if (end / element_bytes > MAX_ELEMENTS)
            arena_fail(fusion->arena, FRIT_ERROR_LIMIT,
                       "a message is over the limit of 2^48 elements");
        if (type_bytes(&part->type))
            kernel_touch(kernel, part, true);
    }
    message->type.shape = FRIT_SHAPE(end / element_bytes);
    kernel->nodes = point->nodes;
    kernel->kind = KERNEL_EXCHANGE;
    kernel->exchange = NEW(fusion->arena, KernelExchange);
    *kernel->exchange = (KernelExchange){.message = message, .parts = point->parts};
    (void)VEC_PUSH(fusion->arena, fusion->list->kernels, kernel);
    return kernel;
}

/* Each sync point reads a token that the one before it writes, so every scheduler keeps their
 * order. */
void push_exchanges(Fusion *fusion) {
    Buffer *token = NULL;
    VEC_EACH (point, fusion->sync_points) {
        Kernel *kernel = point->loop ? (Kernel *)facts_of(fusion, point->loop)->noted_by
                                     : exchange_kernel(fusion, point);
        if (token)
            kernel_touch(kernel, token, false);
        token = temporary_new(fusion->list, kernel->nodes.items[0], (Type){.dtype = FRIT_BOOL});
        kernel_touch(kernel, token, true);
        kernel_finish(kernel);
    }
}
