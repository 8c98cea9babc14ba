#include "passes/span.h"

Span whole_span(Function *f, int64_t extent) {
    return (Span){index_constant(f, 0), index_constant(f, extent), extent, extent};
}

Strips strips_of(Function *f, Span span, int width) {
    return (Strips){.f = f, .span = span, .full_width = width};
}

/* The counter steps by one, so that the index simplifier sees `at` as a multiple of the width. */
static bool begin_full_strips(Strips *strips) {
    Function *f = strips->f;
    int width = strips->full_width;
    if (strips->span.longest < width || strips->span.extent < width)
        return false;
    Inst *first = index_quotient(f, strips->span.begin, width);
    Inst *end = index_quotient(f, strips->span.end, width);
    strips->is_open = index_plus(f, first, 1) != end;
    Inst *number = strips->is_open ? loop_for(f, first, end, index_constant(f, 1)) : first;
    strips->at = index_times(f, number, width);
    strips->width = width;
    return true;
}

static bool begin_short_strip(Strips *strips) {
    Function *f = strips->f;
    int64_t extent = strips->span.extent;
    strips->width = (int)(extent % strips->full_width);
    if (!strips->width)
        return false;
    strips->at = index_constant(f, extent - strips->width);
    strips->is_open = !index_is_known(strips->span.end);
    if (strips->is_open)
        loop_if(f, loop_binary(f, OP_EQ, strips->span.end, index_constant(f, extent)));
    return strips->is_open || strips->span.end->range.low == extent;
}

bool next_strip(Strips *strips) {
    if (strips->is_open)
        loop_end(strips->f);
    strips->is_open = false;
    if (strips->progress == BEFORE_STRIPS) {
        strips->progress = IN_FULL_STRIPS;
        if (begin_full_strips(strips))
            return true;
    }
    if (strips->progress == IN_SHORT_STRIP)
        return false;
    strips->progress = IN_SHORT_STRIP;
    return begin_short_strip(strips);
}

Blocks blocks_of(Function *f, Span span, int64_t size) {
    return (Blocks){.span = span, .f = f, .whole = span, .size = size};
}

bool next_block(Blocks *blocks) {
    Function *f = blocks->f;
    Span whole = blocks->whole;
    bool loops = whole.longest > blocks->size;
    if (loops && blocks->has_begun) {
        loop_end(f);
    } else if (loops) {
        Inst *begin = loop_for(f, whole.begin, whole.end, index_constant(f, blocks->size));
        Inst *end = index_min(f, index_plus(f, begin, blocks->size), whole.end);
        blocks->span = (Span){begin, end, blocks->size, whole.extent};
    }
    blocks->has_begun = !blocks->has_begun;
    return blocks->has_begun;
}
