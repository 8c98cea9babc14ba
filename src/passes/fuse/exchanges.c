/* Collectives as kernels.
 *
 * To the rest of fusion a collective is a copy of its operand, which joins the kernel that computes
 * that. The copy goes into a part of a message, an exchange changes the whole message in place, and
 * users read the part.
 *
 * Collectives are taken in the order of the trace, and join the latest round unless they need one
 * of its results. A round has one exchange for each kind. Roots that follow different rounds never
 * share a kernel, so no kernel both feeds an exchange and waits for it. None of this depends on the
 * target, so all ranks send the same messages. */
#include "base/integer.h"
#include "ir/graph/region.h"
#include "passes/fuse/fusion.h"

enum { PART_ALIGNMENT = 64 }; /* in bytes: a cache line, and as much as any vector needs */

static bool are_alike(const Node *a, const Node *b) {
    return a->op == b->op && a->type.dtype == b->type.dtype &&
           a->collective.combine == b->collective.combine &&
           a->collective.root == b->collective.root;
}

/* The sync points from `first` on are those of the collective's round. */
static void join_exchange(Fusion *fusion, int first, Node *collective) {
    int at = first;
    while (at < fusion->sync_points.count &&
           !are_alike(fusion->sync_points.items[at].collectives.items[0], collective))
        at++;
    if (at == fusion->sync_points.count)
        (void)VEC_PUSH(fusion->arena, fusion->sync_points, (SyncPoint){0});
    (void)VEC_PUSH(fusion->arena, fusion->sync_points.items[at].collectives, collective);
    facts_of(fusion, collective)->buffer = buffer_new(fusion->list, BUFFER_TEMPORARY, collective);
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
        } else if (node_communicates(node)) {
            (void)VEC_PUSH(fusion->arena, fusion->sync_points, (SyncPoint){.loop = node});
            first_point = -1;
            facts->ready = ++round;
        }
    }
    fusion->list->communicates = round > 0;
}

static Kernel *exchange_kernel(Fusion *fusion, NodeVec collectives) {
    Kernel *kernel = kernel_new(fusion->arena, NULL, 0, 0, 0, NULL);
    Buffer *message = buffer_new(fusion->list, BUFFER_TEMPORARY, collectives.items[0]);
    int64_t end = 0;
    VEC_EACH (collective, collectives) {
        Buffer *part = facts_of(fusion, *collective)->buffer;
        part->whole = message;
        part->offset = round_up(end, PART_ALIGNMENT);
        end = part->offset + (int64_t)type_bytes(&part->type);
        if (end / dtype_size(part->type.dtype) > MAX_ELEMENTS)
            arena_fail(fusion->arena, FRIT_ERROR_LIMIT,
                       "a message is over the limit of 2^48 elements");
        kernel_touch(kernel, part, true);
    }
    message->type.shape = FRIT_SHAPE(end / dtype_size(message->type.dtype));
    kernel->nodes = collectives;
    kernel->kind = KERNEL_EXCHANGE;
    kernel->exchange = NEW(fusion->arena, KernelExchange);
    kernel->exchange->message = message;
    (void)VEC_PUSH(fusion->arena, fusion->list->kernels, kernel);
    return kernel;
}

/* Each sync point reads a token that the one before it writes, so every scheduler keeps their
 * order. */
void push_exchanges(Fusion *fusion) {
    Buffer *token = NULL;
    VEC_EACH (point, fusion->sync_points) {
        Kernel *kernel = point->loop ? (Kernel *)facts_of(fusion, point->loop)->noted_by
                                     : exchange_kernel(fusion, point->collectives);
        if (token)
            kernel_touch(kernel, token, false);
        token = temporary_new(fusion->list, kernel->nodes.items[0], (Type){.dtype = FRIT_BOOL});
        kernel_touch(kernel, token, true);
        kernel_finish(kernel);
    }
}
