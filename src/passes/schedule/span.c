#include "passes/schedule/span.h"

#include "base/integer.h"

Span whole_span(Function *f, int64_t extent) {
    return (Span){index_constant(f, 0), index_constant(f, extent), extent, extent};
}

Span span_times(Function *f, Span span, int64_t factor) {
    return (Span){index_times(f, span.begin, factor), index_times(f, span.end, factor),
                  span.longest * factor, span.extent * factor};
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
    /* A span may be only the short strip, and the full ones' loads must not be hoisted past that.
     */
    if (!index_is_known(strips->span.end) && strips->span.extent % width) {
        loop_if(f, loop_binary(f, OP_LT, first, end));
        strips->open_blocks++;
    }
    Inst *number = first;
    if (index_plus(f, first, 1) != end) {
        number = loop_for(f, first, end, index_constant(f, 1));
        strips->open_blocks++;
    }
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
    if (index_is_known(strips->span.end))
        return strips->span.end->range.low == extent;
    loop_if(f, loop_binary(f, OP_EQ, strips->span.end, index_constant(f, extent)));
    strips->open_blocks++;
    return true;
}

bool next_strip(Strips *strips) {
    for (; strips->open_blocks; strips->open_blocks--)
        loop_end(strips->f);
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

Stretches stretches_of(Function *f, Span span, Cuts cuts) {
    return (Stretches){.span = span, .f = f, .whole = span, .cuts = cuts};
}

bool next_stretch(Stretches *stretches) {
    Function *f = stretches->f;
    const Cuts *cuts = &stretches->cuts;
    Span whole = stretches->whole;
    int number = stretches->next++;
    if (stretches->is_open)
        loop_end(f);
    if (!cuts->count || number > cuts->count)
        return number == 0;
    int64_t from = number ? cuts->at[number - 1] : 0;
    int64_t to = number < cuts->count ? cuts->at[number] : whole.extent;
    Inst *begin = loop_binary(f, OP_MAX, whole.begin, index_constant(f, from));
    Inst *end = index_min(f, whole.end, index_constant(f, to));
    stretches->span = (Span){begin, end, min64(whole.longest, to - from), to};
    stretches->is_open = begin->range.high >= end->range.low;
    if (stretches->is_open)
        loop_if(f, loop_binary(f, OP_LT, begin, end));
    return true;
}
