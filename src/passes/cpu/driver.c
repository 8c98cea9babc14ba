/* The code between the kernels: a function for each band, which walks its tasks and tiles, and an
 * entry point that calls them with barriers between the stages. All have the entry's parameters. */
#include "base/integer.h"
#include "passes/cpu/lower.h"

enum { LONGEST_SEQUENCE = 64 }; /* of calls in one function */

typedef struct Frame {
    const Schedule *schedule;
    Function *f;
    Inst *table, *workspace, *context, *thread, *threads;
} Frame;

static Frame new_frame(const Schedule *schedule) {
    Function *f = function_new(schedule->arena);
    Frame frame = {.schedule = schedule, .f = f};
    frame.table = loop_pointer_parameter(f, true);
    frame.workspace = loop_pointer_parameter(f, false);
    frame.context = loop_pointer_parameter(f, false);
    frame.thread = loop_index_parameter(f, (Range){0, schedule->threads - 1});
    frame.threads = loop_index_parameter(f, (Range){1, schedule->threads});
    return frame;
}

/* Where a band's function is in its loops. */
typedef struct Tile {
    Inst *task, *begin, *end, *is_first;
} Tile;

static Inst *slot_pointer(const Frame *frame, const Slot *slot, Inst *displacement) {
    const Schedule *schedule = frame->schedule;
    Inst *offset = index_plus(frame->f, displacement, slot->offset);
    if (slot->is_private)
        offset = index_sum(frame->f, (Inst *[]){frame->thread, offset},
                           (int64_t[]){schedule->private_bytes, 1}, 2, schedule->shared_bytes);
    return loop_offset(frame->f, frame->workspace, offset);
}

static Inst *buffer_pointer(const Frame *frame, const Buffer *buffer, const Band *band,
                            const Tile *tile) {
    const BufferVec *of_kind = frame->schedule->list->of_kind;
    if (buffer->kind <= BUFFER_CONSTANT) {
        int position = buffer->index;
        for (BufferKind kind = 0; kind < buffer->kind; kind++)
            position += of_kind[kind].count;
        return loop_slot(frame->f, frame->table, position);
    }
    /* A private array holds only the tile's rows. Its pointer is moved back to where row 0 would
     * be, so that kernels need not know. */
    const Slot *slot = &frame->schedule->slots[buffer->id];
    int64_t row_bytes = slot->is_private ? (int64_t)type_bytes(&buffer->type) / band->rows : 0;
    return slot_pointer(frame, slot, index_times(frame->f, tile->begin, -row_bytes));
}

static Inst *supply(const Frame *frame, const Step *step, const Supply *wanted, const Tile *tile) {
    Function *f = frame->f;
    switch (wanted->kind) {
    case SUPPLY_BUFFER:
        return buffer_pointer(frame, wanted->buffer, step->band, tile);
    case SUPPLY_PARTIALS:
        if (step->accumulation)
            return slot_pointer(frame, &step->accumulation->partials, index_constant(f, 0));
        return slot_pointer(frame, &step->partials,
                            index_times(f, tile->task, partials_stride(step->kernel)));
    case SUPPLY_SCRATCH:
        return slot_pointer(frame, &step->scratch, index_constant(f, 0));
    case SUPPLY_BEGIN:
        return tile->begin;
    case SUPPLY_END:
        return tile->end;
    default:
        return tile->is_first;
    }
}

/* The first row of a task. Granules are shared out evenly, and the first tasks take the spare. */
static Inst *first_row(Function *f, const Band *band, Inst *task) {
    int64_t granules = ceil_div(band->rows, band->granule);
    Inst *spare = index_min(f, task, index_constant(f, granules % band->tasks));
    Inst *row =
        index_times(f, index_scale_add(f, task, granules / band->tasks, spare), band->granule);
    return index_min(f, row, index_constant(f, band->rows));
}

static Function *band_function(Schedule *schedule, const Band *band) {
    Frame frame = new_frame(schedule);
    Function *f = frame.f;
    Inst *task = loop_for(f, frame.thread, index_constant(f, band->tasks), frame.threads);
    int64_t share = ceil_div(ceil_div(band->rows, band->granule), band->tasks) * band->granule;
    Span rows = {first_row(f, band, task), first_row(f, band, index_plus(f, task, 1)), share,
                 band->rows};
    for (Blocks block = blocks_of(f, rows, band->tile); next_block(&block);) {
        Tile tile = {task, block.span.begin, block.span.end,
                     loop_binary(f, OP_EQ, block.span.begin, rows.begin)};
        VEC_EACH (step, band->steps) {
            Inst **arguments = NEW_ARRAY(f->arena, Inst *, (*step)->supplies.count);
            for (int i = 0; i < (*step)->supplies.count; i++)
                arguments[i] = supply(&frame, *step, &(*step)->supplies.items[i], &tile);
            loop_call(f, (*step)->function, arguments);
        }
    }
    loop_end(f);
    return module_add(&schedule->module, f);
}

static void return_if(Function *f, Inst *condition, Inst *result) {
    loop_if(f, condition);
    loop_return(f, result);
    loop_end(f);
}

static Inst *is_nonzero(Function *f, Inst *value) {
    return loop_binary(f, OP_NE, value, index_constant(f, 0));
}

/* The barrier after a stage. All threads see the same flags, so they leave together. */
static Function *barrier_function(Schedule *schedule, int stage) {
    Frame frame = new_frame(schedule);
    Function *f = frame.f;
    Inst *cancelled = loop_sync(f, frame.context, stage < schedule->first_change);
    return_if(f, is_nonzero(f, cancelled), cancelled);
    if (stage == schedule->last_check) {
        Span checks = whole_span(f, schedule->list->of_kind[BUFFER_CHECK].count);
        for (Strips check = strips_of(f, checks, 1); next_strip(&check);) {
            Inst *passed = loop_load(f, FRIT_BOOL, frame.workspace, check.at, NULL);
            return_if(f, loop_unary(f, OP_NOT, passed), index_plus(f, check.at, 1));
        }
    }
    return module_add(&schedule->module, f);
}

/* Calls the functions in order, until one returns a result other than zero. */
static Function *sequence(Schedule *schedule, Function *const *parts, int count) {
    int group = 1;
    while (group * LONGEST_SEQUENCE < count)
        group *= LONGEST_SEQUENCE;
    Frame frame = new_frame(schedule);
    Function *f = frame.f;
    for (int first = 0; first < count; first += group) {
        Function *callee =
            group == 1 ? parts[first]
                       : sequence(schedule, parts + first, (int)min64(group, count - first));
        Inst *result = loop_call(f, callee, f->parameters.items);
        return_if(f, is_nonzero(f, result), result);
    }
    return module_add(&schedule->module, f);
}

void build_driver(Schedule *schedule) {
    VEC(Function *) parts = {0};
    for (int stage = 0; stage < schedule->stages.count; stage++) {
        VEC_EACH (band, schedule->stages.items[stage].bands)
            (void)VEC_PUSH(schedule->arena, parts, band_function(schedule, *band));
        if (stage < schedule->stages.count - 1 || stage == schedule->last_check)
            (void)VEC_PUSH(schedule->arena, parts, barrier_function(schedule, stage));
    }
    schedule->entry = sequence(schedule, parts.items, parts.count);
}
