#include "passes/schedule/totals.h"

static const Reduction *reduction_of(Totals totals, int variable) {
    return &totals.kernel->reductions.items[variable % totals.kernel->reductions.count];
}

Totals begin_totals(Totals like) {
    like.variables = NEW_ARRAY(like.f->arena, Inst *, like.count);
    for (int i = 0; i < like.count; i++) {
        const Reduction *reduction = reduction_of(like, i);
        if (kernel_pass_of(like.kernel, reduction) == like.pass)
            like.variables[i] = loop_variable(
                like.f, loop_constant(like.f, reduction->result->dtype, reduction->start),
                like.lanes);
    }
    return like;
}

void add_to_totals(Totals totals, Inst *const *terms) {
    for (int i = 0; i < totals.count; i++) {
        Inst *variable = totals.variables[i];
        if (variable)
            loop_set(totals.f, variable,
                     loop_binary(totals.f, reduction_of(totals, i)->combine,
                                 loop_get(totals.f, variable), terms[i]));
    }
}

Inst **read_totals(Totals totals) {
    Inst **values = NEW_ARRAY(totals.f->arena, Inst *, totals.count);
    for (int i = 0; i < totals.count; i++)
        if (totals.variables[i])
            values[i] = loop_get(totals.f, totals.variables[i]);
    return values;
}

void add_in_blocks(const BlockedSum *sum, Totals totals, Span span) {
    int64_t length = sum->run;
    if (span.longest <= length) {
        sum->add_run(sum->context, totals, span);
        return;
    }
    while (length * sum->fan_in < span.longest)
        length *= sum->fan_in;
    for (Blocks block = blocks_of(totals.f, span, length); next_block(&block);) {
        if (sum->begin_block)
            sum->begin_block(sum->context, length);
        Totals subtotals = begin_totals(totals);
        add_in_blocks(sum, subtotals, block.span);
        add_to_totals(totals, read_totals(subtotals));
    }
}
