/* What a profile reports: rows, tables and a trace. */
#include "base/integer.h"
#include "base/quote.h"
#include "jit/compilation.h"
#include "jit/report/profile.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Rows ---- */

static double seconds_a_call(const Profile *profile, int64_t nanoseconds) {
    return (double)nanoseconds * 1e-9 / profile->calls;
}

/* A kernel's time is that of its slowest thread. Thread 0 counts every step of every loop. */
static frit_profile_row kernel_row(const Profile *profile, int index) {
    const frit_kernel_info *kernel = &profile->program->kernels.items[index];
    int64_t longest = 0;
    int64_t steps = 0;
    for (int thread = 0; thread < profile->program->executable.launch.threads; thread++) {
        longest = max64(longest, profile->tracks[thread]->time[index]);
        steps += kernel->loop < 0 ? 0 : profile->tracks[thread]->steps[kernel->loop];
    }
    double runs = kernel->loop < 0 ? 1 : (double)steps / profile->calls;
    return (frit_profile_row){.name = kernel->summary,
                              .kernel = kernel,
                              .runs = runs,
                              .seconds = seconds_a_call(profile, longest),
                              .flops = runs * kernel->flops,
                              .bytes = runs * kernel->bytes};
}

static bool is_loop(const frit_profile_row *row) {
    return row->kernel && strcmp(row->kernel->kind, "loop") == 0;
}

static frit_profile_row *kind_row(Profile *profile, const char *kind) {
    VEC_EACH (row, profile->kinds)
        if (strcmp(row->name, kind) == 0)
            return row;
    (void)VEC_PUSH(&profile->arena, profile->kinds, (frit_profile_row){.name = kind});
    return &profile->kinds.items[profile->kinds.count - 1];
}

static void make_rows(Profile *profile) {
    double total = 0;
    for (int i = 0; i < profile->program->kernels.count; i++) {
        (void)VEC_PUSH(&profile->arena, profile->kernels, kernel_row(profile, i));
        total += profile->kernels.items[i].seconds;
    }
    VEC_EACH (row, profile->kernels) {
        if (is_loop(row))
            continue;
        row->share = total > 0 ? row->seconds / total : 0;
        frit_profile_row *sum = kind_row(profile, row->kernel->kind);
        sum->runs += row->runs;
        sum->seconds += row->seconds;
        sum->share += row->share;
        sum->flops += row->flops;
        sum->bytes += row->bytes;
    }
    for (int thread = 0; thread < profile->program->executable.launch.threads; thread++) {
        double seconds = seconds_a_call(profile, profile->tracks[thread]->call_time);
        profile->seconds = seconds > profile->seconds ? seconds : profile->seconds;
    }
}

/* ---- Tables ---- */

static int slowest_first(const void *a, const void *b) {
    double first = ((const frit_profile_row *)a)->seconds;
    double second = ((const frit_profile_row *)b)->seconds;
    return (first < second) - (first > second);
}

static double billions_a_second(double amount, double seconds) {
    return seconds > 0 ? amount / seconds * 1e-9 : 0;
}

static void print_table(Text *text, const Program *program, const char *title,
                        const frit_profile_row *rows, int count) {
    if (!count)
        return;
    frit_profile_row *sorted = arena_copy(text->arena, rows, (size_t)count * sizeof *rows);
    qsort(sorted, (size_t)count, sizeof *sorted, slowest_first);
    text_append(text, "\n%11s %6s %8s %8s %7s  %s\n", "us", "share", "GFLOP/s", "GB/s", "runs",
                title);
    for (const frit_profile_row *row = sorted; row < sorted + count; row++) {
        if (is_loop(row))
            continue;
        text_append(text, "%11.2f %5.1f%% %8.2f %8.2f %7.0f  ", row->seconds * 1e6,
                    row->share * 100, billions_a_second(row->flops, row->seconds),
                    billions_a_second(row->bytes, row->seconds), row->runs);
        if (row->kernel) {
            text_append(text, "#%td %s%s", row->kernel - program->kernels.items, row->name,
                        row->kernel->line_count ? "; " : "");
            print_source_lines(text, row->kernel);
        }
        text_append(text, "%s\n", row->kernel ? "" : row->name);
    }
}

static const char *make_report(Profile *profile) {
    const Program *program = profile->program;
    Text text = {.arena = &profile->arena};
    text_append(&text, "%.2f us a call on %d thread%s, the mean of %d call%s\n",
                profile->seconds * 1e6, program->executable.launch.threads,
                plural(program->executable.launch.threads), profile->calls, plural(profile->calls));
    print_table(&text, program, "kind", profile->kinds.items, profile->kinds.count);
    print_table(&text, program, "kernel", profile->kernels.items, profile->kernels.count);
    return text.chars;
}

/* ---- The trace ---- */

/* Not by %f, whose decimal point follows the locale. */
static void print_microseconds(Text *text, const char *key, int64_t nanoseconds) {
    text_append(text, ",\"%s\":%" PRId64 ".%03" PRId64, key, nanoseconds / 1000,
                nanoseconds % 1000);
}

/* The fields that all of a kernel's events share. */
static const char *event_fields(Arena *arena, const frit_kernel_info *kernel, int index) {
    Text lines = {.arena = arena};
    Text text = {.arena = arena};
    print_source_lines(&lines, kernel);
    text_append(&text, "\"name\":\"#%d %s\",\"cat\":\"%s\",\"args\":{\"source\":\"", index,
                kernel->summary, kernel->kind);
    text_append_escaped(&text, lines.chars ? lines.chars : "", ESCAPE_JSON);
    text_append(&text, "\"}");
    return text.chars;
}

static const char *make_trace(Profile *profile) {
    const Program *program = profile->program;
    const char **fields = NEW_ARRAY(&profile->arena, const char *, program->kernels.count);
    for (int i = 0; i < program->kernels.count; i++)
        fields[i] = event_fields(&profile->arena, &program->kernels.items[i], i);
    Text text = {.arena = &profile->arena};
    text_append(&text, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{\"ph\":\"M\",\"pid\":1,"
                       "\"name\":\"process_name\",\"args\":{\"name\":\"frit\"}}");
    for (int thread = 0; thread < program->executable.launch.threads; thread++) {
        const Track *track = profile->tracks[thread];
        text_append(&text,
                    ",\n{\"ph\":\"M\",\"pid\":1,\"tid\":%d,\"name\":\"thread_name\","
                    "\"args\":{\"name\":\"thread %d%s\"}}",
                    thread + 1, thread, track->is_cut ? " (cut short)" : "");
        for (const Event *event = track->events; event < track->events + track->event_count;
             event++) {
            text_append(&text, ",\n{\"ph\":\"X\",\"pid\":1,\"tid\":%d,%s", thread + 1,
                        event->kernel == WHOLE_CALL ? "\"name\":\"call\",\"cat\":\"call\""
                                                    : fields[event->kernel]);
            print_microseconds(&text, "ts", event->start - profile->start);
            print_microseconds(&text, "dur", event->end - event->start);
            text_append(&text, "}");
        }
    }
    text_append(&text, "\n]}\n");
    return text.chars;
}

void write_profile(Profile *profile) {
    make_rows(profile);
    profile->report = make_report(profile);
    profile->trace = make_trace(profile);
}

/* ---- The API ---- */

static bool exists(const Profile *profile) {
    if (!profile)
        fail(FRIT_ERROR_VALUE, "the profile is NULL");
    return profile != NULL;
}

static const frit_profile_row *row_at(const frit_profile_row *rows, int count, int index) {
    if (index >= 0 && index < count)
        return &rows[index];
    return fail_null(FRIT_ERROR_INDEX, "profile: there is no row %d among %d", index, count);
}

int frit_profile_kernel_count(const frit_profile *profile) {
    return profile ? profile->kernels.count : 0;
}

const frit_profile_row *frit_profile_kernel(const frit_profile *profile, int index) {
    return exists(profile) ? row_at(profile->kernels.items, profile->kernels.count, index) : NULL;
}

int frit_profile_kind_count(const frit_profile *profile) {
    return profile ? profile->kinds.count : 0;
}

const frit_profile_row *frit_profile_kind(const frit_profile *profile, int index) {
    return exists(profile) ? row_at(profile->kinds.items, profile->kinds.count, index) : NULL;
}

double frit_profile_seconds(const frit_profile *profile) {
    return profile ? profile->seconds : 0;
}

const char *frit_profile_report(const frit_profile *profile) {
    return exists(profile) ? profile->report : NULL;
}

const char *frit_profile_trace(const frit_profile *profile) {
    return exists(profile) ? profile->trace : NULL;
}
