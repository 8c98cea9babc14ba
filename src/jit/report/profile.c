/* Measures a profile. The program is compiled anew with marks around its steps, and runs on a
 * context that stands between it and the launcher's, so no other program pays anything. */
#include "jit/report/profile.h"

#include "base/system/clock.h"
#include "jit/options.h"

#include <stdlib.h>

enum { MOST_CALLS = 1000000 };

/* One thread's context for one call. */
typedef struct Recorder {
    CallContext context;
    CallContext *launcher;
    Track *track; /* NULL while warming up */
    int64_t start;
} Recorder;

/* The last place is reserved for a whole call, so that kernels' events always lie inside one. */
static void add_event(Track *track, Event event) {
    if (track->event_count < track->event_capacity - (event.kernel != WHOLE_CALL))
        track->events[track->event_count++] = event;
    else
        track->is_cut = true;
}

static int64_t record(CallContext *context, int64_t kind) {
    Recorder *recorder = (Recorder *)context;
    Track *track = recorder->track;
    if (kind < SYNC_FIRST_MARK)
        return recorder->launcher->sync(recorder->launcher, kind);
    if (!track)
        return ENTRY_DONE;
    int kernel = (int)((kind - SYNC_FIRST_MARK) / MARK_KIND_COUNT);
    MarkKind mark = (MarkKind)((kind - SYNC_FIRST_MARK) % MARK_KIND_COUNT);
    if (mark == MARK_LOOP_STEP) {
        track->steps[kernel]++;
    } else if (mark == MARK_BEGIN) {
        recorder->start = clock_nanoseconds();
    } else {
        int64_t end = clock_nanoseconds();
        track->time[kernel] += end - recorder->start;
        add_event(track, (Event){kernel, recorder->start, end});
    }
    return ENTRY_DONE;
}

static int64_t enter_recorded(void *const *table, void *workspace, CallContext *context,
                              int64_t thread, int64_t threads) {
    const Profile *profile = context->observer;
    Track *track = profile->tracks ? profile->tracks[thread] : NULL;
    Recorder recorder = {.context = {.sync = record}, .launcher = context, .track = track};
    int64_t start = clock_nanoseconds();
    int64_t result = profile->entry(table, workspace, &recorder.context, thread, threads);
    int64_t end = clock_nanoseconds();
    if (track) {
        track->call_time += end - start;
        add_event(track, (Event){WHOLE_CALL, start, end});
    }
    return result;
}

typedef struct Session {
    Profile *profile;
    frit_buffer *const *arguments;
    int argument_count;
    frit_buffer **handles; /* the shares of the arguments, and then the results */
} Session;

/* Shared storage is copied on write, so by passing shares, the caller's buffers stay as they are.
 */
static void call_once(const Session *session) {
    const Program *program = session->profile->program;
    frit_buffer **handles = session->handles;
    int count = 0;
    while (count < session->argument_count &&
           (handles[count] = frit_buffer_share(session->arguments[count])))
        count++;
    frit_status status =
        count < session->argument_count
            ? frit_last_status()
            : frit_program_run(program, handles, count, handles + count, program->result_count);
    for (int i = 0; i < count + (status ? 0 : program->result_count); i++)
        frit_buffer_free(handles[i]);
    arena_require(&session->profile->arena, status);
}

static Track **new_tracks(Arena *arena, const Program *program) {
    Track **tracks = NEW_ARRAY(arena, Track *, program->executable.launch.threads);
    for (int thread = 0; thread < program->executable.launch.threads; thread++) {
        Track *track = tracks[thread] = NEW(arena, Track);
        track->time = NEW_ARRAY(arena, int64_t, program->kernels.count);
        track->steps = NEW_ARRAY(arena, int64_t, program->kernels.count);
        track->event_capacity = MOST_EVENTS / program->executable.launch.threads;
        track->events = NEW_ARRAY(arena, Event, track->event_capacity);
    }
    return tracks;
}

static void measure(void *context) {
    Session *session = context;
    Profile *profile = session->profile;
    Launch *launch = &profile->program->executable.launch;
    profile->entry = launch->entry;
    launch->entry = launch->entry ? enter_recorded : NULL;
    launch->observer = profile;
    launch->keep_team = true;
    session->handles = NEW_ARRAY(&profile->arena, frit_buffer *,
                                 (size_t)session->argument_count + profile->program->result_count);
    Track **tracks = new_tracks(&profile->arena, profile->program);
    call_once(session);
    profile->tracks = tracks;
    profile->start = clock_nanoseconds();
    for (int call = 0; call < profile->calls; call++)
        call_once(session);
    write_profile(profile);
}

static frit_status validate(const Session *session, const Options *options, int calls) {
    if (calls < 1 || calls > MOST_CALLS)
        return fail(FRIT_ERROR_VALUE, "profile: calls must be from 1 to %d, not %d", MOST_CALLS,
                    calls);
    if (session->argument_count < 0 || (session->argument_count && !session->arguments))
        return fail(FRIT_ERROR_VALUE, "profile: there is no array of %d arguments",
                    session->argument_count);
    if (targets_gpu(options))
        return fail(FRIT_ERROR_UNSUPPORTED,
                    "profile: only the CPU is supported, not %s; use Nsight Systems for a GPU",
                    options->target_name);
    return FRIT_OK;
}

frit_profile *frit_profile_new(const frit_graph *graph, const frit_options *options,
                               frit_buffer *const *arguments, int argument_count, int calls) {
    Session session = {.arguments = arguments, .argument_count = argument_count};
    Options marked;
    if (options_copy(options, &marked) || validate(&session, &marked, calls))
        return NULL;
    marked.marks_steps = true;
    Profile *profile = session.profile = allocate_zeroed(sizeof *profile, "a profile");
    if (!profile)
        return NULL;
    profile->calls = calls;
    profile->program = frit_compile(graph, &marked);
    if (profile->program && !arena_run(&profile->arena, measure, &session))
        return profile;
    frit_profile_free(profile);
    return NULL;
}

void frit_profile_free(frit_profile *profile) {
    if (!profile)
        return;
    frit_program_free(profile->program);
    arena_free(&profile->arena);
    free(profile);
}
