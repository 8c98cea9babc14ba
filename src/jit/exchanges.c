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

static Exchange exchange_of(Compilation *c, const Kernel *kernel) {
    const Node *first = kernel->nodes.items[0];
    Exchange exchange = {.kind = kind_of(first),
                         .root = first->collective.root,
                         .dtype = first->type.dtype,
                         .elements = shape_elements(&kernel->exchange->message->type.shape),
                         .offset = kernel->exchange->offset,
                         .array_count = kernel->nodes.count};
    const char **phrases = exchange.arrays =
        NEW_ARRAY(&c->program->arena, const char *, exchange.array_count);
    for (int i = 0; i < exchange.array_count; i++) {
        phrases[i] = phrase_for(c, &exchange, &kernel->nodes.items[i]->type);
        exchange.hash = hash_bytes(exchange.hash, phrases[i], strlen(phrases[i]) + 1);
    }
    return exchange;
}

void describe_exchanges(Compilation *c) {
    VEC_EACH (kernel, c->exchanges)
        (void)VEC_PUSH(&c->program->arena, c->program->executable.exchanges,
                       exchange_of(c, *kernel));
}
