/* Forking while other threads compile, through the public API alone. */
#include <criterion/criterion.h>
#include <frit/frit.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 2, FORKS = 20, PATIENCE_SECONDS = 120 };

/* Compiles, runs and frees a program that adds `terms` ones to its argument. */
static bool compiles_a_sum(int terms) {
    frit_graph *graph = frit_graph_new();
    frit_value *x = frit_input(graph, FRIT_FLOAT32, FRIT_SCALAR);
    for (int i = 0; i < terms; i++)
        x = frit_add(x, frit_float(graph, 1));
    frit_output(graph, x);
    frit_program *program = frit_compile(graph, NULL);
    frit_buffer *argument = frit_buffer_new(FRIT_FLOAT32, FRIT_SCALAR, &(float){2});
    frit_buffer *result = NULL;
    float sum = 0;
    bool is_right = program && !frit_program_run(program, &argument, 1, &result, 1) &&
                    !frit_buffer_read(result, &sum, sizeof sum) && sum == (float)(2 + terms);
    frit_buffer_free(result);
    frit_buffer_free(argument);
    frit_program_free(program);
    frit_graph_free(graph);
    return is_right;
}

static atomic_bool stop;
static atomic_int compiles, failures;

static void *keep_compiling(void *unused) {
    while (!stop)
        failures += !compiles_a_sum(500 + compiles++ % 100);
    return unused;
}

Test(forking, neither_process_hangs_while_other_threads_compile) {
    alarm(PATIENCE_SECONDS);
    cr_assert(!frit_set_threads(2) && compiles_a_sum(1), "%s", frit_last_error());
    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        cr_assert_eq(pthread_create(&workers[i], NULL, keep_compiling, NULL), 0);
    for (int i = 0; i < FORKS; i++) {
        for (int before = compiles; compiles == before;)
            usleep(100);
        usleep(200 * (unsigned)i); /* so that the forks meet each part of a compile */
        pid_t child = fork();
        if (child == 0) {
            alarm(PATIENCE_SECONDS);
            _exit(!compiles_a_sum(3));
        }
        int status = -1;
        cr_expect(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    }
    stop = true;
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    cr_expect_eq(failures, 0);
}
