/* Runs each test in a process of its own, as Criterion does, so that one fault on the GPU does not
 * fail the tests after it. Usage: PROGRAM [--filter SUITE/TEST], with the patterns of a shell. */
#include <criterion/criterion.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SKIPPED = 77 };

const TestEntry *criterion_current_test;

static TestEntry *entries, **last_entry = &entries;
static bool failed;

void register_test(TestEntry *entry) {
    *last_entry = entry;
    last_entry = &entry->next;
}

void fail_test(const char *file, int line, const char *condition, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    printf("%s:%d: %s:", file, line, condition);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
    failed = true;
}

void end_test(bool skipped) {
    exit(failed ? EXIT_FAILURE : skipped ? SKIPPED : EXIT_SUCCESS);
}

static _Noreturn void run_in_child(const TestEntry *test) {
    const TestEntry *suite = entries;
    while (suite && (suite->body || strcmp(suite->suite, test->suite) != 0))
        suite = suite->next;
    criterion_current_test = test;
    if (suite && suite->init)
        suite->init();
    test->body();
    if (suite && suite->fini)
        suite->fini();
    end_test(false);
}

/* Returns the exit status, or 128 plus the signal. */
static int run(const TestEntry *test) {
    pid_t child = fork();
    if (child == 0)
        run_in_child(test);
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child)
        return EXIT_FAILURE;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int main(int argc, char **argv) {
    const char *filter = argc == 3 && strcmp(argv[1], "--filter") == 0 ? argv[2] : "*";
    int passes = 0;
    int failures = 0;
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    for (const TestEntry *test = entries; test; test = test->next) {
        char name[256];
        (void)snprintf(name, sizeof name, "%s/%s", test->suite, test->body ? test->name : "");
        if (!test->body || fnmatch(filter, name, FNM_EXTMATCH) != 0)
            continue;
        int status = run(test);
        passes += status == EXIT_SUCCESS;
        failures += status != EXIT_SUCCESS && status != SKIPPED;
        if (status == EXIT_SUCCESS || status == SKIPPED)
            printf("%s %s\n", status ? "skipped" : "passed", name);
        else
            printf("FAILED %s, with status %d\n", name, status);
    }
    printf("%d passed, %d failed\n", passes, failures);
    return failures || !passes ? EXIT_FAILURE : EXIT_SUCCESS;
}
