/* What a step costs when two busy processes share the cores.
 *
 * The time is the mean, since a median would hide the stalls that this is about. The workers are
 * new processes, because a forked one has only one thread. */
#include "bench.h"

#include <math.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RIVALS = 2 };

typedef struct Worker {
    pid_t id;
    int answer; /* the pipe from its standard output */
} Worker;

void work_when_continued(Workload *workload, double seconds) {
    Arguments arguments = workload_arguments(workload, "cpu");
    frit_function *step = frit_function_new(trace_step, workload, NULL);
    check(!frit_function_call(step, arguments.buffers, arguments.count, NULL, 0));
    raise(SIGSTOP);
    double start = seconds_now();
    double steps = 0;
    do {
        check(!frit_function_call(step, arguments.buffers, arguments.count, NULL, 0));
        steps++;
    } while (seconds_now() - start < seconds);
    double mean = (seconds_now() - start) / steps;
    fwrite(&mean, sizeof mean, 1, stdout);
    frit_function_free(step);
    arguments_free(&arguments);
}

/* Returns once the worker has compiled its step. */
static Worker start_worker(const char *workload, double seconds) {
    char duration[32];
    char threads[16];
    snprintf(duration, sizeof duration, "%g", seconds);
    snprintf(threads, sizeof threads, "%d", frit_get_threads());
    char *words[] = {"frit_bench", (char *)workload, "--worker", "--seconds",
                     duration,     "--threads",      threads,    NULL};
    int ends[2];
    posix_spawn_file_actions_t actions;
    pid_t id = 0;
    int status = 0;
    if (pipe(ends) || posix_spawn_file_actions_init(&actions) ||
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO) ||
        posix_spawn(&id, "/proc/self/exe", &actions, NULL, words, environ) ||
        waitpid(id, &status, WUNTRACED) != id || !WIFSTOPPED(status))
        die("could not start a worker");
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    return (Worker){id, ends[0]};
}

/* The mean step of the slowest of `count` workers that run at once. */
static double slowest_step(const char *workload, int count, double seconds) {
    Worker workers[RIVALS];
    for (int i = 0; i < count; i++)
        workers[i] = start_worker(workload, seconds);
    for (int i = 0; i < count; i++)
        kill(workers[i].id, SIGCONT);
    double slowest = 0;
    for (int i = 0; i < count; i++) {
        double mean = 0;
        if (read(workers[i].answer, &mean, sizeof mean) != sizeof mean)
            die("a worker failed");
        waitpid(workers[i].id, NULL, 0);
        close(workers[i].answer);
        slowest = fmax(slowest, mean);
    }
    return slowest;
}

void print_sharing(double seconds) {
    const char *workloads[] = {"mlp", "mnist", NULL};
    printf("%-8s %7s %12s %12s %8s\n", "workload", "threads", "alone", "two at once", "ratio");
    for (const char **name = workloads; *name; name++) {
        double alone = slowest_step(*name, 1, seconds);
        double shared = slowest_step(*name, RIVALS, seconds);
        printf("%-8s %7d %9.1f us %9.1f us %7.2fx\n", *name, frit_get_threads(), 1e6 * alone,
               1e6 * shared, shared / alone);
    }
}
