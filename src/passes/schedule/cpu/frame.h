/* A function of the driver, and where it finds each buffer. All have the entry's parameters, in a
 * loop's body too: a body's buffers are traced back to the program's table and workspace. */
#ifndef FRIT_PASSES_SCHEDULE_CPU_FRAME_H
#define FRIT_PASSES_SCHEDULE_CPU_FRAME_H

#include "passes/schedule/cpu/schedule.h"

typedef struct Frame {
    const Schedule *schedule;
    Function *f;
    Inst *table, *workspace, *context;
    Inst *worker;           /* which of the call's threads this is */
    Inst *thread, *threads; /* the same among those that run the schedule, and their number */
} Frame;

Frame new_frame(const Schedule *schedule);

/* In the program's workspace; for a private slot, thread 0's. */
int64_t slot_offset(const Schedule *owner, const Slot *slot);

/* `slot` is one of `owner`, which is the frame's schedule, or one around it or inside it. */
Inst *slot_pointer(const Frame *frame, const Schedule *owner, const Slot *slot);

/* `buffer` is one of `owner`. A private one holds only the tile in hand. */
Inst *buffer_pointer(const Frame *frame, const Schedule *owner, const Buffer *buffer);

#endif
