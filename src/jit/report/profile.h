/* A profile: profile.c measures it, and profile_report.c reports it. */
#ifndef FRIT_JIT_REPORT_PROFILE_H
#define FRIT_JIT_REPORT_PROFILE_H

#include "runtime/program.h"

enum { MOST_EVENTS = 50000, WHOLE_CALL = -1 };

/* Times are in nanoseconds. */
typedef struct Event {
    int kernel; /* or WHOLE_CALL */
    int64_t start, end;
} Event;

/* What one thread has measured, over all calls. */
typedef struct Track {
    int64_t *time;  /* by kernel */
    int64_t *steps; /* by kernel, of a loop */
    int64_t call_time;
    Event *events;
    int event_count, event_capacity;
    bool is_cut; /* there were more events than room */
} Track;

typedef struct frit_profile {
    Arena arena;
    Program *program;
    Entry entry; /* the compiled one, which the program's own now wraps */
    int calls;
    int64_t start;
    Track **tracks; /* by thread; NULL while warming up */

    VEC(frit_profile_row) kernels;
    VEC(frit_profile_row) kinds;
    double seconds;
    const char *report, *trace;
} Profile;

/* Makes the rows, the report and the trace from the tracks. Call it inside an arena_run. */
void write_profile(Profile *profile);

#endif
