#include "passes/schedule/dependence.h"

#include "base/integer.h"
#include "passes/schedule/split_reduction.h"

static int event_written(const Buffer *buffer) {
    return EVENT_FIRST_OF_BUFFERS + 2 * buffer->id;
}

static int event_read(const Buffer *buffer) {
    return event_written(buffer) + 1;
}

static void add_wait(Arena *arena, EdgeVec *edges, int event, RowMap rows) {
    (void)VEC_PUSH(arena, *edges, (Edge){event, true, rows});
}

static void add_signal(Arena *arena, EdgeVec *edges, int event, RowMap rows) {
    (void)VEC_PUSH(arena, *edges, (Edge){event, false, rows});
}

static const RowMap ANY_ROWS = {0};

static void add_load(Arena *arena, EdgeVec *edges, const Buffer *buffer, RowMap rows) {
    if (buffer->kind == BUFFER_INPUT || buffer->has_versions)
        add_signal(arena, edges, event_read(buffer), rows);
    if (buffer->kind != BUFFER_INPUT)
        add_wait(arena, edges, event_written(buffer), rows);
}

static void add_store(Arena *arena, EdgeVec *edges, const Binding *binding, RowMap rows) {
    const Buffer *buffer = binding->buffer;
    add_signal(arena, edges, event_written(buffer), rows);
    if (binding->mode == MODE_MODIFY)
        add_wait(arena, edges, event_written(buffer), ANY_ROWS);
    if (buffer->has_versions)
        add_wait(arena, edges, event_read(buffer), ANY_ROWS);
    if (buffer->replaces) {
        add_wait(arena, edges, event_read(buffer->replaces), rows);
        add_wait(arena, edges, EVENT_EXITS_PASSED, ANY_ROWS);
    }
    if (buffer->kind == BUFFER_CHECK)
        add_signal(arena, edges, EVENT_CHECKS_STORED, ANY_ROWS);
}

void add_read_edges(Arena *arena, EdgeVec *edges, const Buffer *buffer) {
    add_load(arena, edges, buffer, ANY_ROWS);
}

void find_edges(EdgeVec *edges, const KernelList *list, const Kernel *kernel, Phase phase,
                int axis) {
    bool is_exit = kernel_is_control(kernel) && !list->is_body;
    edges->count = 0;
    VEC_EACH (access, kernel->accesses) {
        if (!phase_makes(phase, kernel, access))
            continue;
        RowMap rows = axis == NO_AXIS ? ANY_ROWS : kernel_row_map(kernel, access, axis);
        if (access->is_store)
            add_store(list->arena, edges, kernel_binding(kernel, access->pointer), rows);
        else
            add_load(list->arena, edges, access->buffer, rows);
        is_exit |= access->buffer->kind == BUFFER_CHECK;
    }
    if (is_exit)
        add_signal(list->arena, edges, EVENT_EXITS_PASSED, ANY_ROWS);
}

bool overwrites_input(EdgeVec edges) {
    VEC_EACH (edge, edges)
        if (edge->waits && edge->event == EVENT_EXITS_PASSED)
            return true;
    return false;
}

Frontier *new_frontiers(const KernelList *list) {
    int count = EVENT_FIRST_OF_BUFFERS + 2 * list->buffers.count;
    Frontier *frontiers = NEW_ARRAY(list->arena, Frontier, count);
    for (int event = 0; event < count; event++)
        frontiers[event].time = -1;
    return frontiers;
}

static RowMap both_maps(RowMap a, RowMap b) {
    return a.period == b.period ? (RowMap){a.period, gcd64(a.parts, b.parts)} : ANY_ROWS;
}

void advance_frontiers(Frontier *frontiers, EdgeVec edges, int time, void *group) {
    VEC_EACH (edge, edges) {
        Frontier *frontier = &frontiers[edge->event];
        if (edge->waits || time < frontier->time)
            continue;
        /* Only when its time is over is a call known to have passed an exit. */
        void *place = edge->event < EVENT_FIRST_OF_BUFFERS ? NULL : group;
        if (time > frontier->time)
            *frontier = (Frontier){time, place, edge->rows};
        else
            *frontier = (Frontier){time, place == frontier->group ? place : NULL,
                                   both_maps(frontier->rows, edge->rows)};
    }
}

Wait find_wait(const Frontier *frontiers, EdgeVec edges) {
    Wait wait = {.time = -1};
    VEC_EACH (edge, edges) {
        const Frontier *frontier = &frontiers[edge->event];
        if (!edge->waits || frontier->time < wait.time)
            continue;
        int64_t parts = both_maps(edge->rows, frontier->rows).parts;
        if (frontier->time > wait.time)
            wait = (Wait){frontier->time, frontier->group, parts};
        else
            wait = (Wait){wait.time, frontier->group == wait.group ? wait.group : NULL,
                          parts && wait.parts ? gcd64(parts, wait.parts) : 0};
    }
    return wait;
}
