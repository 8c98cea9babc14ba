#include "request.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void say(const char *format, va_list arguments) {
    fputs("frit: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

bool complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    return false;
}

Exit misuse(const Request *request, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    const char *subcommand = request->subcommand;
    fprintf(stderr, "Try 'frit %s%s--help'.\n", subcommand ? subcommand : "",
            subcommand ? " " : "");
    return EXIT_MISUSED;
}

bool require(bool ok) {
    return ok || complain("%s", frit_last_error());
}

void *allocate(int count, size_t size) {
    void *memory = calloc((size_t)count + 1, size);
    if (!memory)
        complain("out of memory");
    return memory;
}

bool has_suffix(const char *path, const char *suffix) {
    const char *found = strrchr(path, '.');
    return found && !strcasecmp(found, suffix);
}

frit_options *request_options(const Request *request) {
    frit_options *options = frit_options_new();
    if (require(options && !frit_options_set_target(options, request->target) &&
                !frit_options_set_threads(options, request->threads) &&
                !frit_options_set_keep_subnormals(options, !request->flush_subnormals)))
        return options;
    frit_options_free(options);
    return NULL;
}

frit_graph *request_graph(const Request *request, const char *path) {
    if (!has_suffix(path, ".onnx")) {
        frit_graph *graph = frit_graph_load(path);
        return require(graph) ? graph : NULL;
    }
    if (request->importer)
        return request->importer(path, request->dimensions, request->dimension_count);
    complain("%s: ONNX models are read by the command of the Python package, 'python -m frit'",
             path);
    return NULL;
}

static const int ending_signals[] = {SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

enum { ENDING_SIGNAL_COUNT = sizeof ending_signals / sizeof *ending_signals };

static struct sigaction usual_actions[ENDING_SIGNAL_COUNT];
static volatile sig_atomic_t waiting_signal;

/* A file that grows past its limit is an ordinary error. */
static void make_wait(int number) {
    if (number != SIGXFSZ)
        waiting_signal = number;
}

void begin_writing(void) {
    struct sigaction action = {.sa_handler = make_wait, .sa_flags = SA_RESTART};
    for (int i = 0; i < ENDING_SIGNAL_COUNT; i++)
        sigaction(ending_signals[i], &action, &usual_actions[i]);
}

void end_writing(void) {
    for (int i = 0; i < ENDING_SIGNAL_COUNT; i++)
        sigaction(ending_signals[i], &usual_actions[i], NULL);
    if (waiting_signal)
        raise(waiting_signal);
}
