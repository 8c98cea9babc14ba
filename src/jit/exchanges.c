/* What the runtime needs to know of a program's exchanges. */
#include "base/hash.h"
#include "jit/compilation.h"

#include <string.h>

void number_exchanges(Compilation *c, const KernelList *list) {
    VEC_EACH (entry, list->kernels) {
        Kernel *kernel = *entry;
        if (kernel->kind == KERNEL_LOOP)
            number_exchanges(c, kernel->loop->body);
        if (kernel->kind == KERNEL_EXCHANGE) {
            kernel->exchange->number = c->exchanges.count;
            (void)VEC_PUSH(&c->arena, c->exchanges, kernel);
        }
    }
}

static ExchangeKind kind_of(const Node *collective) {
    if (collective->op == OP_ALL_REDUCE)
        return collective->collective.combine == OP_ADD ? EXCHANGE_SUM : EXCHANGE_MAX;
    return collective->op == OP_FROM_ROOT ? EXCHANGE_FROM_ROOT : EXCHANGE_TO_ROOT;
}

static const char *phrase_for(Compilation *c, const Exchange *exchange, const Type *type) {
    static const char *const names[] = {[EXCHANGE_SUM] = "a sum",
                                        [EXCHANGE_MAX] = "a maximum",
                                        [EXCHANGE_FROM_ROOT] = "a broadcast",
                                        [EXCHANGE_TO_ROOT] = "the gradient of a broadcast"};
    Text phrase = {.arena = &c->arena};
    text_append(&phrase, "%s of %s", names[exchange->kind], type_text(type).chars);
    if (exchange->kind == EXCHANGE_FROM_ROOT || exchange->kind == EXCHANGE_TO_ROOT)
        text_append(&phrase, " from root %d", exchange->root);
    return keep_string(c, phrase.chars);
}

static void describe_collectives(Compilation *c, NodeVec nodes, Exchange *exchange) {
    c->program->executable.has_collectives = true;
    exchange->kind = kind_of(nodes.items[0]);
    exchange->root = nodes.items[0]->collective.root;
    exchange->array_count = nodes.count;
    const char **phrases = exchange->arrays =
        NEW_ARRAY(&c->program->arena, const char *, nodes.count);
    for (int i = 0; i < nodes.count; i++) {
        phrases[i] = phrase_for(c, exchange, &nodes.items[i]->type);
        exchange->hash = hash_bytes(exchange->hash, phrases[i], strlen(phrases[i]) + 1);
    }
}

static const CallbackSite *describe_callback(Compilation *c, const Node *call, BufferVec parts) {
    Arena *arena = &c->program->arena;
    c->program->executable.has_callbacks = true;
    arena_share(arena, call->callback->block);
    CallbackSite *site =
        arena_alloc(arena, 1, sizeof *site + (size_t)parts.count * sizeof(MessagePart));
    site->callback = call->callback;
    site->location = keep_string(c, location_suffix(&call->location).chars);
    for (int i = 0; i < parts.count; i++) {
        site->parts[i] = (MessagePart){parts.items[i]->offset, parts.items[i]->type.shape};
        site->parts[i].lanes.rank = node_rank(call->operands[0]);
    }
    return site;
}

static Exchange exchange_of(Compilation *c, const Kernel *kernel) {
    const Type *message = &kernel->exchange->message->type;
    Exchange exchange = {.dtype = message->dtype,
                         .elements = shape_elements(&message->shape),
                         .offset = kernel->exchange->offset};
    if (kernel->nodes.items[0]->op == OP_CALLBACK)
        exchange.site = describe_callback(c, kernel->nodes.items[0], kernel->exchange->parts);
    else
        describe_collectives(c, kernel->nodes, &exchange);
    return exchange;
}

void describe_exchanges(Compilation *c) {
    VEC_EACH (kernel, c->exchanges)
        (void)VEC_PUSH(&c->program->arena, c->program->executable.exchanges,
                       exchange_of(c, *kernel));
}
